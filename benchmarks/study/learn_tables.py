"""The tables of what benchmarks/learn_sets.py stored."""

import json
import statistics

from frozen.sets import TEST, TaskSet
from replay.apart import RESULTS

from skillrise.common.stats import paired_gain
from skillrise.evaluation.tables import estimate_text
from study.cells import table

_RIVALS = {"random": "Random examples", "gepa": "GEPA"}
_OTHERS, _OTHERS_SET = ("race", "trace2skill", "skillgen", "skillgrad", "skillprox"), "negation"
_WRITERS = {
    "trained": "Our trained curator, 135M",
    "untrained": "The same model, untrained",
    "rules": "SmolLM3-3B",
}


def _result(name: str, method: str) -> dict | None:
    file = RESULTS / "learn" / name / f"{method}-0.json"
    return json.loads(file.read_text()) if file.exists() else None


def _wins(sets: list[TaskSet], method: str, arm: str = "wins") -> list[list[int]]:
    """Empty unless every set has a result."""
    results = [_result(each.name, method) for each in sets]
    return [[int(won)] for result in results for won in result[arm]] if all(results) else []


def _won(wins: list[list[int]]) -> str:
    return f"{100 * statistics.fmean(won for (won,) in wins):.1f}" if wins else ""


def _lead(first: list[list[int]], second: list[list[int]]) -> str:
    both = first and second
    return estimate_text(paired_gain(first, second), signed=True).strip() if both else ""


def _by_set() -> str:
    rows = []
    for each in TEST:
        if result := _result(each.name, "race"):
            ours, none = _wins([each], "race"), _wins([each], "race", "no skill")
            rivals = [_won(_wins([each], rival)) for rival in _RIVALS]
            own = [_won(ours), _lead(ours, none), result["conclusion"], f"{result['chars']:,}"]
            floors = [_won(_wins([each], "majority")), _won(none)]
            rows.append([each.name, str(len(ours)), *floors, *rivals, *own])
    heads = ["Set", "Tasks", "Commonest answer", "No skill", *_RIVALS.values()]
    return table([*heads, "`learn`", "Its gain", "Verdict", "Characters"], rows)


def _overall() -> str:
    arms = {"No skill": ("race", "no skill")} | {name: (m, "wins") for m, name in _RIVALS.items()}
    rows, ours = [], _wins(TEST, "race")
    for name, (method, arm) in (arms | {"`learn`": ("race", "wins")}).items():
        if wins := _wins(TEST, method, arm):
            mean = statistics.fmean(float(_won(_wins([each], method, arm))) for each in TEST)
            calls = [_result(each.name, method)["calls"] * (arm == "wins") for each in TEST]
            lead = "" if name == "`learn`" else _lead(ours, wins)
            rows.append([name, f"{statistics.fmean(calls):.0f}", f"{mean:.1f}", _won(wins), lead])
    return table(["", "Calls a set", "Mean of the sets", "All tasks", "Lead of `learn`"], rows)


def _others() -> str:
    sets = [each for each in TEST if each.name == _OTHERS_SET]
    ours, none = _wins(sets, "race"), _wins(sets, "race", "no skill")
    rows = [
        [
            f"`{method}`",
            str(result["calls"]),
            _won(wins),
            _lead(wins, none),
            result["conclusion"],
            "" if method == "race" else _lead(ours, wins),
        ]
        for method in _OTHERS
        if (result := _result(_OTHERS_SET, method)) and (wins := _wins(sets, method))
    ]
    return table(["Method", "Calls", "Won", "Gain", "Verdict", "Lead of `race`"], rows)


def _writers() -> str:
    sets = [each for each in TEST if _result(each.name, "trained")]
    trained = _wins(sets, "trained")
    arms = {"None": ("trained", "no skill")} | {name: (m, "wins") for m, name in _WRITERS.items()}
    rows = [
        [
            name,
            *(_won(_wins([each], *arm)) for each in sets),
            _won(wins := _wins(sets, *arm)),
            "" if arm == ("trained", "wins") else _lead(trained, wins),
        ]
        for name, arm in arms.items()
    ]
    heads = ["Writer", *(each.name for each in sets), "All tasks", "Lead of the trained curator"]
    return table(heads, rows)


TABLES = {
    "learn by set": _by_set,
    "learn overall": _overall,
    "other searches": _others,
    "writers": _writers,
}
