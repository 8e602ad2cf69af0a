"""The only writer of a run folder. A resume redoes whatever follows the last checkpoint."""

import gzip
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skillrise.common.storage import atomic
from skillrise.common.storage.folder import RunFolder, State

_NOT_WEIGHTS = ("optimizer", "state.json")
_WEIGHT_SUFFIXES = (".json", ".safetensors", ".jinja", ".model", ".txt")

Saver = Callable[[Path], None]


class RunWriter:
    def __init__(self, run: RunFolder, keep_recent: int, keep_every: int) -> None:
        self.run, self._keep_recent, self._keep_every = run, keep_recent, keep_every
        self.listeners: Sequence[Callable[[dict[str, Any]], None]] = ()

    def write_training_tasks(self, ids: Sequence[str], rows: Mapping[str, Sequence[str]]) -> None:
        atomic.write_file(self.run.training_tasks_file, json.dumps(ids).encode())
        if rows:
            atomic.write_file(self.run.training_rows_file, json.dumps(rows).encode())

    def copy_start(self, sources: Sequence[Path]) -> None:
        """Copies the starting weights into the run, as their source may be deleted later."""
        with atomic.new_folder(self.run.start) as copy:
            for number, source in enumerate(sources):
                (folder := copy / str(number)).mkdir()
                for file in source.iterdir():
                    if file.suffix in _WEIGHT_SUFFIXES and not file.name.startswith(_NOT_WEIGHTS):
                        shutil.copyfile(file, folder / file.name)

    def copy_code(self, texts: Mapping[Path, str]) -> None:
        shutil.rmtree(self.run.code, ignore_errors=True)
        for path, text in texts.items():
            atomic.write_file(self.run.code / path, text.encode())

    def copy_tokenizer(self, text: str) -> None:
        atomic.write_file(self.run.tokenizer_file, gzip.compress(text.encode(), 4, mtime=0))

    def keeps(self, step: int) -> bool:
        """Whether this step's checkpoint is kept for good."""
        return not step or bool(self._keep_every and step % self._keep_every == 0)

    def rewind(self, state: State | None) -> None:
        """Forget whatever an interrupted run wrote after its last checkpoint."""
        last = state.step if state else -1
        kept = [row for row in self.run.metrics() if row["step"] <= last]
        for folder in (
            self.run.path,
            self.run.checkpoint(0).parent,
            self.run.trials_file(0).parent,
            self.run.validation_file(0).parent,
        ):
            atomic.remove_leftovers(folder)
        lines = "".join(json.dumps(row) + "\n" for row in kept)
        atomic.write_file(self.run.metrics_file, lines.encode())
        for step in self.run.trial_steps():
            if step > last:
                self.run.trials_file(step).unlink(missing_ok=True)
        for step in self.run.validation_steps():
            if step > last:
                self.run.validation_file(step).unlink(missing_ok=True)
        if state:
            self._prune(state)

    def withdraw(self) -> None:
        """Undo a start that never reached a checkpoint, to free the folder for other settings."""
        self.rewind(None)
        for folder in (self.run.start, self.run.code):
            shutil.rmtree(folder, ignore_errors=True)
        for file in (
            self.run.training_tasks_file,
            self.run.training_rows_file,
            self.run.tasks_file,
            self.run.metrics_file,
            self.run.config_file,
            self.run.manifest_file,
        ):
            file.unlink(missing_ok=True)

    def log(self, row: dict[str, Any]) -> None:
        atomic.append_line(self.run.metrics_file, json.dumps(row))
        for listener in self.listeners:
            listener(row)

    def save_checkpoint(self, state: State, *savers: Saver) -> None:
        with atomic.new_folder(self.run.checkpoint(state.step)) as folder:
            try:
                for save in savers:
                    save(folder)
            except Exception as error:  # safetensors and tokenizers raise kinds of their own
                raise OSError(f"cannot write a checkpoint: {error}") from error
            (folder / "state.json").write_bytes(_json(asdict(state)))
        self._prune(state)

    def _prune(self, state: State) -> None:
        for step in self.run.checkpoint_steps()[: -self._keep_recent]:
            if not (self.keeps(step) or step == state.best_step):
                atomic.remove_folder(self.run.checkpoint(step))


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
