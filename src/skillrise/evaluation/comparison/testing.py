"""Evaluates the runs of a comparison, and their base models, on the test that they share."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from skillrise.common.http.notices import notices_to
from skillrise.common.plugins.importing import one_job
from skillrise.common.progress import Progress
from skillrise.common.seeds import seed_for
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.evaluation.api import BASE, play_checkpoint, trials_file_name
from skillrise.evaluation.comparison.folder import CompareFolder
from skillrise.evaluation.comparison.labels import short_path
from skillrise.evaluation.comparison.results import Base, Finished
from skillrise.evaluation.comparison.row import ComparedMethod, SharedTest
from skillrise.evaluation.controls import ROW_NAMES
from skillrise.evaluation.evaluator import Evaluator, open_evaluator
from skillrise.evaluation.results import EVALUATION_FORMAT, Evaluation, headlines, outcome_table
from skillrise.runtime.code_digests import object_digests
from skillrise.runtime.config import CompareConfig, RunConfig
from skillrise.runtime.metrics import crash_notice, tokens_spent
from skillrise.types import Trial


@dataclass(frozen=True)
class RowTester:
    """Each result is stored under a digest of what it depends on, and is made once."""

    folder: CompareFolder
    settings: CompareConfig
    test: SharedTest
    progress: Progress

    def is_finished(self, entry: ComparedMethod, seed: int) -> bool:
        return bool(self.folder.finished(self._run(entry, seed), self._identity(entry, seed)))

    def finished(self, entry: ComparedMethod, seed: int) -> Finished | None:
        found = self.folder.finished(run := self._run(entry, seed), self._identity(entry, seed))
        return self._completed(run, found) if found and not found.positions else found

    def evaluate(self, entry: ComparedMethod, seed: int) -> None:
        with self._evaluator(entry, seed) as evaluator:
            run = evaluator.run
            step = run.find_step(self.settings.checkpoint)
            result, trials = play_checkpoint(evaluator, step, baselines=False, controls=True)
            (row,) = [row for row in result.rows if row.evaluated]
            steps = [each for each in run.metrics() if each["kind"] == "train"]
            finished = Finished(
                identity=self._identity(entry, seed),
                step=step,
                wins=row.by_sequence,
                episodes=sum(each["episodes"] + each["measuring_episodes"] for each in steps),
                tokens=tokens_spent(steps),
                seconds=sum(each["play_seconds"] + each["update_seconds"] for each in steps),
                parts=row.parts,
                turns=row.turns,
                clusters=row.clusters,
            )
            self.folder.keep(run, _with_details(finished, result, trials))

    def base(self, runs: Sequence[tuple[ComparedMethod, int]]) -> Base | None:
        """The model that these finished runs began with. The first plays it, if none has yet."""
        if not runs:
            return None
        (entry, seed), config = runs[0], runs[0][0].test_config()
        identity = _digest([config.model.origin, *self._asked(config), self.test.identity])
        holders = [*(self._run(*each) for each in runs), *self.folder.begun()]
        if stored := self.folder.base(holders, identity):
            return stored
        with self._evaluator(entry, seed) as evaluator:
            with evaluator.runtime(None) as runtime:
                played = evaluator.play(runtime, BASE), evaluator.mode, evaluator.length
            if notice := crash_notice(played[0]):
                self.progress.note(f"{BASE}: {notice}")
            base = Base(entry.name, headlines(*played), outcome_table(*played))
            if any(base.wins):  # else it is tried again, once the cause has been mended
                self.folder.keep_base(evaluator.run, identity, base)
        return base

    def _run(self, entry: ComparedMethod, seed: int) -> RunFolder:
        return entry.run(self.folder.path, seed)

    @contextmanager
    def _evaluator(self, entry: ComparedMethod, seed: int) -> Iterator[Evaluator]:
        run, mode, split = self._run(entry, seed), self.settings.mode, self.settings.split
        with run.claim(), one_job(), notices_to(self.progress.note):
            env = entry.test_config().env if entry.env_keys else None
            with open_evaluator(run, None, mode, split, self.progress, env=env) as evaluator:
                yield evaluator

    def _identity(self, entry: ComparedMethod, seed: int) -> str:
        """A digest of the settings that a resume may change, but that make a result stale."""
        config = entry.config(seed)
        asked = [config.train.steps, *self._asked(config), self.settings.checkpoint]
        asked += [self.test.unit] * (self.test.unit == "families")  # these form other sequences
        asked += [config.train.max_tokens] * bool(config.train.max_tokens)
        asked += object_digests(config).values()  # an untrained row's code may be edited
        asked += [self.test.identity] * bool(entry.env_keys)  # its own run does not fix the test
        return _digest(asked)

    def _asked(self, config: RunConfig) -> list[object]:
        return [config.eval.stored(), config.eval_tasks, self.settings.mode, self.settings.split]

    def _completed(self, run: RunFolder, finished: Finished) -> Finished:
        """A result that holds only the headline gets the rest from the evaluation behind it."""
        name = f"step-{finished.step:06d}-{self.settings.split}-{self.settings.mode}-*/result.json"
        files = sorted(run.evaluation_file("").glob(name), key=lambda file: file.stat().st_mtime)
        for file in files:
            result = run.read(file, Evaluation, EVALUATION_FORMAT)
            (row,) = [row for row in result.rows if row.evaluated]
            played = file.with_name(trials_file_name(row.name))
            if row.by_sequence == finished.wins and played.exists():
                return _with_details(finished, result, [r.trial for r in read_trials(played)])
        return finished


def by_model(entries: Sequence[ComparedMethod]) -> dict[str, list[ComparedMethod]]:
    """The rows that begin with the same model, under the label of that model's own row."""
    groups: dict[str, list[ComparedMethod]] = {}
    for entry in entries:
        groups.setdefault(entry.config(0).model.origin, []).append(entry)
    if len(groups) == 1:
        return {"Base model": list(entries)}
    names = [_model_label(origin, first) for origin, (first, *_) in groups.items()]
    return {
        f"Base model, {name if names.count(name) == 1 else alike[0].label}": alike
        for name, alike in zip(names, groups.values(), strict=True)
    }


def _model_label(origin: str, entry: ComparedMethod) -> str:
    labels = (each.label for each in entry.grid if each.key in ("model.name", "model.start_from"))
    return next(labels, short_path(origin))


def _with_details(finished: Finished, result: Evaluation, trials: Sequence[Trial]) -> Finished:
    controls = {row.name: row.by_sequence for row in result.rows if row.name in ROW_NAMES.values()}
    positions = outcome_table(trials, result.mode, result.length)
    return replace(finished, positions=positions, controls=controls)


def _digest(asked: Sequence[object]) -> str:
    return f"{seed_for(json.dumps(asked)):012x}"
