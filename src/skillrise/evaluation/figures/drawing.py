"""Draws panels side by side, over one legend. Only this module imports matplotlib."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from skillrise.common.display import printable
from skillrise.evaluation.figures.panels import Curve, Panel
from skillrise.evaluation.html.charts import COLOURS

Styles = Mapping[str, dict[str, Any]]

_SETTINGS = {
    "text.parse_math": False,  # a label with two dollar signs is still text
    "svg.fonttype": "none",  # it can then be searched and edited
    "svg.hashsalt": "skillrise",  # the same figures give the same file
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    "savefig.dpi": 300,
}
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_PANEL_INCHES = (3.2, 2.5)
_MOST_MARKERS = 12
_CHANCE: dict[str, Any] = {"color": "#888888", "linestyle": ":", "linewidth": 1}


def figure_file(panels: Sequence[Panel], kind: str, note: Callable[[str], None]) -> bytes:
    """`kind` is "pdf", "png" or "svg"."""
    # From the defaults, as a matplotlibrc with text.usetex would hand labels to LaTeX.
    with style.context(["default", _SETTINGS]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        file = io.BytesIO()
        draw(panels).savefig(file, format=kind, bbox_inches="tight", metadata=_UNDATED.get(kind))
    if kind != "svg" and any("missing from font" in str(each.message) for each in caught):
        note("The figure's font lacks some characters of a label. Change it, or write an .svg.")
    return file.getvalue()


def draw(panels: Sequence[Panel]) -> Figure:
    width, height = _PANEL_INCHES[0] * len(panels), _PANEL_INCHES[1]
    figure, styles = Figure((width, height), layout="constrained"), _styles(panels)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _plot(axes, panel, styles)
    handles = [Line2D([], [], **each) for each in styles.values()]
    labels = [" ".join(printable(each).split()) for each in styles]
    if any(panel.chance is not None for panel in panels):
        handles, labels = [*handles, Line2D([], [], **_CHANCE)], [*labels, "Chance"]
    # As many entries as fit side by side, by their rough width in inches.
    columns = max(int((width + 0.4) / (0.5 + 0.068 * max(map(len, labels)))), 1)
    figure.legend(
        handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, frameon=False
    )
    return figure


def _styles(panels: Sequence[Panel]) -> Styles:
    """A label looks the same in every panel. Markers tell the curves apart in black and white."""
    curves = {curve.label: curve.is_reference for panel in panels for curve in panel.curves}
    colours, markers = cycle(each for each in COLOURS if each != "#808080"), cycle("osD^vPX")
    greys, dashes = cycle(["#222222", "#777777"]), cycle(["--", "-.", (0, (5, 1, 1, 1, 1, 1))])
    return {
        label: {"color": next(greys), "linestyle": next(dashes), "markerfacecolor": "white"}
        | {"marker": next(markers), "linewidth": 1.1}
        if is_reference
        else {"color": next(colours), "marker": next(markers)}
        for label, is_reference in curves.items()
    }


def _plot(axes: Axes, panel: Panel, styles: Styles) -> None:
    axes.set(title=panel.title, xlabel=panel.x_name, ylabel=panel.y_name)
    axes.grid(axis="y", alpha=0.25, linewidth=0.6)
    axes.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if panel.chance is not None:
        axes.axhline(100 * panel.chance, **_CHANCE)
    for number, curve in enumerate(panel.curves):
        xs, ys, lows, highs = _columns(curve)
        own = styles[curve.label]
        if panel.has_bars:
            # Each curve is moved a little to the side, so that the bars do not hide each other.
            gap = min(0.04, 0.3 / len(panel.curves))
            xs = [x + gap * (number - (len(panel.curves) - 1) / 2) for x in xs]
        if panel.has_bars or len(xs) == 1:  # the band of one point would have no width
            axes.vlines(xs, lows, highs, color=own["color"], linewidth=1)
        else:
            axes.fill_between(xs, lows, highs, color=own["color"], alpha=0.14, linewidth=0)
        axes.plot(xs, ys, markevery=math.ceil(len(xs) / _MOST_MARKERS), clip_on=False, **own)
    axes.set_ylim(0, min(max(axes.get_ylim()[1], 5), 100))


def _columns(curve: Curve) -> list[list[float]]:
    rows = ((p.x, 100 * p.y, 100 * p.low, 100 * p.high) for p in curve.points)
    return [list(column) for column in zip(*rows, strict=True)]
