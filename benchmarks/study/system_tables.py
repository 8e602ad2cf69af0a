"""The tables on turn-level credit, exploring, memory and neurons."""

import math
import statistics
from collections import Counter

from skillrise.envs.sequences import held_out_sequences
from skillrise.evaluation.results import COVERAGE
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.setup import open_setup
from study import stored
from study.cells import comparison, lead, machines, success, table
from study.plans import (
    BUDGETS,
    DECISIVE,
    EXPLORING,
    HINDSIGHT,
    NEURON_RATES,
    NEURONS,
    OUTSIDE,
    PAPER,
    PERSONAL,
    RATES,
    TURNS,
)


def _decisive() -> str:
    """Over the episodes of all seeds. Turns that tie for the highest each get a share."""
    results, rows = stored.results(DECISIVE)[PAPER].values(), []
    for title, kind, counts in (
        ("real wins", "real", lambda k: True),
        ("five turns, found on the first", "going on", lambda k: k == 0),
        ("five turns, found later", "going on", lambda k: k > 0),
    ):
        for teacher, note in {"own": "correct", "wrong": "wrong"}.items():
            pairs = (zip(r[kind]["deciding"], r[kind][teacher], strict=True) for r in results)
            cases = [(k, each) for seed in pairs for k, each in seed if counts(k)]
            weights = [(k, each["weights"]) for k, each in cases]
            highest = (
                success([[[(e[of][k] == max(e[of])) / e[of].count(max(e[of]))] for k, e in cases]])
                for of in ("evidence", "weights")
            )
            deciding = statistics.fmean(w[k] for k, w in weights)
            others = statistics.fmean((sum(w) - w[k]) / (len(w) - 1) for k, w in weights)
            rows.append(
                [title, note, str(len(cases)), *highest, f"{deciding:.2f}", f"{others:.2f}"]
            )
    heads = ["Episodes", "Teacher's note", "Count"]
    heads += [f"Deciding turn has the most {what}, %" for what in ("evidence", "weight")]
    return table([*heads, "Mean weight of the deciding turn", "Mean weight of other turns"], rows)


def _turns() -> str:
    results = stored.results(TURNS)
    return comparison(
        {"agentopsd": results["agentopsd"], "grpo": stored.results(OUTSIDE)["grpo"]} | results
    )


def _budgets() -> str:
    rows, results = [], stored.results(EXPLORING)
    for budget in map(str, BUDGETS):
        played = [[run["budgets"][budget] for run in seeds.values()] for seeds in results.values()]
        row = [budget, f"{statistics.fmean(run['turns'] for run in played[0]):.0f}"]
        for runs in played:
            coverage = success([run[COVERAGE] for run in runs]) if COVERAGE in runs[0] else ""
            row += [coverage, success([run["wins"] for run in runs])]
        rows.append([*row, success([run["direct"] for run in played[0]])])
    heads = [f"{name}: {what}" for name in results for what in ("coverage", "won")]
    return table(["Exploring turns", "Total turns", *heads, "No exploring: won"], rows)


def _memories() -> str:
    rows = []
    for name, seeds in stored.results(PERSONAL).items():
        runs = list(seeds.values())
        after, every = (
            [run["finished"]["wins"] for run in runs],
            [r["reliability"][0] for r in runs],
        )
        losses = sum((Counter(run["loss_reasons"]) for run in runs), Counter())
        shares = (
            [e["average"] for e in every],
            *([e[measure][-1] for e in every] for measure in ("pass_at", "pass_all")),
        )
        rows.append(
            [
                name,
                *(f"{100 * statistics.fmean(e['value'] for e in each):.1f}" for each in shares),
                lead(after, [run["warm_start"] for run in runs]),
                lead(after, [run["controls"]["document swapped"] for run in runs]),
                max(losses, key=losses.get, default=""),
            ]
        )
    heads = ["Memory", "Avg@4", "Pass@4", "Pass^4", "Gain from RL"]
    return table([*heads, "Lead over another user's memory", "Most common way to lose"], rows)


def _careless() -> str:
    """What the warm start's own script wins, on the test sequences of the study."""
    with open_setup(ConfigLoader.from_file(PERSONAL.config).load()) as setup:
        env, config, wins = setup.env, setup.config, []
        key, tasks = (config.eval.seed, "test", "cross"), setup.splits["test"]
        for user in held_out_sequences(tasks, config.eval.sequences, config.eval_tasks, key, True):
            note = ""
            wins.append([])
            for task in user[1:]:
                note = env.example_memory(note, env.records(task))
                env.reset(task)
                while not ((outcome := env.step(env.demonstrate(note))).done or outcome.won):
                    pass
                wins[-1].append(outcome.won)
    return f"The warm start's script, with its careless notes, wins {success([wins])}.\n"


def _rates() -> str:
    results, rows = stored.results(NEURON_RATES), []
    for kind, rates in RATES.items():
        runs = (next(iter(results[f"{kind}-{rate:.0e}"].values())) for rate in rates)
        cells = (
            f"{rate:g}: won {100 * _won(run):.0f}%, forgetting {_forgotten(run):.2f}"
            for rate, run in zip(rates, runs, strict=True)
        )
        rows.append([kind, *cells])
    return table(["Tuning", "Low rate", "Middle rate", "High rate"], rows)


def best_rate(kind: str) -> float:
    """The most validation tasks won. Of equals, the lowest."""
    results = stored.results(NEURON_RATES)
    return max(RATES[kind], key=lambda rate: _won(*results[f"{kind}-{rate:.0e}"].values()))


def _tunings() -> str:
    rows = []
    for kind, seeds in stored.results(NEURONS).items():
        runs = list(seeds.values())
        rows.append(
            [
                kind,
                f"{runs[0]['trained']:,}",
                success([run["finished"]["wins"] for run in runs]),
                ", ".join(f"{100 * _won(run):.0f}" for run in runs),
                ", ".join(f"{_forgotten(run):.2f}" for run in runs),
                ", ".join(f"{_forgotten(run, 'prose'):.2f}" for run in runs),
                f"{runs[0]['optimizer_bytes'] / 2**20:,.1f}",
                f"{max(filter(None, (run['peak_gib'] for run in runs)), default=math.nan):.1f}",
            ]
        )
    heads = ["Tuning", "Trained weights", "Success", "By seed"]
    heads += ["Forgetting: own answers", "Forgetting: Python's manual"]
    return table([*heads, "Optimiser state, MiB", "Peak memory, GiB"], rows)


def _won(run: dict) -> float:
    return statistics.fmean(map(statistics.fmean, run["finished"]["wins"]))


def _forgotten(run: dict, measure: str = "perplexity") -> float:
    before, after = run[measure]
    return after / before


TABLES = {
    "turn machines": lambda: machines(DECISIVE, TURNS, HINDSIGHT, OUTSIDE),
    "decisive": _decisive,
    "turns": _turns,
    "hindsight": lambda: comparison(stored.results(HINDSIGHT)),
    "exploring machines": lambda: machines(EXPLORING),
    "budgets": _budgets,
    "memory machines": lambda: machines(PERSONAL),
    "memories": lambda: comparison(stored.results(PERSONAL)),
    "memory controls": _memories,
    "careless": _careless,
    "neuron machines": lambda: machines(NEURON_RATES, NEURONS),
    "rates": _rates,
    "tunings": _tunings,
}
