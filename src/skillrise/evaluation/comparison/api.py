"""`compare`: several methods and seeds, on the same tasks and the same budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from skillrise.common.extras import require_extra
from skillrise.common.plugins.importing import one_job
from skillrise.common.progress import Progress
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.job_folder import InUse
from skillrise.errors import Diverged, InputError, SkillriseError, counted
from skillrise.evaluation.comparison.entries import check_entries, read_entries
from skillrise.evaluation.comparison.folder import CompareFolder, Listing
from skillrise.evaluation.comparison.results import Base, Comparison, compared
from skillrise.evaluation.comparison.row import ComparedMethod
from skillrise.evaluation.comparison.standings import Standing
from skillrise.evaluation.comparison.testing import RowTester, by_model
from skillrise.runtime.config import CompareConfig, RunConfig
from skillrise.runtime.config_loader import ConfigLoader, ConfigSource
from skillrise.runtime.metrics import has_spent
from skillrise.runtime.spending import sharing
from skillrise.training.api import run_training

_RETRY_HINT = "Fix that, and run the same command again."


def compare(
    config: ConfigSource,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    progress: Progress | None = None,
) -> Comparison:
    """Train and evaluate each row and seed of the config's [compare] section, with its grid.

    `out` is the folder for all the runs and their table. Runs that are finished there, or that
    another process is working on, are skipped, so calling it again resumes. `config`, `overrides`
    and `progress` are as for `train`. A subclass of `Method` may be given as
    `compare.settings.NAME`.
    """
    loader = ConfigLoader.of(config).override(overrides)
    folder, progress = CompareFolder.at(out), progress or Progress()
    listing = folder.manifest() if folder.exists() else None
    settings, entries = read_entries(loader, folder.begun(), listing)
    require_extra("train", "scipy")
    folder.refuse_foreign()
    test = check_entries(entries, folder.path, settings)
    folder.begin(
        Listing(
            methods=[entry.name for entry in entries],
            labels={entry.name: entry.label for entry in entries},
            env_keys={entry.name: entry.env_keys for entry in entries},
            base_model=settings.base_model,
        )
    )
    tester = RowTester(folder, settings, test, progress)

    # Seed by seed, so that an interrupted comparison has something of every method.
    laps = zip_longest(*([(entry, seed) for seed in entry.seeds] for entry in entries))
    runs = [run for lap in laps for run in lap if run]
    failures: list[SkillriseError] = []  # reported at the end, so that the other runs go on
    for number, (entry, seed) in enumerate(runs, start=1):
        if not tester.is_finished(entry, seed):
            progress.note(f"Run {number} of {len(runs)}: {entry.name}, seed {seed}.")
            try:
                with sharing(folder.spending_file):
                    _finish(entry, seed, tester)
            except InUse:
                continue
            except Diverged as error:
                failures.append(error)

    found = {e.name: {s: run for s in e.seeds if (run := tester.finished(e, s))} for e in entries}
    bases: dict[str, Base] = {}
    for label, alike in by_model(entries).items() if settings.base_model else ():
        try:
            with sharing(folder.spending_file):
                if base := tester.base([(e, seed) for e in alike for seed in found[e.name]]):
                    bases[label] = base
        except InUse:
            continue
        except SkillriseError as error:
            hint = "Fix that, or set compare.base_model = false."
            failures.append(SkillriseError(f"{label}: {error.message.rstrip('.')}.", hint))
    measure = _measure(entries[0].config(0), settings)
    result = _labelled(compared(found, measure, settings.pairs == "all", bases), entries)
    missing = (f"{entry.name} seed {seed}" for entry, seed in runs if seed not in found[entry.name])
    result = replace(result, mode=settings.mode, split=settings.split, chance=test.chance)
    folder.write(result := replace(result, unfinished=tuple(missing)))
    if failures:
        raise SkillriseError(f"{failures[0]} The other runs' table is in {folder.path}.")
    return result


def _finish(entry: ComparedMethod, seed: int, tester: RowTester) -> None:
    folder = tester.folder
    run = entry.run(folder.path, seed)
    try:
        with one_job():
            run_training(entry.config(seed), run, True, tester.progress, _dtype_so_far(folder))
        _check_spent(entry.config(seed), run)
        tester.evaluate(entry, seed)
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


def _labelled(result: Comparison, entries: Sequence[ComparedMethod]) -> Comparison:
    def labelled(standing: Standing) -> Standing:
        (entry,) = [each for each in entries if each.name == standing.name]
        return replace(standing, label=entry.label, grid={v.key: v.value for v in entry.grid})

    return replace(result, standings=tuple(map(labelled, result.standings)))


def _measure(config: RunConfig, settings: CompareConfig) -> str:
    if settings.mode == "repeat":
        return f"{settings.split} tasks won within {config.eval.attempts} attempts"
    return f"{settings.split} tasks won{' after the first' * (config.eval_tasks > 1)}"
