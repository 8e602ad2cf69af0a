"""The tables of docs/comparisons.md, from the stored results. The prose is left as it is."""

import re
import statistics
from pathlib import Path

from skillrise.comparing.comparison import Finished, compared
from skillrise.comparing.tables import FORMATS
from skillrise.intervals import gain_over_seeds, rate_over_seeds
from skillrise.tabulating import estimate_text
from study import stored
from study.plans import BRANCH, HOUSE, LONGER, OUTSIDE, PAPER, TUNING, Study
from study.runs import first_at_target
from study.variance import with_interval

PAGE = Path(__file__).parents[2] / "docs" / "comparisons.md"
_SLOT = re.compile(r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end -->)", re.S)


def filled(page: str) -> str:
    return _SLOT.sub(lambda slot: f"{slot[1]}{_TABLES[slot[2]]()}{slot[3]}", page)


def _table(heads: list[str], rows: list[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |\n" for row in (heads, *rows))
    return "".join([first, "|---" * len(heads) + "|\n", *rest])


def _success(wins: list) -> str:
    return estimate_text(rate_over_seeds(wins)).strip()


def _lead(first: list, second: list) -> str:
    return estimate_text(gain_over_seeds(first, second), signed=True).strip()


def _comparison(study: Study) -> str:
    results = stored.results(study)
    runs = {
        name: {seed: Finished(**result["finished"]) for seed, result in seeds.items()}
        for name, seeds in results.items()
    }
    (measure,) = {result["measure"] for seeds in results.values() for result in seeds.values()}
    return FORMATS["markdown"].write(compared(runs, measure, all_pairs=False))


def _noise() -> str:
    rows, papers = [], None
    for name, seeds in stored.results(TUNING, "variance").items():
        (result,) = seeds.values()
        value, low, high = with_interval(result["products"])
        tokens = statistics.fmean(result["tokens"])
        papers = papers or value * tokens
        noise = f"{value:.1f} [{low:.1f}, {high:.1f}]"
        rows.append([name, noise, f"{tokens:,.0f}", f"{value * tokens / papers:.2f}"])
    return _table(["Rule", "Variance over squared mean", "Tokens a step", "At equal tokens"], rows)


def _tokens_to_target(study: Study, names: list[str]) -> str:
    """A run that never got there counts with all its tokens, which makes a mean a lower bound."""
    results, rows, papers = stored.results(study), [], None
    for name in filter(results.__contains__, names):
        curves = [result["curve"] for result in results[name].values()]
        reached = [first_at_target(curve) for curve in curves]
        ends = [point or curve[-1] for point, curve in zip(reached, curves, strict=True)]
        cells = [
            f"{'' if point else 'over '}{end['tokens']:,} (step {end['step']})"
            for point, end in zip(reached, ends, strict=True)
        ]
        mean = statistics.fmean(end["tokens"] for end in ends)
        papers, bound = papers or mean, "" if all(reached) else "over "
        rows.append([name, *cells, f"{bound}{mean:,.0f}", f"{bound}{mean / papers:.2f}"])
    seeds = [f"Seed {seed}" for seed in study.rows[PAPER].seeds]
    return _table(["Rule", *seeds, "Mean", "Of the paper's"], rows)


def _by_position() -> str:
    results = stored.results(LONGER)[PAPER].values()
    tables = {
        "with the document": [result["finished"]["wins"] for result in results],
        "document withheld": [result["controls"]["document withheld"] for result in results],
    }
    rows = []
    for name, wins in tables.items():
        at = [[[[won[k]] for won in seed] for seed in wins] for k in range(len(wins[0][0]))]
        rows.append([name, *map(_success, at), _lead(at[-1], at[1])])
    tasks = [f"Task {k + 2}" for k in range(len(at))]
    return _table(["", *tasks, f"{tasks[-1]} less task 3"], rows)


def _outside_controls() -> str:
    rows = []
    for name, seeds in stored.results(OUTSIDE).items():
        after = [result["finished"]["wins"] for result in seeds.values()]
        before = [result["warm_start"] for result in seeds.values()]
        withheld = [result["controls"]["document withheld"] for result in seeds.values()]
        rows.append([name, _success(before), _lead(after, before), _lead(after, withheld)])
    return _table(["Method", "After the warm start", "Gain from RL", "Gain from a document"], rows)


_TABLES = {
    "house": lambda: _comparison(HOUSE),
    "noise": _noise,
    "tuning": lambda: _tokens_to_target(TUNING, list(TUNING.rows)),
    "confirmed": lambda: _tokens_to_target(HOUSE, [PAPER, BRANCH]),
    "longer": _by_position,
    "outside": lambda: _comparison(OUTSIDE),
    "outside controls": _outside_controls,
}
