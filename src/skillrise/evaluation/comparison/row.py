"""One row of a comparison, and the checks that it passes before any model loads."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from skillrise.common.config_base import Section
from skillrise.common.plugins.importing import one_job
from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError
from skillrise.evaluation.comparison.grid import GridValue, folder_name
from skillrise.evaluation.comparison.leaks import check_unseen
from skillrise.evaluation.evaluator import held_out
from skillrise.runtime.config import CompareConfig, RunConfig, flatten
from skillrise.runtime.config_loader import ConfigLoader, is_task_file
from skillrise.runtime.held_out import own_split
from skillrise.runtime.resume import changeable, stored_manifest
from skillrise.runtime.setup import Setup, open_setup
from skillrise.training.api import check_run
from skillrise.types import Unit


@dataclass(frozen=True)
class SharedTest:
    """What every row of a fair comparison is tested on."""

    unit: Unit
    chance: float | None
    settings: object
    identity: str
    """It changes with the test's environment, but not with where or how fast that runs."""


@dataclass(frozen=True)
class ComparedMethod:
    """A method with its settings, at one point of the grid."""

    listed: str
    """Its name in `compare.methods`."""
    title: str
    """Its label, without the grid's values."""
    seeds: tuple[int, ...]
    shared: ConfigLoader
    own: ConfigLoader
    grid: tuple[GridValue, ...] = ()

    @property
    def name(self) -> str:
        return folder_name(self.listed, self.grid)

    @property
    def label(self) -> str:
        parts = [self.title, *(each.label for each in self.grid)]
        return ", ".join(filter(None, parts)) or self.name

    @property
    def env_keys(self) -> list[str]:
        """The keys in which its training differs from the test."""
        return self.own.keys_under("env.")

    @property
    def settings(self) -> ConfigLoader:
        """Those of training."""
        shared, own = self._shared(), self.own
        if own.gives("env.name"):  # the keys of one environment mean nothing to another
            shared = _without_unknown(shared, "env.", own.environment().Config)
            if is_task_file(str(own.given["env.name"].value)):
                shared = shared.without("env.data")
        elif "env.data" in own.given and "env.name" in shared.given:
            # A task file that is named as the environment gives way to the row's.
            reader = replace(shared.given["env.name"], value=self.test_config().env.name)
            shared = shared | ConfigLoader(given={"env.name": reader})
        return shared | own

    def config(self, seed: int) -> RunConfig:
        return self.settings.override({"seed": seed}).load()

    def test_config(self) -> RunConfig:
        return (self._shared() | self.own.without(*self.env_keys)).load()

    def at(self, value: GridValue) -> "ComparedMethod":
        return replace(self, own=self.own | value.settings, grid=(*self.grid, value))

    def run(self, folder: Path, seed: int) -> RunFolder:
        return RunFolder(folder / self.name / f"seed-{seed}")

    def check(self, folder: Path, compare: CompareConfig) -> SharedTest:
        with one_job(), ExitStack() as stack:
            setup = test = stack.enter_context(open_setup(self.config(self.seeds[0])))
            check_run(setup, self.run(folder, self.seeds[0]))
            if self.env_keys:
                test = stack.enter_context(open_setup(self.test_config()))
                with test.config.blame("method.name", "env.name"):
                    test.method.check_env(test.env)
                with self.own.blame(*self.env_keys):
                    same_source = not self.own.gives("env.name", "env.data")
                    check_unseen(self.name, setup, test, compare.split, same_source)
            shared_test = _shared_test(test, compare)
            for seed in self.seeds:
                self._check_stored(
                    folder, replace(setup, config=setup.config.model_copy(update={"seed": seed}))
                )
            return shared_test

    def _shared(self) -> ConfigLoader:
        """A shared key of [method] goes only to the methods that have it."""
        return _without_unknown(self.shared, "method.", (self.shared | self.own).method().Config)

    def _check_stored(self, folder: Path, setup: Setup) -> None:
        way_out = f"delete {folder / self.name} to redo that row"
        try:
            stored_manifest(self.run(folder, setup.config.seed), setup, resume=True)
        except InputError as error:
            raise InputError(error.message, f"Undo the change, or {way_out}.") from error


def _without_unknown(loader: ConfigLoader, prefix: str, section: type[Section]) -> ConfigLoader:
    keys = loader.keys_under(prefix)
    return loader.without(*(key for key in keys if key.split(".")[1] not in section.model_fields))


def _shared_test(setup: Setup, compare: CompareConfig) -> SharedTest:
    config, unseen = setup.config, own_split(setup, compare.split)
    with config.blame("eval.tasks"):
        held, _ = held_out(setup, unseen, compare.mode, compare.split)
    env = config.env.stored() | {"sequence_length": None}
    ids = [sorted(task.id for task in tasks) for tasks in setup.splits.values()]
    sequences = [[task.id for task in each] for each in held]
    free = changeable(config.learner.schedule)
    fixed = {key: value for key, value in flatten(env, "env.").items() if not key.startswith(free)}
    code = {name: digest for name, digest in setup.own_code.items() if "env." in name}
    return SharedTest(
        unit=unseen.unit,
        chance=setup.env.chance if compare.mode == "cross" else None,
        settings=(env, config.eval.stored(), ids, sequences),
        identity=json.dumps([fixed, setup.tasks_digest, code], sort_keys=True),
    )
