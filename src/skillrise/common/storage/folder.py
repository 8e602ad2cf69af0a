"""What a run folder holds, and how it is read."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from skillrise.common.storage.job_folder import JobFolder
from skillrise.errors import InputError, describe

RUN_FORMAT = 1
COMPARISON_FILE = "compare.json"

_ROWS = TypeAdapter(dict[str, list[str]])


@dataclass(frozen=True)
class Manifest:
    """run.json: the settings, versions and digests that identify a run."""

    format: int
    config: dict[str, Any]
    device: str
    dtype: str
    threads: int
    versions: dict[str, str]
    tasks_digest: str
    prompts_digest: str = ""


@dataclass(frozen=True)
class State:
    """state.json: all that a checkpoint holds beside tensors. Step 0 follows the warm start."""

    step: int = 0
    policy_version: int = 0
    best_step: int | None = None
    best_success: float | None = None
    pass_rates: dict[str, float] = field(default_factory=dict)
    """By task id, for the tasks whose difficulty has been measured."""
    format: int = RUN_FORMAT


class RunFolder(JobFolder[Manifest]):
    MANIFEST = "run.json"
    FORMAT = RUN_FORMAT

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def start(self) -> Path:
        """The run's own copy of `model.start_from`."""
        return self.path / "start"

    @property
    def code(self) -> Path:
        """A copy of the user's code and templates, for reading."""
        return self.path / "code"

    @property
    def training_tasks_file(self) -> Path:
        return self.path / "training-tasks.json"

    def training_tasks(self) -> set[str]:
        try:
            return set(json.loads(self.training_tasks_file.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{self.training_tasks_file} is damaged ({describe(error)}). Restore it."
            ) from error

    @property
    def training_rows_file(self) -> Path:
        return self.path / "training-rows.json"

    def training_rows(self) -> dict[str, list[str]]:
        """Digests of the training rows, by family. Only a run on a task file has them."""
        file = self.training_rows_file
        try:
            return _ROWS.validate_json(file.read_bytes()) if file.exists() else {}
        except (OSError, ValueError) as error:
            raise InputError(f"{file} is damaged ({describe(error)}). Restore it.") from error

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step:06d}"

    def trials_file(self, step: int) -> Path:
        return self.path / "trials" / f"step-{step:06d}.jsonl.gz"

    def validation_file(self, step: int) -> Path:
        return self.path / "validation" / self.trials_file(step).name

    @property
    def tokenizer_file(self) -> Path:
        """A copy of the model's tokeniser, which turns the stored token ids back into text."""
        return self.path / "tokenizer.json.gz"

    def evaluation_file(self, name: str) -> Path:
        return self.path / "evaluations" / name

    def manifest(self) -> Manifest:
        if not self.exists():
            self.refuse_comparison()
            owner = RunFolder(self.path.parent.parent)
            if (self.path / "learn.json").is_file():
                raise InputError(
                    f"{self.path} comes from skillrise learn, and has no weights or trials. "
                    "Its skills are in skills/, and skillrise show prints its verdict."
                )
            fix = (
                f"Give its run, {owner.path}, and choose the step with --checkpoint or --step."
                if owner.exists()
                else "Check the path."
            )
            raise InputError(f"{self.path} is not a run: it has no run.json. {fix}")
        return self.read(self.manifest_file, Manifest)

    def refuse_comparison(self) -> None:
        """Refuses the folder of a comparison, or of one of its methods, and names a run in it."""
        if (self.path / COMPARISON_FILE).is_file():
            what, pattern = "a comparison", f"*/seed-*/{self.MANIFEST}"
        elif (self.path.parent / COMPARISON_FILE).is_file() and any(self.path.glob("seed-*")):
            what, pattern = "one method of a comparison", f"seed-*/{self.MANIFEST}"
        else:
            return
        runs = [RunFolder(file.parent) for file in sorted(self.path.glob(pattern))]
        # A method that is never trained has no trials to show, so prefer another.
        run = min(runs, key=lambda each: not each.trial_steps(), default=None)
        fix = (
            f"Give one of its runs, such as {run.path}."
            if run
            else "It has no run yet, so go on with skillrise compare."
        )
        raise InputError(f"{self.path} holds {what}, and not a single run. {fix}")

    def checkpoint_steps(self) -> list[int]:
        return _steps(self.path / "checkpoints")

    def trial_steps(self) -> list[int]:
        return _steps(self.path / "trials")

    def validation_steps(self) -> list[int]:
        return _steps(self.path / "validation")

    def state(self) -> State | None:
        """The state of the latest checkpoint, or None if there is none yet."""
        steps = self.checkpoint_steps()
        return self.read(self.checkpoint(steps[-1]) / "state.json", State) if steps else None

    def find_step(self, which: str | int) -> int:
        """The step of the checkpoint "best" (the last, without validation), "last" or a number."""
        state, steps = self.state(), self.checkpoint_steps()
        if state is None:
            raise InputError(f"{self.path} has no checkpoint yet. Train it first, with --resume.")
        best = state.step if state.best_step is None else state.best_step
        known = {"best": best, "last": state.step} | {str(step): step for step in steps}
        if (step := known.get(str(which).lower())) is None or step not in steps:
            raise InputError(
                f'{self.path} has no checkpoint "{which}". Use one of: {", ".join(known)}.'
            )
        return step

    def weights(self, step: int | None) -> list[Path]:
        """The folders that make up the model at a step. None is the model before any training."""
        start = sorted(self.start.glob("[0-9]"))
        return start if step is None else [*start, self.checkpoint(step)]

    def metrics(self) -> list[dict[str, Any]]:
        if not self.metrics_file.exists():
            return []
        *lines, _unfinished = self.metrics_file.read_bytes().split(b"\n")
        try:
            rows = [json.loads(line) for line in lines if line.strip()]
            return [row | {"step": int(row["step"])} for row in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.metrics_file} is damaged ({describe(error)}). Remove the bad line."
            ) from error


def _steps(folder: Path) -> list[int]:
    numbers = (
        entry.name.removeprefix("step-").partition(".")[0] for entry in folder.glob("step-*")
    )
    return sorted(int(number) for number in numbers if number.isdecimal())
