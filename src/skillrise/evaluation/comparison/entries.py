"""What one config asks to compare, and whether that would be fair."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skillrise.common.plugins.importing import one_job
from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, suggest
from skillrise.evaluation.evaluator import held_out
from skillrise.methods import known_methods
from skillrise.runtime.checks.flags import (
    idle_in_training,
    refuse_fixed,
    refuse_idle,
    refuse_unread,
)
from skillrise.runtime.config import CompareConfig, RunConfig, TrainConfig
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.config_migration import defaults_of
from skillrise.runtime.held_out import own_split
from skillrise.runtime.resume import stored_manifest
from skillrise.runtime.setup import Setup, open_setup
from skillrise.training.api import check_run
from skillrise.types import Unit

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")  # it names a folder, and stands in every table
_SETTINGS = "compare.settings."
_SHARED = ("seed", "env.", "eval.", "compare.")


@dataclass(frozen=True)
class ComparedMethod:
    """One row of the table: a method with its settings."""

    name: str
    seeds: tuple[int, ...]
    settings: ConfigLoader

    def config(self, seed: int) -> RunConfig:
        return self.settings.override({"seed": seed}).load()

    def run(self, folder: Path, seed: int) -> RunFolder:
        return RunFolder(folder / self.name / f"seed-{seed}")

    def check(self, folder: Path, compare: CompareConfig) -> tuple[Unit, object]:
        """Checks this row before any run starts.

        Returns what is held out, and the tasks and evaluation settings that all rows must share.
        """
        with one_job(), open_setup(self.config(self.seeds[0])) as setup:
            check_run(setup, self.run(folder, self.seeds[0]))
            unseen = own_split(setup, compare.split)
            with setup.config.blame("eval.tasks"):
                held, _ = held_out(setup, unseen, compare.mode, compare.split)
            for seed in self.seeds:
                self._check_stored(
                    folder, replace(setup, config=setup.config.model_copy(update={"seed": seed}))
                )
            env = setup.config.env.stored() | {"sequence_length": None}
            ids = [sorted(task.id for task in tasks) for tasks in setup.splits.values()]
            sequences = [[task.id for task in each] for each in held]
            return unseen.unit, (env, setup.config.eval.stored(), ids, sequences)

    def _check_stored(self, folder: Path, setup: Setup) -> None:
        way_out = f"delete {folder / self.name} to redo that row"
        try:
            stored_manifest(self.run(folder, setup.config.seed), setup, resume=True)
        except InputError as error:
            raise InputError(error.message, f"Undo the change, or {way_out}.") from error


def check_entries(entries: Sequence[ComparedMethod], folder: Path, compare: CompareConfig) -> Unit:
    """Checks that all rows get the same tasks. Returns whether tasks or families are held out."""
    first, *others = [entry.check(folder, compare) for entry in entries]
    for entry, shared in zip(entries[1:], others, strict=True):
        if shared != first:
            raise InputError(
                f"{entry.settings.source}: {entries[0].name} and {entry.name} would get "
                "different tasks, or be evaluated differently. For a task file, set "
                "env.sequence_length."
            )
    return first[0]


def read_entries(
    loader: ConfigLoader, begun: Sequence[RunFolder] = ()
) -> tuple[CompareConfig, list[ComparedMethod]]:
    """The [compare] section and its rows. `begun` are the runs that its folder holds."""
    compare = loader.section("compare", CompareConfig)
    refuse_unread(loader, "compare")
    names = [name.strip().lower() for name in compare.methods]
    with loader.blame("compare.methods"):
        _check_names(names)
    for name, table in compare.settings.items():
        keys = loader.keys_under(f"{_SETTINGS}{name.lower()}")
        # --compare.methods may select some of the file's rows, and leave others' settings unused.
        unpicked = loader.is_flag("compare.methods") and not any(map(loader.is_flag, keys))
        with loader.blame(*keys):
            if name.lower() not in names and not unpicked:
                raise InputError(f'"{name}" has settings, but is not in compare.methods. Add it.')
            if not isinstance(table, dict):
                raise InputError(f"{_SETTINGS}{name} must be a table. Write [{_SETTINGS}{name}].")
    shared = loader.without(*loader.keys_under("compare"))
    entries = [
        _entry(name, loader, shared.with_defaults(_defaults(name, names, loader, begun)), compare)
        for name in names
    ]
    for key in shared.keys_under("method."):
        if not any(key in entry.settings.keys_under("method.") for entry in entries):
            with loader.blame(key):
                raise InputError(f"none of the compared methods has {key}. Remove it.")
    configs = {entry.name: entry.config(0) for entry in entries}
    refuse_idle(shared, *(idle_in_training(each, shared.flags()) for each in configs.values()))
    refuse_fixed(shared, *(entry.settings.method() for entry in entries))
    with loader.blame("compare.methods"):
        _check_budgets(configs)
    return compare, entries


def _defaults(
    name: str, names: Sequence[str], loader: ConfigLoader, begun: Sequence[RunFolder]
) -> dict[str, Any]:
    """A row keeps the defaults that it began with, and a new row takes those of the others."""
    inherited: dict[str, Any] = {}
    for run in begun:
        row, stored = run.path.parent.name, defaults_of(run.manifest().config)
        if row == name:
            return stored
        # A row's own setting is no default. Those of a row that was removed are not known.
        own = loader.lifted(f"{_SETTINGS}{row}.").given if row in names else stored
        inherited |= {k: v for k, v in stored.items() if k.startswith(_SHARED) or k not in own}
    return inherited


def _check_names(names: Sequence[str]) -> None:
    if not names:
        raise InputError('there is nothing to compare. Add [compare] with methods = ["grpo", ...].')
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(
                f'"{name:.80}" cannot name a row. Use up to 40 letters, digits, - and _. For your '
                'own method, list a name, and set method = "FILE.py" under [compare.settings.NAME].'
            )
        if names.count(name) > 1:
            raise InputError(f'"{name}" is listed twice. Remove one.')


def _entry(
    name: str, loader: ConfigLoader, shared: ConfigLoader, compare: CompareConfig
) -> ComparedMethod:
    own = loader.lifted(f"{_SETTINGS}{name}.")
    seeds, seeds_from = compare.seeds, loader.blame("compare.seeds")
    if own.keys_under("seeds"):
        seeds_from = own.blame("seeds")
        seeds = own.only("seeds").section("", CompareConfig).seeds
    with seeds_from:
        if len(set(seeds)) < len(seeds):
            raise InputError("a seed is listed twice, and would repeat the same run. Remove one.")
    own = own.without("seeds")
    for key in (key for prefix in _SHARED for key in own.keys_under(prefix)):
        with own.blame(key):
            raise InputError(f"all methods share {key}. Set it outside [compare.settings].")
    if name in known_methods():
        own = ConfigLoader().override({"method.name": name}, loader.source) | own
    elif not own.keys_under(""):
        with loader.blame("compare.methods"):
            raise InputError(f'no method "{name}". {suggest(name, known_methods())}')
    known = (shared | own).method().Config.model_fields
    foreign = (key for key in shared.keys_under("method.") if key.split(".")[1] not in known)
    return ComparedMethod(name, tuple(seeds), shared.without(*foreign) | own)


def _check_budgets(configs: dict[str, RunConfig]) -> None:
    """Checks that rows train on one budget, and are tested on equal sequence lengths.

    A row that does not train is exempt from the first check.
    """
    budgets = {name: _budget(each.train) for name, each in configs.items() if each.train.steps}
    by_tokens = any(config.train.max_tokens for config in configs.values())
    equal = "train.max_tokens" if by_tokens else "steps x groups x trials x tasks"
    lengths = {name: config.eval_tasks for name, config in configs.items()}
    for values, what, fix in (
        (budgets, "trains on {}", f"Make {equal} the same"),
        (lengths, "is evaluated on sequences of {}", "Set eval.tasks"),
    ):
        if len(holders := {value: name for name, value in values.items()}) > 1:
            (one, first), (other, second), *_ = holders.items()
            raise InputError(
                f"{first} {what.format(one)}, but {second} {what.format(other)}. {fix}."
            )


def _budget(train: TrainConfig) -> str:
    episodes = train.steps * train.groups * train.trials * train.tasks
    return f"{train.max_tokens:,} tokens" if train.max_tokens else f"{episodes:,} episodes"
