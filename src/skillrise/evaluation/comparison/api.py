"""`compare`: several methods and seeds, on the same tasks and the same budget."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from skillrise.common.extras import require_extra
from skillrise.common.plugins.importing import one_job
from skillrise.common.progress import Progress
from skillrise.common.seeds import seed_for
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.job_folder import InUse
from skillrise.errors import Diverged, InputError, SkillriseError, counted
from skillrise.evaluation.api import evaluate
from skillrise.evaluation.comparison.entries import ComparedMethod, check_entries, read_entries
from skillrise.evaluation.comparison.folder import CompareFolder
from skillrise.evaluation.comparison.results import Comparison, Finished, compared
from skillrise.runtime.code_digests import object_digests
from skillrise.runtime.config import CompareConfig, RunConfig
from skillrise.runtime.config_loader import ConfigLoader, ConfigSource
from skillrise.runtime.metrics import has_spent, tokens_spent
from skillrise.runtime.spending import sharing
from skillrise.training.api import run_training
from skillrise.types import Unit

_RETRY_HINT = "Fix that, and run the same command again."


def compare(
    config: ConfigSource,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    progress: Progress | None = None,
) -> Comparison:
    """Train and evaluate each method and seed in the config's [compare] section.

    `out` is the folder for all the runs and their table. Runs that are finished there, or that
    another process is working on, are skipped, so calling it again resumes. `config`, `overrides`
    and `progress` are as for `train`. A subclass of `Method` may be given as
    `compare.settings.NAME`.
    """
    loader = ConfigLoader.of(config).override(overrides)
    folder, progress = CompareFolder.at(out), progress or Progress()
    settings, entries = read_entries(loader, folder.begun())
    require_extra("train", "scipy")
    folder.refuse_foreign()
    unit = check_entries(entries, folder.path, settings)
    folder.begin([entry.name for entry in entries])

    def identity(entry: ComparedMethod, seed: int) -> str:
        return _identity(entry.config(seed), settings, unit)

    def finished(entry: ComparedMethod, seed: int) -> Finished | None:
        return folder.finished(entry.run(folder.path, seed), identity(entry, seed))

    # Seed by seed, so that an interrupted comparison has something of every method.
    laps = zip_longest(*([(entry, seed) for seed in entry.seeds] for entry in entries))
    runs = [run for lap in laps for run in lap if run]
    diverged = []
    for number, (entry, seed) in enumerate(runs, start=1):
        if not finished(entry, seed):
            progress.note(f"Run {number} of {len(runs)}: {entry.name}, seed {seed}.")
            try:
                with sharing(folder.spending_file):
                    _finish(entry, seed, identity(entry, seed), folder, settings, progress)
            except InUse:
                continue
            except Diverged as error:  # reported at the end, so that the other runs go on
                diverged.append(error)

    found = {e.name: {seed: run for seed in e.seeds if (run := finished(e, seed))} for e in entries}
    result = compared(found, _measure(entries[0].config(0), settings), settings.pairs == "all")
    missing = (f"{entry.name} seed {seed}" for entry, seed in runs if seed not in found[entry.name])
    folder.write(result := replace(result, unfinished=tuple(missing)))
    if diverged:
        raise SkillriseError(f"{diverged[0]} The other runs' table is in {folder.path}.")
    return result


def _finish(
    entry: ComparedMethod,
    seed: int,
    identity: str,
    folder: CompareFolder,
    settings: CompareConfig,
    progress: Progress,
) -> None:
    run = entry.run(folder.path, seed)
    try:
        with one_job():
            run_training(entry.config(seed), run, True, progress, _dtype_so_far(folder))
        _check_spent(entry.config(seed), run)
        with run.claim():
            result = evaluate(
                run.path,
                mode=settings.mode,
                checkpoint=settings.checkpoint,
                split=settings.split,
                baselines=False,
                progress=progress,
            )
            (row,) = [row for row in result.rows if row.evaluated]
            steps = [each for each in run.metrics() if each["kind"] == "train"]
            finished = Finished(
                identity=identity,
                step=result.step,
                wins=row.by_sequence,
                episodes=sum(each["episodes"] + each["measuring_episodes"] for each in steps),
                tokens=tokens_spent(steps),
                seconds=sum(each["play_seconds"] + each["update_seconds"] for each in steps),
                parts=row.parts,
                turns=row.turns,
                clusters=row.clusters,
            )
            folder.keep(run, finished)
    except SkillriseError as error:
        if isinstance(error.__cause__, Diverged):
            raise Diverged(
                f"{entry.name}, seed {seed}: {error.__cause__}. Lower its learning rate, delete "
                f"{run.path.parent}, and run the same command again."
            ) from error
        # Training's own hint names --resume, which compare does not have.
        hint = error.hint if isinstance(error, InputError) else _RETRY_HINT
        raise type(error)(f"{entry.name}, seed {seed}: {error.message}", hint) from error


def _check_spent(config: RunConfig, run: RunFolder) -> None:
    """A run that ended short of its tokens would be compared with runs that got more."""
    train = config.train
    if train.steps and train.max_tokens and not has_spent(train.max_tokens, run.metrics()):
        anew = f"delete {run.path.parent}, " * (config.learner.schedule != "constant")
        raise InputError(
            f"its {counted(train.steps, 'step')} ended before it had used train.max_tokens.",
            f"Raise train.steps, {anew}and run the same command again.",
        )


def _dtype_so_far(folder: CompareFolder) -> str | None:
    """The dtype that "auto" chose in earlier runs. Timing it again could choose another."""
    manifests = (run.manifest() for run in folder.begun())
    return next((each.dtype for each in manifests if each.config["model"]["dtype"] == "auto"), None)


def _identity(config: RunConfig, settings: CompareConfig, unit: Unit) -> str:
    """A digest of the settings that a resume may change, but that make a stored result stale."""
    asked = [config.train.steps, config.eval.stored(), config.eval_tasks]
    asked += [settings.mode, settings.split, settings.checkpoint]
    asked += [unit] * (unit == "families")  # held-out families form other sequences
    asked += [config.train.max_tokens] * bool(config.train.max_tokens)
    asked += object_digests(config).values()  # an untrained row's code may be edited
    return f"{seed_for(json.dumps(asked)):012x}"


def _measure(config: RunConfig, settings: CompareConfig) -> str:
    if settings.mode == "repeat":
        return f"{settings.split} tasks won within {config.eval.attempts} attempts"
    return f"{settings.split} tasks won{' after the first' * (config.eval_tasks > 1)}"
