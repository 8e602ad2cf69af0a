"""How many tokens a rule needs until its curator's notes are worth nearly as much as correct ones.

The first attempts and the solver are those of the warm start, so only the notes differ between
checkpoints. That takes the solver's luck out of the curve, and each note is judged only once.
"""

import json
import shutil
import statistics
from contextlib import suppress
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
from study.real_runs import warm_start
from study.runs import Reached, folder_of

SHARE = 0.75
"""The target is this share of the way from the warm start's notes to correct ones."""
_PROBES = {"eval.tasks": 5, "eval.sequences": 108}
_FIRST, _GROWTH = 1500, 1.4  # the notes are judged after these tokens, and then at this ratio


class _Judge:
    """The warm start's solver, which plays the rest of each sequence with a note on its start."""

    def __init__(self, evaluator, runtime, file: Path) -> None:
        self._evaluator, self._runtime, self._file = evaluator, runtime, file
        self._temperature = evaluator.setup.config.eval.temperature
        self._agent = runtime.agent(self._temperature)
        openers = enumerate(tasks[0] for tasks in evaluator.sequences)
        self.attempts = _run(runtime, (self._agent.solve(t, "", (n,)) for n, t in openers))

    def notes(self, runtime) -> list[str]:
        curate = runtime.agent(self._temperature).curate
        written = _run(runtime, (curate(e, (n,)) for n, e in enumerate(self.attempts)))
        return [each.document for each in written]

    def notes_at(self, run: RunFolder, step: int) -> list[str]:
        with trained_runtime(run, self._evaluator.setup, step) as runtime:
            return self.notes(runtime)

    def worth(self, notes: list[str]) -> float:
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


class _Probing(Progress):
    def __init__(self, run: RunFolder, judge: _Judge, start: float, target: float) -> None:
        self._run, self._judge, self._target = run, judge, target
        self.curve = [{"step": 0, "tokens": 0, "won": start}]

    def advance(self, status: str = "") -> None:
        rows = self._run.metrics() if self._run.metrics_file.exists() else []
        marks = (_FIRST * _GROWTH**n for n in count())
        if tokens_spent(rows) >= next(m for m in marks if m > self.curve[-1]["tokens"]):
            self.probe()

    def probe(self) -> None:
        step, tokens = self._run.find_step("last"), tokens_spent(self._run.metrics())
        if step > self.curve[-1]["step"]:
            won = self._judge.worth(self._judge.notes_at(self._run, step))
            self.curve.append({"step": step, "tokens": tokens, "won": won})
            if won >= self._target:
                raise Reached


def to_target(study: Study, name: str, seed: int, out: Path, data: Path, split: str) -> dict:
    """A run is not resumed, since the checkpoints that it has passed are gone."""
    start, run = warm_start("form", data, out), folder_of(study, name, seed, out)
    shutil.rmtree(run.path, ignore_errors=True)
    settings = study.overrides(name, seed) | {"model.start_from": start, "env.data": data}
    with (
        open_evaluator(RunFolder(start), _PROBES, "cross", split, Progress()) as evaluator,
        evaluator.runtime(0) as runtime,
    ):
        judge = _Judge(evaluator, runtime, out / f"worth-{split}.json")
        low, high = map(judge.worth, (judge.notes(runtime), list(map(pair_text, judge.attempts))))
        probing = _Probing(run, judge, low, target := low + SHARE * (high - low))
        with suppress(Reached):
            skillrise.train(study.config, run.path, settings, progress=probing)
            probing.probe()
    return {
        "curve": probing.curve,
        "target": target,
        "correct": high,
        "dtype": run.manifest().dtype,
    }


def tokens_to_target(result: dict) -> float | None:
    """Read off the line between the two judged checkpoints on either side of the target."""
    for before, after in pairwise(result["curve"]):
        if after["won"] >= result["target"]:
            share = (result["target"] - before["won"]) / (after["won"] - before["won"])
            return before["tokens"] + share * (after["tokens"] - before["tokens"])
    return None
