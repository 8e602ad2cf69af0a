"""Whether branching saves tokens on the task families, for docs/results/methods.md."""

import statistics

from skillrise.common.stats import clustered
from study import stored
from study.cells import lead, machines, ratio, table
from study.note_worth import tokens_to_target
from study.real_plans import BRANCH_TEST, BRANCH_TUNING, FIRST_SEEDS, FURTHER_SEEDS, RULES


def _needed(run: dict) -> float:
    """A run that never reached the target counts with all that it spent."""
    return tokens_to_target(run) or run["curve"][-1]["tokens"]


def _tuning() -> str:
    rows = []
    for name, seeds in stored.results(BRANCH_TUNING).items():
        ends = [run["curve"][-1] for run in seeds.values()]
        step = statistics.fmean(end["tokens"] / end["step"] for end in ends)
        needed = (f"{'over ' * (not tokens_to_target(r))}{_needed(r):,.0f}" for r in seeds.values())
        rows.append([f"`{RULES[name]['method.name']}`", name, f"{step:,.0f}", *needed])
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


TABLES = {
    "real branch tuning": _tuning,
    "real branch test": _test,
    "real branch machines": lambda: machines(BRANCH_TUNING, BRANCH_TEST),
}
