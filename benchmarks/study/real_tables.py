"""The tables of docs/results/methods.md: every method on real tasks, and what its mechanism did."""

import math
from collections import Counter

from skillrise.common.stats import clustered
from study import multi_turn_tables, stored
from study.cells import lead, machines, success, table
from study.plans import PAPER, Study
from study.real_plans import (
    SEEN,
    SEEN_CHANGES,
    SEEN_DESIGNS,
    START,
    UNSEEN,
    UNSEEN_CHANGES,
    UNSEEN_DESIGNS,
)
from study.turn_designs import NO_DOCUMENT, NO_MACROS

_OWN, _WITHHELD = "wins", "withheld"
_NO_LIBRARY = "library withheld"
_TITLES = {
    START: "the warm start",
    "skillos-long": "`skillos`, in streams of eight",
    "memory-taught": "`memory`, taught its prompt",
    "skill1-wins": "`skill1`, keeping only wins",
}
_EDITS = ("inserted", "updated", "deleted")
_KEEPING = ("skillrl", "slim", "skill1", "skill1-wins", "d2skill", "retroagent", "ucob")
# For each method, what removes its memory, library or teacher: a replay, or another row.
_UNSEEN = {name: NO_DOCUMENT for name in UNSEEN.rows if name not in ("react", "zero-shot")}
_SEEN = dict.fromkeys(_KEEPING, _NO_LIBRARY) | dict.fromkeys(("skill0", "skill-sd"), "grpo")
_SEEN |= dict.fromkeys(("grpo", "rloo", "ppo"), START)
_ALFWORLD = {
    START: NO_DOCUMENT,
    "grpo": "",
    "gigpo": "grpo",
    "agentopsd": "grpo",
    PAPER: NO_DOCUMENT,
    "skillrise-opsd": PAPER,
    "explore-then-act": NO_DOCUMENT,
    "sage": NO_MACROS,
}


def _families(study: Study, by_family: bool) -> dict[str, dict[str, list]]:
    """Wins by row, condition, seed and unit of evidence."""

    def units(result: dict, condition: str) -> list:
        wins = [list(map(int, digits)) for digits in result[condition]]
        return clustered(wins, result["families"] if by_family else ())

    return {
        name: {each: [units(run, each) for run in seeds.values()] for each in (_OWN, _WITHHELD)}
        for name, seeds in stored.results(study).items()
    }


def _alfworld() -> dict[str, dict[str, list]]:
    return {name: multi_turn_tables.won_in_three(name) for name in _ALFWORLD}


def _title(name: str) -> str:
    return _TITLES.get(name, f"`{name}`")


def _rows(wins: dict[str, dict[str, list]], controls: dict[str, str], baseline: str) -> list:
    def over(own: list, other: list) -> str:
        """Paired by seed. A row that did not train has one model, which stands for every seed."""
        other = other * len(own) if len(other) == 1 else other
        return lead(own[: len(other)], other[: len(own)])

    rows = []
    for name, played in wins.items():
        own, control = played[_OWN], controls.get(name, "")
        if not control:
            cells = ["", ""]
        elif control.endswith(_WITHHELD):
            cells = [control, over(own, played[_WITHHELD])]
        else:
            cells = [_title(control), over(own, wins[control][_OWN])]
        ahead = over(own, wins[baseline][_OWN]) if name != baseline else ""
        rows.append([_title(name), str(len(own)), success(own), *cells, ahead])
    return rows


def _methods() -> str:
    rows = []
    for title, wins, controls, baseline in (
        ("Unseen families", _families(UNSEEN, True), _UNSEEN, START),
        ("Seen families", _families(SEEN, False), _SEEN, "grpo"),
        ("ALFWorld", _alfworld(), _ALFWORLD, "grpo"),
    ):
        rows.append([f"**{title}**", "", "", "", "", f"**{_title(baseline)}**"])
        rows += _rows(wins, controls, baseline)
    heads = ["Method", "Seeds", "Won", "Control", "Lead over the control", "Lead over the baseline"]
    return table(heads, rows)


