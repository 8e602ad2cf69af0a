"""`evaluate`: a run's checkpoints on a fixed held-out set, with paired controls."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skillrise.common.http.notices import notices_to
from skillrise.common.progress import Progress
from skillrise.common.seeds import seed_for
from skillrise.common.storage.atomic import write_file
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.job_folder import TASKS_FILE
from skillrise.common.storage.records import TrialRecord, write_trials
from skillrise.errors import SkillriseError
from skillrise.evaluation.evaluator import Evaluator, open_evaluator
from skillrise.evaluation.results import Evaluation, Mode, reliability_of, summarise
from skillrise.runtime.held_out import HeldOut
from skillrise.runtime.metrics import crash_notice, first_error
from skillrise.runtime.objects import given_rows
from skillrise.types import Trial

BASE, WARM_START, TRAINED = "base model", "after warm start", "after RL"


def evaluate(
    run: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    mode: Mode = "cross",
    checkpoint: str | int = "best",
    split: HeldOut = "test",
    baselines: bool = True,
    controls: bool = True,
    progress: Progress | None = None,
) -> Evaluation:
    """Evaluate a checkpoint on held-out tasks. The result is also stored in the run's folder.

    - `run` is the folder that `train` wrote.
    - `overrides` maps dotted keys to values, as in {"eval.sequences": 32}. If another process
      trained the run with a function or class that cannot be imported, pass it again here.
    - `mode` is "cross" for sequences of different tasks, or "repeat" for several attempts at each.
    - `checkpoint` is "best" (by validation), "last", or a step's number.
    - `split` is "test" or "validation".
    - `baselines` also evaluates the base model, and the model after the warm start.
    - `controls` also plays the checkpoint without its own documents, as `eval.controls` says.
    - `progress` is a `Progress` that receives stages and notices.
    """
    folder, progress = RunFolder.at(run), progress or Progress()
    folder.manifest()
    step = folder.find_step(checkpoint)
    with (
        notices_to(progress.note),
        open_evaluator(folder, overrides, mode, split, progress, controls) as evaluator,
    ):
        return play_checkpoint(evaluator, step, baselines, controls)[0]


def play_checkpoint(
    evaluator: Evaluator, step: int, baselines: bool, controls: bool
) -> tuple[Evaluation, list[Trial]]:
    """Evaluates and stores one checkpoint. Returns the result, and the checkpoint's own trials."""
    stages: dict[str, int | None] = {BASE: None}
    if evaluator.setup.config.warm_start.steps:
        stages[WARM_START] = 0
    if step:
        stages[TRAINED] = step
    *earlier, name = stages
    # The checkpoint goes first: a live run may prune it while the baselines play.
    with evaluator.runtime(stages[name]) as runtime:
        plays = evaluator.play_often(runtime, name, evaluator.setup.config.eval.trials)
        trials = [first for first, *_ in plays]
        if all(trial.crashed for trial in trials):
            raise SkillriseError(f"every trial crashed: {first_error(trials)}")
        played: dict[str, Sequence[Trial | None]] = {name: trials}
        played |= evaluator.controls(runtime, trials) if controls else {}
    for baseline in reversed(earlier) if baselines else ():
        with evaluator.runtime(stages[baseline]) as runtime:
            played = {baseline: evaluator.play(runtime, baseline), **played}
    for row, row_trials in played.items():
        if notice := crash_notice(list(filter(None, row_trials))):
            evaluator.progress.note(f"{row}: {notice}")
    documents = (c.document for t in trials for _, c in reversed(list(t.steps())) if c)
    mode = evaluator.mode
    result = Evaluation(
        run=str(evaluator.run.path),
        step=step,
        mode=mode,
        split=evaluator.split,
        length=evaluator.length,
        sequences=len(trials),
        rows=tuple(
            summarise(row, each, trials, mode, evaluator.length, evaluator.clusters)
            for row, each in played.items()
        ),
        chance=evaluator.setup.env.chance if mode == "cross" else None,
        ceiling=evaluator.setup.env.ceiling if mode == "cross" else None,
        document=next(filter(None, documents), ""),
        reliability=reliability_of(plays, mode, evaluator.length, evaluator.clusters)
        if plays[0][1:]
        else (),
        held_out=evaluator.unseen.unit,
        families=evaluator.families,
    )
    _store(evaluator, result, played)
    return result, trials


def trials_file_name(row: str) -> str:
    return f"{re.sub(r'[^a-z]+', '-', row.lower())}.jsonl.gz"


def _store(
    evaluator: Evaluator, result: Evaluation, played: Mapping[str, Sequence[Trial | None]]
) -> None:
    """Other settings get another folder, so that one evaluation never replaces another."""
    config = evaluator.setup.config.stored()
    asked = [config, list(played), evaluator.setup.tasks_digest, *evaluator.setup.own_code.values()]
    settings = f"{seed_for(json.dumps(asked)):012x}"[:6]
    folder = evaluator.run.evaluation_file(
        f"step-{result.step:06d}-{result.split}-{result.mode}-{settings}"
    )
    try:
        for row, trials in played.items():
            records = (TrialRecord(group, 0, trial) for group, trial in enumerate(trials) if trial)
            write_trials(folder / trials_file_name(row), records)
        if rows := given_rows(evaluator.setup.config):
            write_file(folder / TASKS_FILE, rows)
        summary = json.dumps(asdict(result) | {"config": config}, indent=2)
        write_file(folder / "result.json", summary.encode())
    except OSError as error:
        evaluator.progress.note(f"The result could not be stored in {folder}: {error.strerror}.")
