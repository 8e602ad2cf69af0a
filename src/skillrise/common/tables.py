"""A table as plain text, or as Markdown, LaTeX or CSV with its cells escaped."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from skillrise.common.latex_text import latex_text

Table = list[list[str]]
"""Rows of cells. The first row holds the headings."""

# An underscore inside a word, and brackets that begin no link, mean nothing in Markdown.
_MARKDOWN = re.compile(r"[\\`*~<|]|&(?=#?\w+;)|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def aligned(rows: Sequence[Sequence[str]], *, right: bool = False) -> list[str]:
    """Lines of plain text. With `right`, every column but the first is aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.rjust if right else str.ljust
    return [
        "  ".join([first.ljust(widths[0]), *map(pad, others, widths[1:])]).rstrip()
        for first, *others in rows
    ]


def markdown_text(text: str) -> str:
    """The text on one line, escaped so that Markdown shows it as it is."""
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def markdown(table: Sequence[Sequence[str]]) -> str:
    escaped = (map(markdown_text, row) for row in table)
    headings, *rows = (f"| {' | '.join(row)} |\n" for row in escaped)
    return "".join([headings, "|---" * len(table[0]) + "|\n", *rows])


def latex(table: Sequence[Sequence[str]], *, centred: bool = False, rule_after: int = 0) -> str:
    """A tabular environment, which needs the booktabs package.

    `centred` holds for every column but the first. A rule follows the first `rule_after` rows.
    """
    headings, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in table)
    if 0 < rule_after < len(rows):
        rows.insert(rule_after, r"\midrule")
    columns = "l" + ("c" if centred else "l") * (len(table[0]) - 1)
    lines = [r"\begin{tabular}{" + columns + "}", r"\toprule", headings, r"\midrule"]
    return "\n".join([*lines, *rows, r"\bottomrule", r"\end{tabular}"]) + "\n"


def csv_text(table: Iterable[Iterable[str | float | None]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for row in table:
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return text.getvalue()


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)


def _one_line(cell: str) -> str:
    return " ".join(cell.splitlines())