def _share(count: int, total: int) -> str:
    return f"{100 * count / total:.0f}%"


def _fired(run: dict) -> str:
    """What there is to count of a run, whatever its method."""
    found, own = [], Counter()
    for step in run["own"]:
        own.update({name: value or 0 for name, value in step.items()})
    if len(notes := [each for each in run["notes"] if each[1]]) > 1:
        third = math.ceil(len(notes) / 3)
        first, last = (
            _share(*map(sum, zip(*part, strict=True))) for part in (notes[:1], notes[-third:])
        )
        found.append(f"notes after a loss right: {first}, then {last}")
    if library := run["library"]:
        found.append(f"{library['written']} skills, {library['right']} of them right")
        found += [f"{library['retired']} retired"] * bool(library["retired"])
        held = _share(own["with_skills"], len(run["own"]))
        found.append(f"{held} of episodes had one")
    if "inserted" in own:
        found.append(", ".join(f"{own[n]:.0f} {n}" for n in _EDITS))
    if "with_macros" in own:
        found.append(
            f"{_share(own['calling_macros'], own['with_macros'])} of holders called a macro"
        )
    if run["measuring_episodes"]:
        found.append(f"{run['measuring_episodes']} episodes to measure skills")
    if run["tokens_rescored"]:
        found.append(f"{_share(run['tokens_rescored'], run['tokens'])} of tokens scored again")
    if run["uneven"][0]:
        found.append(f"turns credited unevenly in {_share(*run['uneven'])} of episodes")
    if run.get("finds", (0, 0))[1]:
        found.append("the right place ahead in {} of {} searches".format(*run["finds"]))
    if coverage := run["coverage"]:
        found.append(
            f"coverage: {coverage[0]:.0%} in the first step, {coverage[-1]:.0%} in the last"
        )
    return "; ".join(found)


def _mechanisms() -> str:
    runs = [(n, s[0]) for study in (UNSEEN, SEEN) for n, s in stored.results(study).items()]
    runs += multi_turn_tables.mechanisms(_ALFWORLD).items()
    rows = [
        [_title(name), *(f"{run[each]:,}" for each in ("tokens", "steps", "episodes")), _fired(run)]
        for name, run in runs
        if run["steps"]
    ]
    return table(["Method", "Tokens", "Steps", "Episodes", "What happened in training"], rows)


def _designs() -> str:
    rows = []
    for study, changes in ((UNSEEN_DESIGNS, UNSEEN_CHANGES), (SEEN_DESIGNS, SEEN_CHANGES)):
        wins = _families(study, by_family=study is UNSEEN_DESIGNS)
        for name, played in wins.items():
            method, _, kind = name.rpartition("-")
            if study is UNSEEN_DESIGNS:
                control, other = NO_DOCUMENT, played[_WITHHELD]
            elif name.startswith("grpo"):
                continue
            else:
                control, other = "`grpo`", wins["grpo-faster" if kind == "faster" else "grpo"][_OWN]
            rows.append((method, changes[name][0], played[_OWN], control, other))
    rows += multi_turn_tables.designs()
    cells = [
        [_title(method), change, success(own), control, lead(own, other)]
        for method, change, own, control, other in rows
    ]
    return table(["Method", "Design", "Won", "Control", "Lead"], cells)


def _edits() -> str:
    rows = [
        [UNSEEN_CHANGES[name][0]]
        + [", ".join(f"{run['own'][step][each]:.0f}" for each in _EDITS) for step in (0, -1)]
        for name, seeds in stored.results(UNSEEN_DESIGNS).items()
        for run in seeds.values()
        if "inserted" in run["own"][0]
    ]
    return table(["Design of `skillos`", "First step", "Last step"], rows)


TABLES = {
    "real methods": _methods,
    "real mechanisms": _mechanisms,
    "real designs": _designs,
    "real edits": _edits,
    "real machines": lambda: machines(UNSEEN, SEEN),
}
