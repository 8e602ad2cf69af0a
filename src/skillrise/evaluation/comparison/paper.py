"""A comparison as captioned LaTeX tables, which a paper takes in with one command."""

from collections.abc import Iterator

from skillrise.common.latex_text import latex_text
from skillrise.common.tables import Table, latex
from skillrise.errors import counted
from skillrise.evaluation.comparison.results import Comparison
from skillrise.evaluation.comparison.tables import control_table, position_table
from skillrise.evaluation.controls import ROW_NAMES

_ROWS_A_PAGE = 35  # a float that is taller than the page loses its last rows
_CONTROLS = {
    "withheld": "the solver gets no document",
    "swapped": "the solver gets the document of another sequence",
    "other-family": "the solver gets the document of another family",
    "raw": "the solver gets its earlier attempts",
    "raw-cut": "the solver gets the latest of its attempts, up to the document's length",
    "definition": "the solver gets the family's definition, in the sequences that have one",
    "commonest": "no model plays, and the reply is the family's commonest answer",
}


def paper_tables(result: Comparison) -> str:
    positions = position_table(result.standings, result.bases, result.mode)
    controls = control_table(result.standings)
    floats = [
        *_floats(
            positions, " ".join(_about_positions(result, positions)), "results", len(result.bases)
        ),
        *_floats(controls, " ".join(_about_controls(result, controls)), "controls", 0),
    ]
    return "\n".join(["% Needs \\usepackage{booktabs,graphicx}.\n", *floats])


def _about_positions(result: Comparison, table: Table) -> Iterator[str]:
    cross = result.mode == "cross"
    where = "at each position of a sequence" if cross else "within k attempts"
    units = counted(result.sequences, f"{result.split} {'sequence' if cross else 'task'}")
    yield f"Percent of tasks won {where}, on {units}."
    yield from _about_figures(result, table)
    shown = {each.name: each.shown for each in result.standings}
    if players := dict.fromkeys(shown.get(b.played_as, b.played_as) for b in result.bases):
        which = "The base model is" if len(result.bases) == 1 else "The base models are"
        prompts = " and ".join(f"“{each}”" for each in players)
        yield f"{which} what training began with, played once with the prompts of {prompts}."


def _about_controls(result: Comparison, table: Table) -> Iterator[str]:
    yield "Controls, which replay the same tasks without the trained model's own document."
    heads = {row.capitalize(): _CONTROLS[control] for control, row in ROW_NAMES.items()}
    yield from (f"{head}: {heads[head]}." for head in table[0] if head in heads)
    yield from _about_figures(result, table)


def _about_figures(result: Comparison, table: Table) -> Iterator[str]:
    if "Success" in table[0]:
        yield f"Success is the percent of {result.measure}."
    if any(each.by_seed[1:] for each in result.standings):
        yield "Figures are the mean ± standard deviation over seeds."
    if result.unfinished:
        yield f"Left out, as diverged or unfinished: {counted(len(result.unfinished), 'run')}."


def _floats(table: Table, caption: str, name: str, rule_after: int) -> Iterator[str]:
    heads, *rows = table
    for page, start in enumerate(range(0, len(rows), _ROWS_A_PAGE), start=1):
        part = [heads, *rows[start : start + _ROWS_A_PAGE]]
        tabular = latex(part, centred=True, rule_after=rule_after - start).rstrip()
        lines = [
            r"\begin{table}[tbp]",
            r"\centering",
            rf"\caption{{{'Continued. ' * bool(start)}{latex_text(caption)}}}",
            rf"\label{{tab:{name}{f'-{page}' * bool(start)}}}",
            r"\smallskip",
            "% It is scaled only if it is wider than the text.",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"{tabular}}}",
            r"\end{table}",
        ]
        yield "\n".join(lines) + "\n"
