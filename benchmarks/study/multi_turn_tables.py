"""The tables of what benchmarks/multi_turn.py stored."""

import json
import re
import statistics
from collections.abc import Iterable

from replay.apart import RESULTS

from skillrise.common.stats import paired_gain, rate
from skillrise.evaluation.tables import estimate_text
from study.cells import table
from study.turn_designs import DESIGNS, REPLAYS, START

_WITHHELD, _SWAPPED = "document-withheld", "document-swapped"
_START = "alfworld-start-repeat"
_MODELS = {
    "start": "The warm start",
    "skillrise": "`skillrise`",
    "skillrise-retry": "`skillrise`, retrying",
    "grpo": "`grpo`",
}
_NOTES = {"`THING is in …`": r"\w+ is in ", "`no THING in …`": r"no \w+ in "}
_TYPES = {
    "pick_and_place_simple": "Pick",
    "look_at_obj_in_light": "Look",
    "pick_clean_then_place_in_recep": "Clean",
    "pick_heat_then_place_in_recep": "Heat",
    "pick_cool_then_place_in_recep": "Cool",
    "pick_two_obj_and_place": "Pick two",
}


def _stored(name: str) -> dict:
    return json.loads((RESULTS / "multi-turn" / f"{name}.json").read_text())


def _sequences(name: str, control: str = "") -> list[list[dict]]:
    rows = _stored(name)["rows"]
    return rows[control or next(row for row in rows if row not in (_WITHHELD, _SWAPPED))]


def _won(sequences: list[list[dict]], start: int, stop: int) -> list[list[float]]:
    """For each sequence, whether any of these attempts was won."""
    return [[float(any(each["score"] == 1 for each in own[start:stop]))] for own in sequences]


def _rate(values: list[list[float]]) -> str:
    return estimate_text(rate(values)).strip()


def _lead(first: list[list[float]], second: list[list[float]]) -> str:
    return estimate_text(paired_gain(first, second), signed=True).strip()


def won_in_three(row: str) -> dict[str, list]:
    """A row of the ALFWorld comparison, and its control if it has one, as a single seed."""
    name = f"alfworld-{row}-repeat"
    played = {"wins": ""} | ({"withheld": _WITHHELD} if _WITHHELD in _stored(name)["rows"] else {})
    return {each: [_won(_sequences(name, control), 0, 3)] for each, control in played.items()}


def mechanisms(rows: Iterable[str]) -> dict[str, dict]:
    found = {row: _stored(f"alfworld-{row}-repeat").get("mechanisms") for row in rows}
    return {row: own for row, own in found.items() if own}


def designs() -> list[tuple]:
    """For each: its method, its change, its wins, its control's name, and its control's wins."""
    rows = []
    for name, design in DESIGNS.items():
        own = _sequences(f"design-{name}")
        if design.control in REPLAYS:
            control, other = design.control, _sequences(f"design-{name}", _WITHHELD)
        elif design.control == START:
            control, other = "the warm start", _sequences("alfworld-development", _WITHHELD)
        else:
            control, other = f"`{design.control}`", _sequences(f"design-{design.control}")
        if [each[0]["task"] for each in own] != [each[0]["task"] for each in other]:
            raise SystemExit(f"design-{name} and its control played different games.")
        attempts = design.evaluation.get("eval.attempts")
        first, second = ([_won(s, 0, attempts) if attempts else _later(s)] for s in (own, other))
        rows.append((design.method, design.change, first, control, second))
    return rows


def _alfworld() -> str:
    rows = []
    for split in ("seen", "unseen"):
        for player, suffix in (("The model", ""), ("Its teacher", "-teacher")):
            games = _sequences(f"alfworld-{split}{suffix}")
            by_type = ([own for own in games if own[0]["family"] == kind] for kind in _TYPES)
            shares = [f"{100 * rate(_won(own, 0, 1)).value:.0f}" for own in by_type]
            turns = statistics.fmean(own[0]["turns"] for own in games if own[0]["score"])
            named = [player, f"`valid_{split}`", str(len(games))]
            rows.append([*named, _rate(_won(games, 0, 1)), *shares, f"{turns:.1f}"])
    return table(["Player", "Split", "Games", "Won", *_TYPES.values(), "Turns a win"], rows)


def _passes(name: str) -> str:
    own, withheld = _sequences(name), _sequences(name, _WITHHELD)
    rows = [
        [title, *(_rate(_won(sequences, 0, k)) for k in (1, 2, 3))]
        for title, sequences in (("Its own document", own), ("No document", withheld))
    ]
    leads = [_lead(_won(own, 0, k), _won(withheld, 0, k)) for k in (2, 3)]
    return table(["With", "Pass@1", "Pass@2", "Pass@3"], [*rows, ["The lead", "", *leads]])


