"""Whether branching saves tokens on the task families, for docs/results/methods.md."""

import statistics

from skillrise.common.stats import clustered
from study import stored
from study.cells import machines, ratio, success, table
from study.note_worth import tokens_to_target
from study.plans import Study
from study.real_plans import BRANCH_TEST, BRANCH_TUNING, RULES


def _needed(run: dict) -> float:
    """A run that never reached the target counts with all that it spent."""
    return tokens_to_target(run) or run["curve"][-1]["tokens"]


def _won_at_the_end(runs: list[dict]) -> str:
    wins = [([list(map(int, each)) for each in run["wins"]], run["families"]) for run in runs]
    return success([clustered(*each) for each in wins])


def _to_target(study: Study) -> str:
    """Ratios are to the first row."""
    results, rows = stored.results(study), []
    first = next(iter(results.values()))
    for name, seeds in results.items():
        runs = list(seeds.values())
        step = statistics.fmean(r["curve"][-1]["tokens"] / r["curve"][-1]["step"] for r in runs)
        needed = [f"{'over ' * (not tokens_to_target(r))}{_needed(r):,.0f}" for r in runs]
        costs = ([_needed(run) for run in each.values()] for each in (seeds, first))
        rows.append([f"`{RULES[name]['method.name']}`", name, f"{step:,.0f}", *needed])
        rows[-1].append(ratio(*costs) if seeds is not first else "")
        rows[-1] += [_won_at_the_end(runs)] if study is BRANCH_TEST else []
    heads = ["Method", "Row", "Tokens a step", *(f"Seed {seed}" for seed in first), "Token ratio"]
    return table(heads + ["Won where it stopped"] * (study is BRANCH_TEST), rows)


TABLES = {
    "real branch tuning": lambda: _to_target(BRANCH_TUNING),
    "real branch test": lambda: _to_target(BRANCH_TEST),
    "real branch machines": lambda: machines(BRANCH_TUNING, BRANCH_TEST),
}
