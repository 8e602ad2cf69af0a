"""The tables on SkillRise, its baselines and branching, in docs/results/comparisons.md."""

import math
import statistics

from study import stored
from study.cells import bracketed, comparison, lead, machines, ratio, success, table
from study.plans import BRANCH, CHOSEN, HOUSE, LONGER, OUTSIDE, PAPER, SMALL_STEPS, TUNING, VARIANCE
from study.runs import first_at_target
from study.variance import OUR_STEPS, PAPERS_STEPS, cosine, with_margin

_SMALL = f"{PAPER}, small steps"
_COSTS = {
    "tokens": "Token ratio",
    "tokens_in_calls": "Token ratio without sharing",
    "episodes": "Episode ratio",
    "step": "Update ratio",
}


def _noise() -> str:
    rows = []
    for seed, result in stored.results(VARIANCE)[CHOSEN].items():
        rules, products = [], result["products"]
        for steps in (PAPERS_STEPS, OUR_STEPS):
            scale = 10_000 / statistics.fmean(result["tokens"][step] for step in steps)
            rules.append([scale * each for each in with_margin(products, steps)])
        cells = [bracketed(value, value - half, value + half) for value, half in rules]
        if all(value > half for value, half in rules):
            times = rules[0][0] / rules[1][0]
            spread = math.exp(math.hypot(*(half / value for value, half in rules)))
            cells.append(bracketed(times, times / spread, times * spread))
            cells.append(f"{cosine(products, PAPERS_STEPS, OUR_STEPS):.2f}")
        else:
            cells += ["too little signal", ""]
        rows.append([str(seed), *cells])
    heads = ["Seed", *(f"Signal to noise: {name}" for name in (PAPER, BRANCH))]
    return table([*heads, "Variance ratio", "Cosine"], rows)


def _tokens_to_target(rules: dict[str, dict[int, dict]]) -> str:
    """Against the first rule. A run that never got there leaves its row without ratios."""
    rows, baseline = [], None
    for name, seeds in rules.items():
        points = [first_at_target(result["curve"]) for result in seeds.values()]
        cells = [
            f"{point['tokens']:,} (step {point['step']})"
            if point
            else f"over {result['curve'][-1]['tokens']:,}"
            for point, result in zip(points, seeds.values(), strict=True)
        ]
        comparable = baseline and all(points) and all(baseline)
        rows.append(
            [
                name,
                *cells,
                *(_cost_ratio(points, baseline, c) if comparable else "" for c in _COSTS),
            ]
        )
        baseline = baseline or points
    return table(["Method", *(f"Tokens, seed {seed}" for seed in seeds), *_COSTS.values()], rows)


def _confirmed(*names: str) -> str:
    rules = stored.results(HOUSE) | {_SMALL: stored.results(SMALL_STEPS)[PAPER]}
    return _tokens_to_target({name: rules[name] for name in names})


def _cost_ratio(ours: list[dict], baseline: list[dict], cost: str) -> str:
    return ratio([each[cost] for each in ours], [each[cost] for each in baseline])


def _by_position() -> str:
    results = stored.results(LONGER)[PAPER].values()
    tables = {
        "after the warm start": [result["warm_start"] for result in results],
        "after RL": [result["finished"]["wins"] for result in results],
        "after RL, document withheld": [
            result["controls"]["document withheld"] for result in results
        ],
    }
    rows = []
    for name, wins in tables.items():
        at = [[[[won[k]] for won in seed] for seed in wins] for k in range(len(wins[0][0]))]
        rows.append([name, *map(success, at), lead(at[-1], at[1])])
    tasks = [f"Task {k + 2}" for k in range(len(at))]
    return table(["Model", *tasks, f"{tasks[-1]} minus task 3"], rows)


def _outside_controls() -> str:
    rows = []
    for name, seeds in stored.results(OUTSIDE).items():
        after = [result["finished"]["wins"] for result in seeds.values()]
        before = [result["warm_start"] for result in seeds.values()]
        withheld = [result["controls"]["document withheld"] for result in seeds.values()]
        rows.append([name, success(before), lead(after, before), lead(after, withheld)])
    return table(["Method", "After the warm start", "Gain from RL", "Gain from a document"], rows)


TABLES = {
    "machines": lambda: machines(TUNING, HOUSE, SMALL_STEPS, VARIANCE, LONGER, OUTSIDE),
    "house": lambda: comparison(stored.results(HOUSE)),
    "noise": _noise,
    "tuning": lambda: _tokens_to_target(stored.results(TUNING)),
    "confirmed": lambda: _confirmed(PAPER, BRANCH, _SMALL),
    "small steps": lambda: _confirmed(_SMALL, BRANCH),
    "longer": _by_position,
    "outside": lambda: comparison(stored.results(OUTSIDE)),
    "outside controls": _outside_controls,
}