def _compared() -> str:
    def row(title: str, name: str, control: str = "", start: str = "") -> list[str]:
        stored, own = _stored(name), _sequences(name, control)
        cost = [f"{stored[each]:,}" for each in ("tokens", "episodes")]
        before = _won(_sequences(_START, start), 0, 3)
        lead = _lead(_won(own, 0, 3), before) if name != _START else ""
        return [title, *cost, *(_rate(_won(own, 0, k)) for k in (1, 2, 3)), lead]

    rows = [row(_MODELS[m], f"alfworld-{m}-repeat") for m in _MODELS if m != "grpo"]
    rows.append(row("The warm start, no document", _START, _WITHHELD))
    rows.append(row(_MODELS["grpo"], "alfworld-grpo-repeat", start=_WITHHELD))
    heads = ["Model", "Tokens of RL", "Episodes", "Pass@1", "Pass@2", "Pass@3"]
    return table([*heads, "What RL adds at Pass@3"], rows)


def _controls() -> str:
    names = {title: f"alfworld-{model}-repeat" for model, title in _MODELS.items()}
    del names["`grpo`"]
    names |= {"The warm start, at temperature 1": "alfworld-start-hot"}
    names |= {"The warm start, with 30 turns": "alfworld-seen"}
    names |= {"The warm start, on `valid_unseen`": "alfworld-development"}
    rows = []
    for title, name in names.items():
        rows.append([title, _rate(own := _won(_sequences(name), 0, 3))])
        for control in (_WITHHELD, _SWAPPED):
            other = control in _stored(name)["rows"] and _won(_sequences(name, control), 0, 3)
            rows[-1] += [_rate(other), _lead(own, other)] if other else ["", ""]
    heads = ["Its own document", "No document", "The lead", "Another game's", "The lead"]
    return table(["Pass@3", *heads], rows)


def _positions() -> str:
    rows = []
    for model, title in _MODELS.items():
        own = _sequences(name := f"alfworld-{model}-cross")
        rows.append([title, *(_rate(_won(own, k, k + 1)) for k in range(3))])
        for control in (_WITHHELD, _SWAPPED):
            played = control in _stored(name)["rows"]
            rows[-1].append(_lead(_later(own), _later(_sequences(name, control))) if played else "")
    leads = ["Later games, over no document", "Over another sequence's"]
    return table(["Model", "Game 1", "Game 2", "Game 3", *leads], rows)


def _later(sequences: list[list[dict]]) -> list[list[float]]:
    return [[each["score"] for each in own[1:]] for own in sequences]


def _notes() -> str:
    """The second attempts of the warm start, each beside the same attempt with no document."""
    both = zip(_sequences(_START), _sequences(_START, _WITHHELD), strict=True)
    pairs, rows = [(own[1], bare[1]) for own, bare in both if own[1:]], []
    for title, form in _NOTES.items():
        kept = [(own, bare) for own, bare in pairs if re.match(form, own["document"])]
        followed = sum(f": {own['first_action']}." in own["document"] for own, _ in kept)
        wins = (sum(each["score"] == 1 for each in side) for side in zip(*kept, strict=True))
        rows.append([title, *map(str, (len(kept), followed, *wins))])
    heads = ["Second attempts", "Began as it says", "Won with it", "Won without it"]
    return table(["The note", *heads], rows)


def _house() -> str:
    rows = {
        "After the warm start": _sequences("house-warm-start"),
        "After RL": _sequences("house"),
        "After RL, no document": _sequences("house", _WITHHELD),
    }
    cells = [[name, *(_rate(_won(own, k, k + 1)) for k in range(6))] for name, own in rows.items()]
    return table(["Model", *(f"Task {k}" for k in range(1, 7))], cells)


def _webshop() -> str:
    ours = {own[0]["task"]: own[0]["score"] for own in _sequences("webshop")}
    names = {
        "The model": "webshop",
        "Buying the first result": "webshop-first-result",
        "The teacher": "webshop-teacher",
    }
    rows = []
    for title, name in names.items():
        scores = {own[0]["task"]: own[0]["score"] for own in _sequences(name)}
        own = [[scores[task]] for task in ours]
        lead = _lead([[score] for score in ours.values()], own) if name != "webshop" else ""
        rows.append([title, _rate(own), _rate([[float(s == 1)] for (s,) in own]), lead])
    return table(["Player", "Score, of 100", "Won", "The model's lead in score"], rows)


TABLES = {
    "alfworld": _alfworld,
    "alfworld compared": _compared,
    "alfworld controls": _controls,
    "alfworld positions": _positions,
    "alfworld notes": _notes,
    "house failures": _house,
    "house attempts": lambda: _passes("house-repeat"),
    "webshop": _webshop,
}
