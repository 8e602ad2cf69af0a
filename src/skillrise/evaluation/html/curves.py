"""Which charts a report has, and their points."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from skillrise.common.stats import wilson
from skillrise.evaluation.html.charts import Chart, Line, Point, colour
from skillrise.evaluation.html.series import Run, Series
from skillrise.runtime.metrics import tokens_computed

Reader = Callable[[Run], Iterable[Point]]

_HEALTH = (
    ("malformed_actions", "Malformed actions", True),
    ("malformed_documents", "Malformed rewrites", True),
    ("document_chars", "Document length, in characters", False),
    ("zero_advantage_groups", "Groups in which every advantage is 0", True),
    ("sampler_gap", "Gap between sampler and learner, in nats", False),
    ("coverage", "Checkpoints covered when exploring", True),
    ("entropy", "Entropy, in nats", False),
)


def learning_charts(series: Sequence[Series]) -> list[Chart]:
    runs = [run for each in series for run in each.runs]
    later = all(run.config["train.tasks"] > 1 for run in runs)
    name, what = ("later_success", "later tasks won") if later else ("success", "tasks won")
    chances = {run.evaluation.chance for run in runs if run.evaluation}
    chance = chances.pop() if later and len(chances) == 1 else None

    def training(run: Run) -> Iterator[Point]:
        return _wins(run.rows("train"), name, lambda row: run.config["train.groups"])

    def validation(run: Run) -> Iterator[Point]:
        return _wins(run.rows("validation"), name, _sequences)

    def by_tokens(each: Series, line: Line) -> Line:
        def spent(step: float) -> float:
            reached = (run.rows("train") for run in each.runs)
            return statistics.fmean(
                sum(tokens_computed(row) for row in rows if row["step"] <= step)
                for rows in reached
                if rows and rows[-1]["step"] >= step
            )

        return replace(line, points=[replace(point, x=spent(point.x)) for point in line.points])

    validated = _lines(series, validation)
    charts = [
        Chart(f"Training: {what}", "step", _lines(series, training)),
        Chart(f"Validation: {what}", "step", validated),
        Chart("Validation, by cost", "tokens computed in RL", [*map(by_tokens, series, validated)]),
    ]
    return [replace(chart, chance=chance) for chart in charts if chart.points]


def health_charts(series: Sequence[Series]) -> list[Chart]:
    def chart(name: str, title: str, percent: bool) -> Chart:
        def read(run: Run) -> Iterator[Point]:
            whole = run.config["train.groups"] if name.endswith("_groups") else 1
            rows = (row for row in run.rows("train") if _is_number(row.get(name)))
            return (Point(row["step"], *[row[name] / whole] * 3) for row in rows)

        return Chart(title, "step", _lines(series, read), percent)

    return [each for spec in _HEALTH if (each := chart(*spec)).points]


def method_charts(series: Sequence[Series]) -> list[Chart]:
    """What `Method.metrics` returned, in training and in validation."""

    def chart(name: str, kind: str, title: str) -> Chart:
        def read(run: Run) -> Iterator[Point]:
            values = ((row["step"], row.get("method", {}).get(name)) for row in run.rows(kind))
            return (Point(step, *[value] * 3) for step, value in values if _is_number(value))

        return Chart(f"{title}: {name}", "step", _lines(series, read), percent=False)

    rows = (row for each in series for run in each.runs for row in run.metrics)
    names = dict.fromkeys(name for row in rows for name in row.get("method", {}))
    kinds = (("train", "Training"), ("validation", "Validation"))
    return [each for name in names for kind in kinds if (each := chart(name, *kind)).points]


def position_chart(series: Series) -> Chart | None:
    if not (found := series.alike_evaluations()):
        return None
    first, lines = found[0], []
    for number, head in enumerate(sorted(first.rows, key=lambda row: not row.evaluated)):
        rows = [row for each in found for row in each.rows if row.name == head.name]
        curves = [
            [Point(k, e.value, e.low, e.high) for k, e in enumerate(row.columns, start=1) if e]
            for row in rows
        ]
        lines.append(Line(head.name, colour(number), _over_seeds(curves)))
    x_name = "position in a {} sequence" if first.mode == "cross" else "attempts at a {} task"
    chart = Chart(series.name, x_name.format(first.split), lines, chance=first.chance)
    return chart if chart.points else None


def _lines(series: Sequence[Series], read: Reader) -> list[Line]:
    return [
        Line(each.name, colour(number), _over_seeds([list(read(run)) for run in each.runs]))
        for number, each in enumerate(series)
    ]


def _over_seeds(curves: Sequence[Sequence[Point]]) -> list[Point]:
    """One seed keeps its own band. Several give their mean, and their range."""
    at: dict[float, list[Point]] = {}
    for point in (point for curve in curves for point in curve):
        at.setdefault(point.x, []).append(point)
    merged = []
    for x, points in sorted(at.items()):
        ys = [point.y for point in points]
        merged.append(Point(x, statistics.fmean(ys), min(ys), max(ys)) if ys[1:] else points[0])
    return merged


def _wins(
    rows: Iterable[dict[str, Any]], name: str, sequences: Callable[[dict[str, Any]], float]
) -> Iterator[Point]:
    """A sequence counts as one observation, which errs towards a wide interval."""
    for row in rows:
        if _is_number(row.get(name)):
            yield Point(row["step"], row[name], *wilson(row[name], sequences(row)))


def _sequences(row: dict[str, Any]) -> float:
    return float(max(row.get("episodes", 0) / len(row["success_by_position"]), 1))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
