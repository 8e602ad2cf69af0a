"""The files of trials in a run: of training, of validation, and of each evaluation's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, suggest
from skillrise.evaluation.api import trials_file_name
from skillrise.evaluation.results import EVALUATION_FORMAT, Evaluation
from skillrise.types import SPLITS

_MOST_STEPS_NAMED = 12


@dataclass(frozen=True)
class TrialSource:
    """One file of trials."""

    file: Path
    split: str
    step: int
    evaluation: str | None = None
    """The name of its folder in evaluations/, or None if `train` played it."""
    row: str | None = None

    @property
    def title(self) -> str:
        if self.evaluation:
            return f'Evaluation {self.evaluation}, row "{self.row}"'
        return f"Step {self.step}" if self.split == "train" else f"Validation at step {self.step}"


def read_evaluations(run: RunFolder) -> dict[Path, Evaluation]:
    """By the path of their result, newest first."""
    results = run.evaluation_file("").glob("*/result.json")
    files = sorted(results, key=lambda file: file.stat().st_mtime, reverse=True)
    return {file: run.read(file, Evaluation, EVALUATION_FORMAT) for file in files}


def prominence(result: Evaluation) -> tuple[int, ...]:
    """Prefers the test split, the latest step, the cross mode, and then more rows and sequences."""
    is_test, is_cross = result.split == "test", result.mode == "cross"
    return is_test, result.step, is_cross, len(result.rows), result.sequences


def training_sources(run: RunFolder) -> list[TrialSource]:
    """Latest first."""
    return [TrialSource(run.trials_file(n), "train", n) for n in reversed(run.trial_steps())]


def held_out_sources(run: RunFolder) -> list[TrialSource]:
    """Validations, latest first. Then evaluations by prominence, the evaluated row first."""
    steps = reversed(run.validation_steps())
    found = [TrialSource(run.validation_file(n), "validation", n) for n in steps]
    results = read_evaluations(run).items()
    for path, result in sorted(results, key=lambda each: prominence(each[1]), reverse=True):
        for row in sorted(result.rows, key=lambda row: not row.evaluated):
            file = path.with_name(trials_file_name(row.name))
            if file.exists():
                found.append(
                    TrialSource(file, result.split, result.step, path.parent.name, row.name)
                )
    return found


def chosen_sources(
    run: RunFolder, split: str | None, step: int | None, evaluation: str | None, row: str | None
) -> list[TrialSource]:
    """At least one, and the one to show by default comes first."""
    run.manifest()
    if split is not None and split not in SPLITS:
        raise InputError(f'there is no split "{split}". {suggest(str(split), SPLITS)}')
    is_evaluated = evaluation is not None or row is not None
    if split == "train" and is_evaluated:
        raise InputError("an evaluation has no training trials. Remove --split.")
    if split == "train" or not (split or is_evaluated):
        found = training_sources(run)
    else:
        found = [each for each in held_out_sources(run) if split in (None, each.split)]
        found = [each for each in found if each.evaluation or not is_evaluated]
    if not found:
        raise InputError(_none_stored(run, split or ("test" if is_evaluated else "train")))
    if evaluation is not None:
        names = {each.evaluation or "" for each in found}
        if not (found := [each for each in found if Path(evaluation).name in str(each.evaluation)]):
            raise InputError(
                f'{run.path} has no evaluation "{evaluation}". {suggest(evaluation, names)}'
            )
    if step is not None:
        steps = sorted({each.step for each in found})
        if not (found := [each for each in found if each.step == step]):
            raise InputError(f"{run.path} has no such trials at step {step}. {_choose(steps)}")
    if row is not None:
        names = {each.row or "" for each in found}
        if not (found := [each for each in found if each.file.name == trials_file_name(row)]):
            raise InputError(f'{run.path} has no row "{row}". {suggest(row, names)}')
    return found


def _choose(steps: Sequence[int]) -> str:
    has_gaps = len(steps) <= steps[-1] - steps[0]
    if len(steps) == 1 or (has_gaps and len(steps) <= _MOST_STEPS_NAMED):
        return f"Choose one of: {', '.join(map(str, steps))}."
    return f"Choose from {steps[0]} to {steps[-1]}{', as --list shows' * has_gaps}."


def _none_stored(run: RunFolder, split: str) -> str:
    if split != "train":
        return (
            f"{run.path} has no stored {split} trials. "
            f"Play some with: skillrise eval {run.path} --split {split}"
        )
    if held_out := held_out_sources(run):
        return f"{run.path} has no trials of training. Add --split {held_out[0].split}."
    return f"{run.path} has no trials. Train it for at least one step."
