"""Which panels a figure has, and their points."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skillrise.errors import InputError, suggest
from skillrise.evaluation.comparison.results import Comparison
from skillrise.evaluation.comparison.standings import BySeed, deviation
from skillrise.evaluation.html.charts import Chart, Point
from skillrise.evaluation.html.curves import learning_charts
from skillrise.evaluation.html.series import Series

PANELS = ("positions", "training", "validation", "cost")
_LACKING = {
    "positions": "no run has been evaluated",
    "training": "no step has finished",
    "validation": "no run has been validated",
    "cost": "no run has been validated",
}


@dataclass(frozen=True)
class Curve:
    label: str
    points: Sequence[Point]
    is_reference: bool = False
    """A base model or a control, which is drawn apart from the trained models."""


@dataclass(frozen=True)
class Panel:
    title: str
    x_name: str
    y_name: str
    curves: Sequence[Curve]
    chance: float | None
    has_bars: bool = False
    """Its spread is drawn as error bars, and not as bands."""


def figure_panels(
    series: Sequence[Series], comparisons: Sequence[Comparison], wanted: str | Sequence[str] | None
) -> list[Panel]:
    """By default the positions and then validation, or training if there was no validation."""
    found = dict(_learning(learning_charts(series)))
    if positions := _positions(series, comparisons):
        found["positions"] = positions
    if wanted is None:
        curves = ("validation", "cost") if "validation" in found else ("training",)
        if not found:
            raise InputError("no step has finished, so there is no curve. Remove --figure.")
        return [found[name] for name in ("positions", *curves) if name in found]
    names = wanted.replace(",", " ").split() if isinstance(wanted, str) else wanted
    for name in names or [""]:
        if name not in PANELS:
            raise InputError(f'--panels: there is no panel "{name}". {suggest(name, PANELS)}')
        if name not in found:
            raise InputError(f'--panels: {_LACKING[name]}. Remove "{name}".')
    return [found[name] for name in dict.fromkeys(names)]


def _learning(charts: Sequence[Chart]) -> Iterator[tuple[str, Panel]]:
    """The report's charts. All count the same tasks, which the first one's title names."""
    for chart in charts:
        title, what = chart.title.partition(": ")[0], charts[0].title.partition(": ")[2]
        curves = [Curve(line.name, line.points) for line in chart.lines if line.points]
        x_name = chart.x_name[0].upper() + chart.x_name[1:]
        name = title.lower() if chart.x_name == "step" else "cost"
        yield name, Panel(title, x_name, f"{what.capitalize()} (%)", curves, chart.chance)


def _positions(series: Sequence[Series], comparisons: Sequence[Comparison]) -> Panel | None:
    """A comparison gives the figures of its table. Other runs give those of their evaluations."""
    # The table of an earlier release has no positions.
    compared = {each.shown for result in comparisons for each in result.standings if each.positions}
    panels = [
        *map(_of_comparison, comparisons),
        *(
            p
            for each in series
            if each.name not in compared
            for p in _of_runs(each, not series[1:])
        ),
    ]
    if not (panels := [each for each in panels if each.curves]):
        return None
    first = panels[0]
    if other := next((each for each in panels if each.x_name != first.x_name), None):
        raise InputError(
            f"{first.curves[0].label} and {other.curves[0].label} were evaluated in different "
            "modes or on different splits, so they cannot share a panel. Evaluate both alike, or "
            "add --panels training."
        )
    chance = first.chance if all(each.chance == first.chance for each in panels) else None
    return replace(first, curves=[c for each in panels for c in each.curves], chance=chance)


def _of_comparison(result: Comparison) -> Panel:
    curves = [Curve(each.shown, _points(each.positions)) for each in result.standings]
    curves += [Curve(each.label, _points(each.positions), True) for each in result.bases]
    return _by_position(result.mode, result.split, curves, result.chance)


def _of_runs(series: Series, with_references: bool) -> Iterator[Panel]:
    if not (alike := series.alike_evaluations()):
        return
    first = alike[0]
    columns: dict[str | None, list[list[float]]] = {None: [[] for _ in range(first.length)]}
    for row in (row for each in alike for row in each.rows if row.evaluated or with_references):
        own = columns.setdefault(None if row.evaluated else row.name, [[] for _ in row.columns])
        for shares, estimate in zip(own, row.columns, strict=True):
            shares += [estimate.value] if estimate else []
    curves = [
        Curve(name or series.name, _points(list(map(tuple, own))), is_reference=bool(name))
        for name, own in columns.items()
    ]
    yield _by_position(first.mode, first.split, curves, first.chance)


def _by_position(mode: str, split: str, curves: Sequence[Curve], chance: float | None) -> Panel:
    x_name = "Position in a {} sequence" if mode == "cross" else "Attempts at a {} task"
    title = "Success by position" if mode == "cross" else "Pass@k"
    drawn = [each for each in curves if each.points]
    return Panel(title, x_name.format(split), "Tasks won (%)", drawn, chance, has_bars=True)


def _points(positions: Sequence[BySeed]) -> list[Point]:
    points = []
    for k, shares in enumerate(positions, start=1):
        if shares:
            mean, spread = statistics.fmean(shares), deviation(shares) or 0.0
            points.append(Point(k, mean, mean - spread, mean + spread))
    return points
