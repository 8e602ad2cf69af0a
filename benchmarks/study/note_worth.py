"""How many tokens a rule needs until its curator's notes are worth nearly as much as correct ones.

The first attempts and the solver are those of the warm start, so only the notes differ between
checkpoints. That takes the solver's luck out of the curve, and each note is judged only once.
"""

import atexit
import json
import shutil
import statistics
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count, pairwise
from pathlib import Path

import skillrise
from skillrise.agents.prompts import pair_text
from skillrise.common.progress import Progress
from skillrise.common.storage.atomic import write_file
from skillrise.common.storage.folder import RunFolder
from skillrise.evaluation.evaluator import open_evaluator
from skillrise.runtime.metrics import tokens_spent
from skillrise.runtime.trained import trained_runtime
from study.plans import Study
from study.real_plans import UNSEEN
from study.real_runs import digits, warm_start
from study.runs import Reached, folder_of

SHARE = 0.75
"""The target is this share of the way from the warm start's notes to correct ones."""
_PROBES = {"eval.tasks": 9, "eval.sequences": 216}
_FIRST, _GROWTH = 4000, 1.5  # the notes are judged after these tokens, and then at this ratio


class _Judge:
    """The warm start's solver, which plays the rest of each sequence with a note on its start."""

    def __init__(self, evaluator, runtime, file: Path) -> None:
        self._evaluator, self._runtime, self._file = evaluator, runtime, file
        self._temperature = evaluator.setup.config.eval.temperature
        self._agent = runtime.agent(self._temperature)
        openers = enumerate(tasks[0] for tasks in evaluator.sequences)
        self.attempts = _run(runtime, (self._agent.solve(t, "", (n,)) for n, t in openers))
        self.correct = list(map(pair_text, self.attempts))
        self.first, self.best = self.point(self.notes(runtime)), self.point(self.correct)["won"]
        self.target = self.first["won"] + SHARE * (self.best - self.first["won"])

    def notes(self, runtime) -> list[str]:
        curate = runtime.agent(self._temperature).curate
        written = _run(runtime, (curate(e, (n,)) for n, e in enumerate(self.attempts)))
        return [each.document for each in written]

    def notes_at(self, run: RunFolder, step: int) -> list[str]:
        with trained_runtime(run, self._evaluator.setup, step) as runtime:
            return self.notes(runtime)

    def point(self, notes: list[str]) -> dict[str, float]:
        right = (a == b for a, b in zip(notes, self.correct, strict=True))
        return {"won": self._worth(notes), "right": statistics.fmean(right)}

    def _worth(self, notes: list[str]) -> float:
        known = json.loads(self._file.read_text()) if self._file.exists() else {}
        new = [(n, note) for n, note in enumerate(notes) if f"{n} {note}" not in known]
        wins = _run(self._runtime, (self._won(*each) for each in new))
        known |= {f"{n} {note}": won for (n, note), won in zip(new, wins, strict=True)}
        write_file(self._file, json.dumps(known).encode())
        return statistics.fmean(known[f"{n} {note}"] for n, note in enumerate(notes))

    async def _won(self, n: int, note: str) -> float:
        later = enumerate(self._evaluator.sequences[n][1:])
        played = await self._agent.together(self._agent.solve(t, note, (n, k)) for k, t in later)
        return statistics.fmean(each.won for each in played)


def _run(runtime, jobs) -> list:
    return runtime.run(jobs, lambda: None)


@cache
def _judge(start: Path, split: str, out: Path) -> _Judge:
    """One serves all the runs of a process."""
    atexit.register((held := ExitStack()).close)
    opened = open_evaluator(RunFolder(start), _PROBES, "cross", split, Progress())
    evaluator = held.enter_context(opened)
    return _Judge(evaluator, held.enter_context(evaluator.runtime(0)), out / f"worth-{split}.json")


class _Probing(Progress):
    def __init__(self, run: RunFolder, judge: _Judge) -> None:
        self._run, self._judge = run, judge
        self.curve = [{"step": 0, "tokens": 0} | judge.first]

    def advance(self, status: str = "") -> None:
        rows = self._run.metrics() if self._run.metrics_file.exists() else []
        marks = (_FIRST * _GROWTH**n for n in count())
        if tokens_spent(rows) >= next(m for m in marks if m > self.curve[-1]["tokens"]):
            self.probe()

    def probe(self) -> None:
        step, tokens = self._run.find_step("last"), tokens_spent(self._run.metrics())
        if step > self.curve[-1]["step"]:
            point = self._judge.point(self._judge.notes_at(self._run, step))
            self.curve.append({"step": step, "tokens": tokens} | point)
            if point["won"] >= self._judge.target:
                raise Reached


def to_target(study: Study, name: str, seed: int, out: Path, data: Path, split: str) -> dict:
    """A run is not resumed, since the checkpoints that it has passed are gone."""
    start, run = warm_start("form", data, out), folder_of(study, name, seed, out)
    shutil.rmtree(run.path, ignore_errors=True)
    settings = study.overrides(name, seed) | {"model.start_from": start, "env.data": data}
    probing = _Probing(run, judge := _judge(start, split, out))
    with suppress(Reached):
        skillrise.train(study.config, run.path, settings, progress=probing)
        probing.probe()
    return {
        "curve": probing.curve,
        "target": judge.target,
        "correct": judge.best,
        "dtype": run.manifest().dtype,
    }


def to_target_and_tested(
    study: Study, name: str, seed: int, out: Path, data: Path, split: str
) -> dict:
    """Also what the run wins with its own solver where it stopped, as in the table of methods."""
    result, run = to_target(study, name, seed, out, data, split), folder_of(study, name, seed, out)
    alone = {"checkpoint": "last", "split": split, "baselines": False, "controls": False}
    tested = skillrise.evaluate(run.path, {"eval.tasks": UNSEEN.settings["eval.tasks"]}, **alone)
    return result | {"wins": digits(tested.rows[0].by_sequence), "families": tested.families}


def tokens_to_target(result: dict) -> float | None:
    """Read off the line between the two judged checkpoints on either side of the target."""
    for before, after in pairwise(result["curve"]):
        if after["won"] >= result["target"]:
            share = (result["target"] - before["won"]) / (after["won"] - before["won"])
            return before["tokens"] + share * (after["tokens"] - before["tokens"])
    return None
