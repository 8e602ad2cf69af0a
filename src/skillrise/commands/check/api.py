"""`check`: validates input without loading a model, and says what it read."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skillrise.commands.check.diagnosis import diagnose
from skillrise.commands.check.work import try_tasks
from skillrise.common.files import read_text
from skillrise.common.plugins.importing import one_job
from skillrise.common.storage.folder import RunFolder
from skillrise.envs import known_environments
from skillrise.envs.sequence_file import read_sequences
from skillrise.envs.sequences import families
from skillrise.envs.work.base import WorkConfig, WorkTasks
from skillrise.envs.work.evals_file import evals_in
from skillrise.envs.work.folders import holds_tasks
from skillrise.errors import InputError, counted
from skillrise.evaluation.comparison.entries import check_entries, read_entries
from skillrise.learning.folder import LearnFolder
from skillrise.learning.job import open_job
from skillrise.learning.task_secrets import secret_notices, secrets_by_task
from skillrise.models.learner.optimizer_files import optimizer_files
from skillrise.models.sources import check_weights, require_training_packages
from skillrise.runtime import checks
from skillrise.runtime.checks.flags import refuse_unread
from skillrise.runtime.config import LIMITS, RunConfig
from skillrise.runtime.config_loader import ConfigLoader, Target, is_config_dict, is_task_file
from skillrise.runtime.demonstrations import read_demonstrations
from skillrise.runtime.metrics import has_spent
from skillrise.runtime.run_objects import object_names
from skillrise.runtime.setup import Setup, open_setup
from skillrise.skills.folder import holds_skill, read_skill, skill_from_text, skill_report
from skillrise.skills.text import is_skill_text
from skillrise.training.api import check_run

_JSON_FILES = (".jsonl", ".ndjson", ".json")
_JSON_LIMIT_MIB = 256
_ANY_SKILL = "---\nname: any-skill\ndescription: Any skill.\n---\nAny text.\n"


@one_job()
def check(path: Target, overrides: Mapping[str, Any] | None = None) -> str:
    """Validate an input without loading a model, and describe it. Raises InputError if invalid.

    `path` names a config, an environment, a skill, the folder of a `train` or `learn` job, task
    folders, an evals.json, or a file of tasks, sequences or demonstrations. It may also be a config
    as a dict, an `Environment` subclass, a table of tasks, or a skill's text. `overrides` maps
    dotted keys to values, and applies only to a config, an environment or tasks.
    """
    if not isinstance(path, str | os.PathLike):
        loader = ConfigLoader.from_target(path).override(overrides)
        return _check_config(loader) if is_config_dict(path) else _check_environment(loader.load())
    if is_skill_text(path):
        if overrides:
            raise InputError("settings apply to a config, not to a skill. Remove them.")
        return "\n".join(skill_report(skill_from_text(str(path), "skill")))
    name, path = str(path), Path(path).expanduser()
    if not holds_skill(path) and _is_work(path):
        return _check_environment(
            ConfigLoader.from_target(path.absolute()).override(overrides).load()
        )
    if overrides and (holds_skill(path) or (path.is_dir() and not _is_environment(name))):
        raise InputError(f"settings apply to a config, not to {path}. Remove them.")
    keys = _first_keys(path) if path.suffix.lower() in _JSON_FILES and not overrides else set()
    if "tasks" in keys:
        return f"{path}: {counted(len(read_sequences(path)), 'sequence')}."
    if "messages" in keys or ("prompt" in keys and not keys & {"answer", "question"}):
        return f"{path}: {counted(len(read_demonstrations(path)), 'demonstration')}."
    if verdict := _learned(LearnFolder(path)):
        return verdict
    if holds_skill(path):
        return "\n".join([*skill_report(skill := read_skill(path)), *_own_evals(skill.source)])
    if _is_environment(name) and not RunFolder.at(path).exists():
        return _check_environment(ConfigLoader.from_target(name).override(overrides).load())
    if not path.is_dir():
        return _check_config(ConfigLoader.from_file(path).override(overrides))
    return _check_run(RunFolder.at(path))


def _is_work(path: Path) -> bool:
    is_job = RunFolder.at(path).exists() or LearnFolder(path).exists()
    return not is_job and (bool(evals_in(path)) or holds_tasks(path))


def _own_evals(skill: Path | None) -> list[str]:
    if not (skill and (file := evals_in(skill))):
        return []
    try:
        with open_setup(ConfigLoader.from_target(file).load()) as setup:
            return _tried(setup)
    except InputError as error:  # the skill itself can still be used
        return [f"Its evals cannot be run: {error}"]


def _tried(setup: Setup) -> list[str]:
    """Scripted players cannot edit files, and would have to pay a judge."""
    if not isinstance(env := setup.env, WorkTasks):
        return diagnose(setup)
    env.check_gradable(setup.config.solver.is_set or not setup.config.server.url)
    return try_tasks(env)


def _learned(folder: LearnFolder) -> str | None:
    if not folder.exists():
        return None
    folder.manifest()
    if not (verdict := folder.verdict()):
        return f"{folder.path}: unfinished. Go on with --resume."
    return "\n".join([*folder.edits_since(verdict), str(verdict)])


def _first_keys(path: Path) -> set[str]:
    """Three kinds of file are JSONL, and their first record tells them apart."""
    with suppress(ValueError, TypeError, RecursionError, InputError):
        first, _ = json.JSONDecoder().raw_decode(read_text(path, _JSON_LIMIT_MIB).lstrip())
        return {key.strip().lower() for key in first} if isinstance(first, dict) else set()
    return set()


def _is_environment(name: str) -> bool:
    is_code = name.endswith(".py") or re.search(r":\w+$", name) is not None
    return is_code or is_task_file(name) or name.lower() in known_environments()


def _check_environment(config: RunConfig) -> str:
    with open_setup(config) as setup:
        refuse_unread(config.origins, "train")
        lines = [
            *_task_counts(setup),
            *setup.env.remarks(),
            *secret_notices(setup, secrets_by_task(setup)),
        ]
        try:
            if not isinstance(setup.env, WorkTasks):  # such tasks are seldom for training
                checks.check_training(setup)
        except InputError as error:  # its config may well ask for shorter sequences
            reason = str(error).removeprefix(f"{config.origins.source}: ")
            lines.append(f"Not ready to train: {reason}")
        with config.blame("env.name"):
            return "\n".join([*lines, *_tried(setup)])


def _check_learning(config: RunConfig) -> str:
    origins = config.origins
    if config.learn.triggers:
        with open_job(config, _ANY_SKILL, None, learns=False) as job:
            queries = counted(len(job.forecast.targets[0].test), "query")
        return f"{origins.source}: with --skill, it runs a trigger test on {queries}."
    if not origins.gives("env.name"):
        if config.solver.is_set:
            with open_setup(config) as setup:
                checks.check_frozen_solver(replace(setup, splits={}))
        return (
            f"{origins.source}: it names no tasks, so only learn --from-logs can use it, or a "
            "--skill that has evals/evals.json."
        )
    refuse_unread(origins, "learn")
    try:
        return _check_job(config, None)
    except InputError as error:
        # A few evals, or an agent with no curator, are still enough to measure a skill.
        if not isinstance(config.env, WorkConfig):
            raise
        reason = str(error).removeprefix(f"{origins.source}: ")
        measuring = _check_job(config, _ANY_SKILL)
        return f"{measuring}\nIt can measure a skill, but is not ready to learn: {reason}"


def _check_job(config: RunConfig, skill: str | None) -> str:
    with open_job(config, skill, None, learns=not skill) as job:
        job.forecast.check(job.limit)
        with config.blame("env.name"):
            is_tried = isinstance(job.setup.env, WorkTasks) or not config.solver.is_set
            played = _tried(job.setup) if is_tried else []
        notices = job.setup.env.remarks() if skill else job.notices
        return "\n".join([*_task_counts(job.setup), *notices, *played])


def _check_config(loader: ConfigLoader) -> str:
    if loader.gives("compare."):
        compare, entries = read_entries(loader)
        with TemporaryDirectory() as no_runs:
            check_entries(entries, Path(no_runs), compare)
        runs = sum(len(entry.seeds) for entry in entries)
        names = ", ".join(entry.name for entry in entries)
        return f"{loader.source}: it compares {names}, in {counted(runs, 'run')}."
    trains = loader.gives("model.", "train.", "learner.")
    learns = {*loader.keys_under("learn.")} - {*LIMITS}
    if learns or (loader.gives("learn.", "server.", "solver.", "curator.") and not trains):
        return _check_learning(loader.load())
    if isinstance((config := loader.load()).env, WorkConfig) and not trains:
        return _check_environment(config)
    with open_setup(config) as setup:
        train = config.train
        checks.check_training_flags(config)
        check_run(setup, None)
        headline = (
            f"{loader.source}: {config.method.name} trains {config.model.origin} in "
            f"{config.env.name}, for {counted(train.steps, 'step')} of "
            f"{counted(train.groups, 'group')} x {counted(train.trials, 'trial')} x "
            f"{counted(train.tasks, 'task')}."
        )
        lines = [
            headline,
            *_task_counts(setup),
            *checks.cautions(setup),
            *secret_notices(setup, secrets_by_task(setup)),
        ]
        if setup.has_table and config.warm_start.steps and not config.warm_start.data:
            lines.append(f'The warm start\'s documents are "{setup.demonstrated_documents}".')
        with config.blame("env.name"):
            return "\n".join([*lines, *_tried(setup)])


def _task_counts(setup: Setup) -> list[str]:
    listed = [task for tasks in setup.splits.values() for task in tasks]
    tasks = getattr(setup.env, "tasks_read", listed)
    sizes = ", ".join(f"{len(each)} {split}" for split, each in setup.splits.items())
    return [f"{counted(len(tasks), 'task')} in {counted(len(families(tasks)), 'family')}: {sizes}."]


def _check_run(run: RunFolder) -> str:
    manifest, state, steps = run.manifest(), run.state(), run.checkpoint_steps()
    # Skip the section of a class that was passed as an object. Only that class can read it, and it
    # may not be importable.
    classes = object_names(manifest)
    stored = {name: part for name, part in manifest.config.items() if f"{name}.name" not in classes}
    config = ConfigLoader.from_stored(stored, run.manifest_file).load()
    method = classes.get("method.name", config.method.name)
    require_training_packages()
    for folder in (*run.weights(None), *map(run.checkpoint, steps)):
        check_weights(folder)
    done = state.step if state else 0
    logged = {row["step"] for row in run.metrics()}
    for step in range(1, done + 1):
        if step not in logged or not run.trials_file(step).exists():
            raise InputError(
                f"{run.path} lacks the metrics or trials of step {step}. Restore them."
            )
    if state:
        optimizer_files(run.checkpoint(done))
    is_spent = has_spent(config.train.max_tokens, run.metrics())
    end = ", which reached train.max_tokens" if is_spent else f" of {config.train.steps}"
    return (
        f"{run.path}: a {method} run at step {done}{end}. "
        f"Checkpoints: {', '.join(map(str, steps)) or 'none yet'}."
    )
