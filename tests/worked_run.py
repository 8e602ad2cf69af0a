"""A run whose last step is made by hand, so that every number in it can be checked by hand.

Group 0 is of the family "cups". With a reward of 10 and gamma 0.6:

             wins      the solver's returns   the rewrites' returns
    trial 0  0, 1, 1   0, 10, 10              0.6 * 10 + 0.36 * 10 = 9.6, and 6
    trial 1  1, 0, 0   10, 0, 0               0 and 0

Group 1 is of the family "keys". Its trial 0 has a call of the role "planner", a turn whose tokens
have advantages of their own, and a malformed turn. Its trial 1 crashed.
"""

import shutil
from dataclasses import replace

from helpers import MARKUP

from skillrise import Sample, SkillRise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import credited_records, write_trials
from skillrise.models.tiny import tiny_tokenizer
from skillrise.types import Call, Curation, Ending, Episode, Task, Trial, Turn

HOSTILE = f"{MARKUP}\x1b[2J"
FILTERS = [
    ({"family": "keys"}, [(1, 0), (1, 1)]),
    ({"outcome": "won"}, [(0, 0), (0, 1)]),
    ({"outcome": "lost"}, [(0, 0), (0, 1), (1, 0)]),
    ({"outcome": "out-of-turns"}, [(1, 0)]),
    ({"outcome": "crashed"}, [(1, 1)]),
    ({"outcome": "malformed"}, [(1, 0)]),
    ({"text": "CUP 2"}, [(0, 0), (0, 1)]),
    ({"text": "cup 2", "outcome": "won"}, [(0, 0)]),  # both must hold for the same episode
    ({"text": "note 1 of b"}, [(0, 1)]),
    ({"text": "the lock (broke"}, [(1, 1)]),
    ({"text": "left first"}, [(1, 0)]),
    ({"text": "Rules"}, []),  # only prompts have it
]


def worked_run(smoke_run, path):
    ignored = shutil.ignore_patterns("evaluations", "export")
    run, tokenizer = RunFolder(shutil.copytree(smoke_run, path, ignore=ignored)), tiny_tokenizer()

    def call(role, text, about=""):
        ids = tuple(tokenizer.encode(text))  # a token is a byte
        drawn = {"ids": ids, "logprobs": (-0.5,) * len(ids), "allowed": (None,) * len(ids)}
        return Call(role, f"Rules for {role}.\n{about}", text, **drawn)

    def cups(name, *wins):
        notes = ["", f"note 1 of {name}", f"note 2 of {name}"]
        episodes = []
        for k, won in enumerate(wins):
            goal, ending = f"Find cup {k + 1}.", Ending.WON if won else Ending.LOST
            turns = (Turn(call("solve", "look", goal), "look", "Seen."),)
            task = Task(f"c{k}", "cups")
            episodes.append(Episode(task, notes[k], goal, "", turns, ending, float(won)))
        return Trial(tuple(episodes), tuple(Curation(call("curate", n), n) for n in notes[1:]))

    group = [cups("a", 0, 1, 1), cups("b", 1, 0, 0)]
    first = credited_records(0, group, SkillRise(SkillRise.Config()).credit(group))

    hint, judge = call("planner", "Left first."), call("judge", "Fine.")
    go = replace(
        call("solve", "go n"), logprobs=(-0.1, 0.0, -3.0, -1.0), allowed=(None, (9,), None, None)
    )
    turns = (Turn(go, "go n", "A wall."), Turn(call("solve", HOSTILE, HOSTILE), None, HOSTILE))
    lost = Episode(
        Task("k", "keys"), "", "Open it.", "", turns, Ending.OUT_OF_TURNS, asides=(hint,)
    )
    crashed = Episode.never_begun(lost.task, ValueError("the lock (broke)"))
    samples = [
        Sample.uniform(hint, 0.25, return_=1.5),
        Sample(go, (2.0, 7.0, -1.0, 0.5)),
        Sample(go, (3.0, 9.0, 4.0, 5.0), "value", (0.0,) * 4),
        Sample.uniform(judge, -0.75, return_=2.5),
    ]
    second = credited_records(1, [Trial((lost,)), Trial((crashed,))], samples)
    write_trials(run.trials_file(4), [*first, *second])
    return run
