"""Gathers a report's tables and charts, and fills page.html.jinja with them."""

import base64
import hashlib
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from skillrise.common.tables import Table
from skillrise.evaluation.comparison.results import Comparison
from skillrise.evaluation.html.charts import Chart, Drawing, draw
from skillrise.evaluation.html.curves import (
    health_charts,
    learning_charts,
    method_charts,
    position_chart,
)
from skillrise.evaluation.html.packing import PackedRun
from skillrise.evaluation.html.series import Run, Series
from skillrise.evaluation.html.templates import TEMPLATES
from skillrise.evaluation.results import COVERAGE
from skillrise.evaluation.stored.filters import OUTCOMES
from skillrise.evaluation.tables import breakdown_tables, estimate_text, family_table
from skillrise.runtime.metrics import has_spent, tokens_computed

_SCRIPTS = ("elements.js", "tokens.js", "transcript.js", "filters.js", "browser.js")


def page(
    series: Sequence[Series], comparisons: Sequence[Comparison], packed: Sequence[PackedRun]
) -> str:
    style, script = _joined("page.css", "browser.css"), _joined(*_SCRIPTS)
    html = TEMPLATES.get_template("page.html.jinja").render(
        names=[each.name for each in series],
        runs=[["Name", "Model", "Environment", "Seeds", "Steps done"], *map(_about, series)],
        comparisons=comparisons,
        learning=_drawings(learning_charts(series)),
        positions=_drawings(map(position_chart, series)),
        breakdowns=list(_breakdowns(series)),
        health=_drawings(health_charts(series)),
        own=_drawings(method_charts(series)),
        times=_times(series),
        packed=packed,
        outcomes=OUTCOMES,
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return html + "\n"


def _joined(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in names)


def _drawings(charts: Iterable[Chart | None]) -> list[Drawing]:
    return [draw([chart]) for chart in charts if chart]


def _about(series: Series) -> list[str]:
    def progress(run: Run) -> str:
        steps = run.rows("train")
        if has_spent(run.config.get("train.max_tokens"), steps):
            return f"{len(steps)}, to its limit of tokens"
        return f"{len(steps)} of {run.config['train.steps']}"

    config = series.runs[0].config
    return [
        series.name,
        _without_folders(config.get("model.start_from") or config["model.name"]),
        _without_folders(config["env.name"]),
        ", ".join(str(run.config["seed"]) for run in series.runs),
        ", ".join(dict.fromkeys(map(progress, series.runs))),
    ]


def _without_folders(name: str) -> str:
    """A report is often shared, so it must not show the paths on its author's machine."""
    return Path(name).name if Path(name).is_absolute() else name


def _breakdowns(series: Sequence[Series]) -> Iterator[tuple[str, str, list[Table]]]:
    """A heading, a note and tables for the first run of each series, if it was evaluated."""
    for each in series:
        if result := (run := each.runs[0]).evaluation:
            tables = [
                *filter(None, [family_table(result.rows, result.families)]),
                *breakdown_tables(result.rows, result.reliability),
                *_budgets(run),
            ]
            yield f"{each.name}, seed {run.config['seed']}", result.held_out_text(), tables


def _budgets(run: Run) -> Iterator[Table]:
    """A table for each set of evaluations that differ only in how long they explored."""
    for alike in run.variations():
        rows = {row.exploring_turns: row for each in alike for row in each.rows if row.evaluated}
        if len(rows) > 1:
            yield [["Exploring turns", "Coverage", "First task", "Headline", "All turns"]] + [
                [
                    f"{turns:.1f}",
                    estimate_text(row.part(COVERAGE)) if turns else "",
                    *map(estimate_text, (row.columns[0], row.headline)),
                    f"{row.turns:.1f}",
                ]
                for turns, row in sorted(rows.items())
            ]


def _times(series: Sequence[Series]) -> Table:
    rows = []
    for each in series:
        if steps := [row for run in each.runs for row in run.rows("train")]:
            play, update = (
                statistics.fmean(row[f"{part}_seconds"] for row in steps)
                for part in ("play", "update")
            )
            tokens = statistics.fmean(map(tokens_computed, steps))
            shares = (f"{part:.1f} s ({part / (play + update):.0%})" for part in (play, update))
            rows.append([each.name, f"{play + update:.1f} s", *shares, f"{tokens:,.0f}"])
    heads = ["Name", "A step", "Sampling and environments", "Credit and update", "Tokens a step"]
    return [heads, *rows] if rows else []
