"""Whether branching saves tokens on the task families, for docs/results/methods.md."""

import statistics
from collections.abc import Iterable

from skillrise.common.stats import clustered
from study import stored
from study.cells import lead, machines, ratio, table
from study.note_worth import tokens_to_target
from study.real_plans import BRANCH_TEST, BRANCH_TUNING, FIRST_SEEDS, FURTHER_SEEDS, RULES


def _needed(run: dict) -> float:
    """A run that never reached the target counts with all that it spent."""
    return tokens_to_target(run) or run["curve"][-1]["tokens"]


def _step_size(runs: Iterable[dict]) -> str:
    ends = [run["curve"][-1] for run in runs]
    return f"{statistics.fmean(end['tokens'] / end['step'] for end in ends):,.0f}"


def _tuning() -> str:
    rows = []
    for name, seeds in stored.results(BRANCH_TUNING).items():
        needed = (f"{'over ' * (not tokens_to_target(r))}{_needed(r):,.0f}" for r in seeds.values())
        rows.append([f"`{RULES[name]['method.name']}`", name, _step_size(seeds.values()), *needed])
    heads = (f"Tokens to the target, seed {seed}" for seed in seeds)
    return table(["Method", "Row", "Tokens a step", *heads], rows)


def _test() -> str:
    def spread(tokens: list[float]) -> str:
        return (
            f"{statistics.geometric_mean(tokens):,.0f} ({min(tokens):,.0f} to {max(tokens):,.0f})"
        )

    def wins(run: dict) -> list:
        return clustered([list(map(int, each)) for each in run["wins"]], run["families"])

    results, rows = stored.results(BRANCH_TEST), []
    for title, seeds in (
        ("The first five", FIRST_SEEDS),
        ("Ten further ones", FURTHER_SEEDS),
        ("All fifteen", (*FIRST_SEEDS, *FURTHER_SEEDS)),
    ):
        rules = [[runs[seed] for seed in seeds] for runs in results.values()]
        control, ours = ([_needed(run) for run in each] for each in rules)
        ahead = lead(*([wins(run) for run in each] for each in reversed(rules)))
        rows.append([title, spread(control), spread(ours), ratio(ours, control), ahead])
    heads = (f"Tokens of {name}" for name in results)
    return table(["Seeds", *heads, "Token ratio", "Lead in tasks won, where each stopped"], rows)


def _checks() -> str:
    """Whether the saving comes from the size of a step, or from the line between checkpoints."""

    def stopped(runs: dict, cost: str) -> list[float]:
        return [run["curve"][-1][cost] for run in runs.values()]

    results = stored.results(BRANCH_TEST)
    control, ours = results.values()
    at_once = (f"{sum(len(r['curve']) == 2 for r in runs.values())}" for runs in (control, ours))
    rows = [
        ["Tokens a step", _step_size(control.values()), _step_size(ours.values()), ""],
        ["Runs past the target at the first judged checkpoint", *at_once, ""],
    ]
    for title, cost, digits in (("Tokens", "tokens", 0), ("Updates", "step", 1)):
        theirs, own = stopped(control, cost), stopped(ours, cost)
        means = (f"{statistics.geometric_mean(each):,.{digits}f}" for each in (theirs, own))
        rows.append(
            [f"{title} at the first checkpoint past the target", *means, ratio(own, theirs)]
        )
    return table(["All fifteen seeds", *results, "Ratio"], rows)


TABLES = {
    "real branch tuning": _tuning,
    "real branch test": _test,
    "real branch checks": _checks,
    "real branch machines": lambda: machines(BRANCH_TUNING, BRANCH_TEST),
}
