"""Estimates and rows as text."""

from collections.abc import Sequence

from skillrise.intervals import Estimate


def estimate_text(estimate: Estimate | None, signed: bool = False) -> str:
    if estimate is None:
        return "no trials"
    value = f"{100 * estimate.value:{'+' if signed else ''}.1f}"
    return f"{value:>5} [{round(100 * estimate.low)}, {round(100 * estimate.high)}]"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
