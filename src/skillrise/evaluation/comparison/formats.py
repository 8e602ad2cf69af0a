"""A comparison as text, Markdown, CSV, LaTeX or JSON."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from textwrap import fill

from skillrise.common.display import Record
from skillrise.common.tables import csv_text, latex, markdown
from skillrise.evaluation.comparison.paper import paper_tables
from skillrise.evaluation.comparison.records import COLUMNS
from skillrise.evaluation.comparison.results import Comparison

_CSV_COLUMNS = (
    *("method", "against", "seeds", "value", "low", "high", "conclusion"),
    *("episodes", "tokens", "seconds", "label", "deviation", "part"),
)
_DIGITS = dict.fromkeys(("value", "low", "high", "deviation"), 6)
_DIGITS |= dict.fromkeys(("episodes", "tokens", "seconds"), 1)


def _markdown(result: Comparison) -> str:
    return (
        "\n".join([*map(markdown, result.tables()), fill(" ".join(result.remarks()), 100)]) + "\n"
    )


def _latex(result: Comparison) -> str:
    comments = [r"Needs \usepackage{booktabs}.", *result.remarks()]
    return "\n".join(["".join(f"% {each}\n" for each in comments), *map(latex, result.tables())])


def _csv(result: Comparison) -> str:
    """The estimates that have an interval. A row with `against` is a lead."""
    records = (each for each in result.records() if each["measure"] in ("success", "part", "lead"))
    return _rounded_csv(_CSV_COLUMNS, records)


def _all_records(result: Comparison) -> str:
    records = result.records()
    return _rounded_csv(list(records[0]) if records else COLUMNS, records)


def _rounded_csv(columns: Sequence[str], records: Iterable[Record]) -> str:
    def rounded(name: str, cell: str | float | None) -> str | float | None:
        return round(cell, _DIGITS[name]) if isinstance(cell, float) and name in _DIGITS else cell

    return csv_text(
        [columns, *([rounded(name, each[name]) for name in columns] for each in records)]
    )


@dataclass(frozen=True)
class Format:
    file: str
    write: Callable[[Comparison], str]


FORMATS = {
    "text": Format("comparison.txt", lambda result: f"{result}\n"),
    "markdown": Format("comparison.md", _markdown),
    "csv": Format("comparison.csv", _csv),
    "latex": Format("comparison.tex", _latex),
    "paper": Format("paper.tex", paper_tables),
    "records": Format("records.csv", _all_records),
    "json": Format("comparison.json", lambda result: json.dumps(asdict(result)) + "\n"),
}
