"""Line charts with bands, as SVG."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#7a5cc7", "#8c6d31", "#808080", "#b2182b", "#6b9e00", "#17a2a2"),
)
_WIDTH, _HEIGHT = 480, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 464, 34, 220
_LEGEND_ROW, _LEGEND_CHARS, _CHAR_WIDTH = 18, 60, 6.8
_MOST_DOTS = 40


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    lines: Sequence[Line]
    percent: bool = True
    chance: float | None = None

    @property
    def points(self) -> list[Point]:
        return [point for line in self.lines for point in line.points]


@dataclass(frozen=True)
class Element:
    """An SVG element. The template escapes its text and its attributes."""

    tag: str
    attributes: Mapping[str, str | float] = field(default_factory=dict)
    text: str = ""
    children: Sequence["Element"] = ()


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    label: str
    elements: Sequence[Element]


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def draw(charts: Sequence[Chart]) -> Drawing:
    """The charts side by side, over one legend."""
    width = _WIDTH * len(charts)
    lines = {line.name: line for chart in charts for line in chart.lines if line.points}
    legend, rows = _legend(list(lines.values()), width)
    plots = [
        Element("g", {"transform": f"translate({number * _WIDTH})"}, children=list(_plot(chart)))
        for number, chart in enumerate(charts)
    ]
    label = "; ".join(chart.title for chart in charts)
    return Drawing(width, _HEIGHT + rows * _LEGEND_ROW + 4, label, [*plots, *legend])


def ticks(low: float, high: float, whole: bool = False) -> list[float]:
    """About five round numbers that span the range."""
    rough = (high - low) / 5 or 1.0
    power = 10.0 ** math.floor(math.log10(rough))
    gap = max(next(n * power for n in (1, 2, 5, 10) if n * power >= rough), float(whole))
    first = math.floor(low / gap)
    return [n * gap for n in range(first, max(math.ceil(high / gap - 1e-9), first + 1) + 1)]


def _plot(chart: Chart) -> Iterator[Element]:
    xs = ticks(min(p.x for p in chart.points), max(p.x for p in chart.points), whole=True)
    top = max(max(p.high for p in chart.points), 0)
    if chart.percent:
        top = max(top, 0.05) if chart.chance is None and top < 0.2 else 1
    ys = ticks(0 if chart.percent else min(0, *(p.low for p in chart.points)), top)
    show: Callable[[float], str] = (lambda y: f"{100 * y:.3g}%") if chart.percent else _short

    def across(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (x - xs[0]) / (xs[-1] - xs[0]), 1)

    def up(y: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (y - ys[0]) / (ys[-1] - ys[0]), 1)

    def rule(y: float, style: Mapping[str, str]) -> Element:
        return Element("path", {"d": f"M{_LEFT} {up(y)}H{_RIGHT}", "stroke": "#888", **style})

    centred = {"text-anchor": "middle"}
    yield _text(_LEFT, 18, chart.title, {"font-size": "13", "font-weight": "600"})
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 33, chart.x_name, centred)
    for y in ys:
        yield rule(y, {"stroke-opacity": ".25"})
        yield _text(_LEFT - 6, up(y) + 4, show(y), {"text-anchor": "end"})
    for x in xs:
        yield _text(across(x), _BOTTOM + 17, _short(x), centred)
    if chart.chance is not None:
        yield rule(chart.chance, {"stroke-dasharray": "4 4"})
    for line in chart.lines:
        outline = [(p.x, p.high) for p in line.points] + [(p.x, p.low) for p in line.points[::-1]]
        corners = " ".join(f"{across(x)},{up(y)}" for x, y in outline)
        # The band of a single point has no width, so it needs an edge to be seen.
        edge = {"stroke": line.colour, "stroke-width": "6"} if len(line.points) == 1 else {}
        yield Element("polygon", {"points": corners, "fill": line.colour, "opacity": ".14", **edge})
    for line in chart.lines:
        path = " ".join(f"{across(p.x)},{up(p.y)}" for p in line.points)
        stroke = {"fill": "none", "stroke": line.colour, "stroke-width": "2"}
        yield _with_tooltip("polyline", {"points": path, **stroke}, line.name)
        for p in line.points if len(line.points) <= _MOST_DOTS else ():
            band = f" [{show(p.low)}, {show(p.high)}]" * (p.low < p.high)
            tip = f"{line.name}: {show(p.y)}{band} at {_short(p.x)}"
            dot = {"cx": across(p.x), "cy": up(p.y), "r": 2.6}
            yield _with_tooltip("circle", {**dot, "fill": line.colour}, tip)


def _legend(lines: Sequence[Line], width: int) -> tuple[list[Element], int]:
    """Its elements, and how many rows they take."""
    elements, x, row = list[Element](), float(_LEFT), 0
    for line in lines:
        name = line.name if len(line.name) <= _LEGEND_CHARS else f"{line.name[:_LEGEND_CHARS]}…"
        room = 28 + _CHAR_WIDTH * len(name)
        if x > _LEFT and x + room > width:
            x, row = _LEFT, row + 1
        y = _HEIGHT + 12 + row * _LEGEND_ROW
        dash = {"d": f"M{x:.1f} {y - 4}h12", "stroke": line.colour, "stroke-width": "4"}
        elements += [Element("path", dash), _text(x + 16, y, name, {})]
        x += room
    return elements, row + 1


def _text(x: float, y: float, text: str, style: Mapping[str, str]) -> Element:
    return Element("text", {"x": f"{x:.1f}", "y": f"{y:.1f}", **style}, text)


def _with_tooltip(tag: str, attributes: Mapping[str, str | float], tip: str) -> Element:
    return Element(tag, attributes, children=[Element("title", text=tip)])


def _short(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:.3g}{letter}"
    return f"{number:.3g}"
