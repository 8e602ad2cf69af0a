"""The defaults of a job that depend on its method, or on the size of its models."""

import json
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

from skillrise.envs.graders.base import expected_answer
from skillrise.learning.labels import is_matched_exactly
from skillrise.learning.roles import Roles
from skillrise.models.sampling.base import ServerConfig
from skillrise.models.sampling.server import estimated_tokens
from skillrise.runtime.config import RunConfig
from skillrise.runtime.setup import Setup

_SMALL = 3.5e9  # a model with fewer parameters seldom keeps to tags, or writes a whole document
_COPIED = 1e9  # a second copy of more parameters would not fit in a laptop's memory
_SHORT_REPLY, _RULE_TOKENS = 128, 96
_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])", re.IGNORECASE)


def size_in_name(model: str) -> float | None:
    """The parameters that a name such as "smollm2:1.7b" states.

    Millions count only from 100 up, because "1M" is the length of a context.
    """
    sizes = (float(n) * (1e9 if unit in "bB" else 1e6) for n, unit in _SIZE.findall(model))
    return max((size for size in sizes if size >= 1e8), default=None)


def for_sizes(setup: Setup, roles: Roles, curates: bool) -> dict[str, Any]:
    def size(model: ServerConfig) -> float:
        if own := roles.local.get(model):
            return own.parameters()
        return size_in_name(model.model or "") or _SMALL

    config = roles.config
    sizes = {model: size(model) for model in {config.server, config.curating_server}}
    defaults: dict[str, Any] = {}
    if sizes[config.server] < _SMALL and not config.solver.is_set:
        defaults = _for_small_solver(setup)
    if curates and not (roles.trained or _chooses_prompts(config)):
        if sizes[config.curating_server] < _SMALL:
            defaults |= {"learn.writes": "rules", "agent.max_curate_tokens": _RULE_TOKENS}
        elif "agent.prompts" in defaults:
            defaults["learn.writes"] = "documents"
    if roles.local:
        defaults["sampler.merge_weights"] = max(sizes[each] for each in roles.local) < _COPIED
    return defaults


def _for_small_solver(setup: Setup) -> dict[str, Any]:
    """Short prompts, and one greedy attempt, which a second would only repeat."""
    config = setup.config
    defaults: dict[str, Any] = {}
    if not (config.origins.gives("learn.temperature") and config.learn.temperature):
        defaults |= {"learn.temperature": 0.0, "learn.attempts": 1}
    if _chooses_prompts(config):
        return defaults
    if not is_matched_exactly(setup) or getattr(config.env, "tools", None):
        return defaults | {"agent.prompts": "terse"}
    rows = chain(*setup.splits.values())
    longest = max((estimated_tokens(expected_answer(task.data)) for task in rows), default=0)
    reply = max(2 * longest, _SHORT_REPLY)
    return defaults | {"agent.prompts": "plain", "agent.max_solve_tokens": reply}


def _chooses_prompts(config: RunConfig) -> bool:
    """A user's template asks for the tags of the style that it was written for."""
    return config.origins.gives("agent.prompts", "agent.solve_template", "agent.curate_template")


def suited_notice(
    config: RunConfig, defaults: Mapping[str, Any], begun_with: Mapping[str, Any]
) -> list[str]:
    said = [
        f"{key} = {json.dumps(value)}"
        for key, value in sorted(defaults.items())
        if key not in {*config.origins.given, *begun_with, "sampler.merge_weights"}
    ]
    return [f"To suit a small model, {', '.join(said)}."] if said else []


def with_defaults(config: RunConfig, defaults: Mapping[str, Any]) -> RunConfig:
    """The config with these values, for the keys that the user has not set."""
    for key, value in defaults.items():
        if key not in config.origins.given:
            name, _, setting = key.partition(".")
            section = getattr(config, name).model_copy(update={setting: value})
            config = config.model_copy(update={name: section})
    return config
