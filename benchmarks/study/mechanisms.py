"""What a finished run cost, and whether its method's mechanism did anything."""

import statistics
from collections import Counter
from itertools import takewhile

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.runtime.metrics import tokens_spent
from skillrise.skills.library.database import LIBRARY_FILE


def mechanisms(run: RunFolder) -> dict:
    steps = [row for row in run.metrics() if row["kind"] == "train"]
    records = [read_trials(run.trials_file(row["step"])) for row in steps]
    found = {"steps": len(steps), "tokens": tokens_spent(steps)}
    for name in ("episodes", "measuring_episodes", "tokens_rescored"):
        found[name] = sum(row[name] for row in steps)
    return found | {
        "seconds": round(sum(row["play_seconds"] + row["update_seconds"] for row in steps)),
        "curve": [round(row["success"] or 0, 3) for row in steps],
        "coverage": [row["coverage"] for row in steps if row["coverage"] is not None],
        "own": [row.get("method", {}) for row in steps],
        "notes": list(map(_right_notes, records)),
        "uneven": _uneven([each for step in records for each in step]),
        "library": _library(run, len(steps), records),
    }


def _right_notes(records: list) -> tuple[int, int]:
    """Of the notes after a loss whose answer was told: how many end with it, and how many are."""
    own = (each for r in records for each in list(r.trial.steps())[r.shared_rewrites :])
    steps = [(e, c) for e, c in own if c and e.expected and not e.won]
    return sum(c.call.text.strip().endswith(f"=> {e.expected}") for e, c in steps), len(steps)


def _uneven(records: list) -> tuple[int, int]:
    """How many episodes have turns with different advantages, and how many there are."""
    spreads = []
    for record in records:
        credit = dict(zip(map(id, record.trial.calls()), record.advantages, strict=True))
        for episode in record.trial.episodes:
            turns = (turn for turn in episode.turns if turn.action is not None)
            spreads.append(len({round(credit[id(turn.call)] or 0, 6) for turn in turns}) > 1)
    return sum(spreads), len(spreads)


def credited_finds(run: RunFolder) -> tuple[int, int]:
    """Of ALFWorld's wins that searched several places and credited them unevenly: in how many the
    place that held the object earned more than the mean of the others, and how many there are."""
    ahead = []
    steps = (row["step"] for row in run.metrics() if row["kind"] == "train")
    for record in (each for step in steps for each in read_trials(run.trials_file(step))):
        credit = dict(zip(map(id, record.trial.calls()), record.advantages, strict=True))
        for episode in (each for each in record.trial.episodes if each.won):
            search = takewhile(lambda t: not (t.action or "").startswith("take "), episode.turns)
            visits = [credit[id(t.call)] or 0 for t in search if (t.action or "").startswith("go ")]
            if len({round(each, 6) for each in visits}) > 1:
                ahead.append(visits[-1] > statistics.fmean(visits[:-1]))
    return sum(ahead), len(ahead)


def _library(run: RunFolder, step: int, records: list) -> dict:
    if not (file := run.checkpoint(step) / LIBRARY_FILE).exists():
        return {}
    answers = {e.task.id: e.expected for own in records for r in own for e in r.trial.episodes}
    with skillrise.open_library(file) as library:
        entries = library.entries(retired=True)
    counts = Counter(written=len(entries))
    for each in entries:
        origin = each.version.origin
        counts.update(retired=int(each.retired), after_first_step=int(origin.step > 1))
        counts.update(right=int(each.body.strip().endswith(f"=> {answers[origin.task]}")))
    return dict(counts)
