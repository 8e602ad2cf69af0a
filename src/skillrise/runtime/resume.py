"""Decides whether a config may go on with the run that a folder holds."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from skillrise.common.plugins.references import UNIMPORTABLE
from skillrise.common.storage.folder import Manifest, RunFolder
from skillrise.errors import InputError
from skillrise.runtime.code_digests import changed_code
from skillrise.runtime.config import RunConfig, flatten
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.metrics import has_spent
from skillrise.runtime.setup import Setup

_REACHED = ("server.", "solver.", "curator.", "env.grader_")
_HOW_TO_REACH = (
    "url",
    "key_variable",
    "use_proxy",
    "context_tokens",
    "retries",
    "concurrency",
    "folder",
    "price",
    "input_price",
    "output_price",
    "cached_price",
)
_LENGTHS = ("train.steps", "train.max_tokens")
# These keys only say how long a run lasts, or where it runs. A change to any other key makes it a
# different run.
_MAY_CHANGE = (
    *_LENGTHS,
    "train.checkpoint_every",
    "train.keep_",
    "train.expected_minutes",
    "train.trackers",
    "model.device",
    "model.threads",
    "model.token_budget",
    "model.gradient_checkpointing",
    "env.data",
    "env.timeout",
    "env.workers",
    "eval.attempts",
    "eval.controls",
    "eval.trials",
    "eval.sequences",
    "eval.tasks",
    "sampler.",
    "scale.",
    "learn.triggers",  # its content, like that of env.data, is in a digest
    "learn.max_calls",
    "server.timeout",  # but not solver.timeout, which decides whether an attempt is lost
    "env.grader_timeout",
    "learn.max_tokens",
    "learn.max_money",
    *(f"{part}{key}" for part in _REACHED for key in _HOW_TO_REACH),
)


def changeable(schedule: str) -> tuple[str, ...]:
    """Under a schedule that falls, a run's length decides each step's learning rate."""
    return tuple(key for key in _MAY_CHANGE if schedule == "constant" or key not in _LENGTHS)


def stored_manifest(run: RunFolder, setup: Setup, resume: bool) -> Manifest | None:
    """The manifest of the run to go on with. Any other run in the folder is refused."""
    if not (manifest := run.to_resume(resume)):
        return None
    refuse_other_settings(run.manifest_file, manifest.config, setup.config)
    if manifest.tasks_digest != setup.tasks_digest:
        raise InputError(
            f"{run.path} was trained on other tasks than the environment lists now.",
            "Restore its data, or choose another --out.",
        )
    if manifest.prompts_digest != setup.prompts_digest:
        raise InputError(
            f"{run.path} was trained with other prompt templates.",
            "Restore them, or choose another --out.",
        )
    state = run.state()
    has_learned = state and (state.step or setup.config.warm_start.steps)
    if has_learned and (edited := changed_code(manifest.versions, setup.own_code)):
        raise InputError(
            f"the {edited} has changed since {run.path} was begun.",
            f"Restore it, or go on from its weights with --model.start_from {run.path} and "
            "another --out.",
        )
    if state and state.step > setup.config.train.steps:
        raise InputError(
            f"{run.path} is already at step {state.step}.", "Set train.steps to that or more."
        )
    earlier = [row for row in run.metrics() if state and row["step"] < state.step]
    if has_spent(setup.config.train.max_tokens, earlier):
        raise InputError(f"{run.path} is already past train.max_tokens.", "Raise that.")
    return manifest


def refuse_other_settings(
    manifest: Path,
    stored: dict[str, Any],
    config: RunConfig,
    sections: Collection[str] | None = None,
) -> None:
    # In `learn`, the curator may change too: the verdict does not depend on who wrote the skill.
    curating = ("curator.", "agent.max_curate_tokens", "agent.curate_thinking_tokens")
    may_change = changeable(config.learner.schedule) + (curating if sections else ())
    # Read again, so that settings added since then take their defaults.
    begun, new = flatten(stored), flatten(config.stored(sections))
    named = new.keys() & {"env.name", "method.name"}  # their code is loaded, from where it now is
    names = {"env.name": config.env.name, "method.name": config.method.name}
    moved = {key: names[key] for key in named if _same(begun.get(key), new[key])}
    lost = {key: begun[key] for key in named - moved.keys() if _is_object(begun.get(key))}
    loader = ConfigLoader.from_stored(stored, manifest).override(moved)
    old = new | lost if lost else flatten(loader.load().stored(sections))
    for key in sorted(old.keys() | new.keys()):
        if not (key.startswith(may_change) or _same(old.get(key), new.get(key))):
            raise InputError(
                f"{manifest.parent} holds another run: its {key} is {old.get(key)!r}, not "
                f"{new.get(key)!r}.",
                "Choose another --out, or resume it with its own config.toml.",
            )


def _is_object(name: Any) -> bool:
    return isinstance(name, str) and name.startswith(UNIMPORTABLE)


def _same(old: Any, new: Any) -> bool:
    """Equal, or a file or folder that has moved."""
    if old == new or not (isinstance(old, str) and isinstance(new, str) and os.path.isabs(old)):
        return bool(old == new)
    gone = not os.path.exists(re.sub(r"(?<=\.py):\w+$", "", old))
    return gone and os.path.basename(old) == os.path.basename(new)
