"""Estimates and rows as text."""

from collections.abc import Iterator, Sequence

from skillrise.intervals import Estimate
from skillrise.results import Evaluation

Table = list[list[str]]
"""It begins with its heads."""


def estimate_text(estimate: Estimate | None, signed: bool = False) -> str:
    if estimate is None:
        return "no trials"
    value = f"{100 * estimate.value:{'+' if signed else ''}.1f}"
    return f"{value:>5} [{round(100 * estimate.low)}, {round(100 * estimate.high)}]"


def breakdown_tables(result: Evaluation) -> Iterator[Table]:
    """By kind of task, with the cost of exploring, and over independent trials: what applies."""
    if names := sorted({name for row in result.rows for name in row.parts}):
        explored = any(row.exploring_turns for row in result.rows)
        yield [["", *names, "turns", *["exploring"] * explored]] + [
            [
                row.name,
                *(estimate_text(row.part(name)) for name in names),
                *(f"{turns:.1f}" for turns in (row.turns, *[row.exploring_turns] * explored)),
            ]
            for row in result.rows
        ]
    if result.reliability:
        k = len(result.reliability[0].pass_at)
        yield [["", f"Avg@{k}", f"Pass@{k}", f"Pass^{k}"]] + [
            [each.kind, *map(estimate_text, (each.average, each.pass_at[-1], each.pass_all[-1]))]
            for each in result.reliability
        ]


def markdown(table: Sequence[Sequence[str]]) -> str:
    heads, *rows = (f"| {' | '.join(row)} |\n" for row in table)
    return "".join([heads, "|---" * len(table[0]) + "|\n", *rows])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
