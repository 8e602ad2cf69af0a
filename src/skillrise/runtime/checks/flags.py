"""Refuses flags that would have no effect.

Keys in a file are not refused, because one file may serve several commands.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from skillrise.errors import InputError
from skillrise.methods import find_method, known_methods
from skillrise.methods.base import Method
from skillrise.runtime.config import LIMITS, RunConfig
from skillrise.runtime.origins import Origins

Command = Literal["train", "compare", "eval", "learn", "eval --skill", "play", "neurons"]
Keys = tuple[str, ...]
"""Dotted keys, or prefixes of them."""

_PLAYING = ("env.", "agent.", "sampler.", "server.", "solver.", "eval.", *LIMITS)
_TRAINING = ("seed", "model.", "method.", "learner.", "warm_start.", "train.", "scale.", "curator.")
_LOADING: Keys = ("model.name", "model.device", "model.dtype", "model.threads")
_LOADING += ("model.token_budget", "model.layout")
_MEASURING: Keys = ("env.", "agent.", "server.", "solver.", "eval.seed", "learn.")
_MEASURING += (*_LOADING, "model.start_from", "sampler.")
READ: dict[Command, Keys] = {
    "train": (*_PLAYING, *_TRAINING),
    "compare": (*_PLAYING, *_TRAINING[1:], "compare."),
    "eval": (*_PLAYING, *_LOADING, "method.test_"),
    "learn": (*_MEASURING, "seed", "curator."),
    "eval --skill": _MEASURING,
    "play": ("env.", "seed", "train.tasks"),
    "neurons": (*_LOADING, "seed", "model.start_from"),
}
_INSTEAD: dict[tuple[Command, str], str] = {
    ("learn", "method.name"): "learn.method",
    ("eval --skill", "seed"): "eval.seed",
    ("eval", "seed"): "eval.seed",
    ("compare", "seed"): "compare.seeds",
}
_OF_TERMS = {"value": "learner.value_", "distillation": "learner.distillation_weight"}
_SOLVING = ("agent.solve_", "agent.max_solve_tokens", "agent.history_", "agent.list_actions")
_WRITING = (
    "agent.curate_",
    "agent.max_curate_tokens",
    "agent.max_document_chars",
    "curator.",
    "learn.writes",
)
_SEARCHING = (
    "learn.method",
    "learn.rounds",
    "learn.batch",
    "learn.examples",
    "learn.validation_tasks",
    "learn.name",
)
_WARMING: Keys = ("batch_calls", "learning_rate", "documents", "tasks", "whole_sequences")
_WARMING += ("batch_episodes", "own_steps", "retry_share", "random_start_share")

Idle = Iterable[tuple[Keys, str]]
"""Keys that do nothing, and why."""
IDLE_IN_PLAY: Idle = [(("env.workers",), "where one episode is played at a time")]


def refuse_unread(origins: Origins, command: Command) -> None:
    for key in origins.flags():
        is_known = key.partition(".")[0] in RunConfig.model_fields  # `load` reports the others
        if is_known and not key.startswith((*READ[command], "format")):
            instead = _INSTEAD.get((command, key))
            fix = f"Use --{instead}." if instead else "Remove it."
            with origins.blame(key):
                raise InputError(f"{command} does not read {key}. {fix}")


def refuse_idle(origins: Origins, *runs: Idle) -> None:
    """Refuses a flag that does nothing in any of the runs."""
    rules = [list(each) for each in runs]
    for key in origins.flags():
        reasons = [next((why for keys, why in run if key.startswith(keys)), "") for run in rules]
        if all(reasons):
            with origins.blame(key):
                raise InputError(f"{key} does nothing {reasons[0]}. Remove it.")


def refuse_fixed(origins: Origins, *methods: type[Method]) -> None:
    """Refuses a flag that every one of the methods would overrule."""
    for key in origins.flags():
        given, fixed = origins.given[key], [m.fixes[key] for m in methods if key in m.fixes]
        agrees = str(given.value).lower() in (str(each).lower() for each in fixed)
        if len(fixed) == len(methods) and not agrees:
            raise InputError(f"{given.place}: the method fixes {key} to another value. Remove it.")


def idle_in_training(config: RunConfig, flags: Collection[str]) -> Idle:
    """The keys that have no effect in this training run.

    If a flag itself switches off the warm start or validation, their other flags are tolerated.
    """
    scale, name = config.scale, config.method.name
    yield from _idle_in_solving(config)
    if config.model.tuning != "lora":
        yield ("model.lora_",), f'with model.tuning = "{config.model.tuning}"'
    if not (config.warm_start.steps or "warm_start.steps" in flags):
        yield tuple(f"warm_start.{key}" for key in _WARMING), "with warm_start.steps = 0"
    if config.warm_start.data:
        yield tuple(f"warm_start.{key}" for key in _WARMING[2:]), "with warm_start.data"
    if config.warm_start.batch_episodes:
        yield ("warm_start.batch_calls",), "with warm_start.batch_episodes"
    validates = config.train.validate_every or find_method(name).needs_validation
    if not (validates or "train.validate_every" in flags):
        yield ("train.validation_sequences",), "with train.validate_every = 0"
    if not scale.samples_remotely:
        yield ("scale.weights_folder", "scale.importance_cap"), 'with scale.engine = "local"'
    if not (scale.learners or scale.own_servers):
        yield ("scale.restarts",), "without scale.learners, or a server that train starts"
    if not (scale.learners or scale.ray_envs or scale.samples_remotely):
        yield ("scale.timeout",), "in one process"
    if not scale.own_servers:
        yield ("scale.server_",), "unless train starts vLLM itself"
    if scale.server_gpus:
        yield ("scale.server_memory",), "with scale.server_gpus"
    for term, key in _OF_TERMS.items() if name.lower() in known_methods() else ():
        if term not in find_method(name).extra_terms:
            yield (key,), f"in {name}, which has no {term} loss"


def idle_in_evaluation(config: RunConfig, repeats: bool, controls: bool) -> Idle:
    yield from _idle_in_solving(config)
    yield ("eval.tasks",) if repeats else ("eval.attempts",), "in this --mode"
    if not controls:
        yield ("eval.controls",), "with --no-controls"


def idle_in_learning(config: RunConfig, learns: bool, from_logs: bool, has_skill: bool) -> Idle:
    yield from _idle_in_solving(config)
    yield ("agent.curation", "agent.remember_template"), "outside training"
    if not learns:
        yield (*_WRITING, *_SEARCHING), "where a skill is only measured"
    else:
        yield ("learn.test_on",), "in learn, which always holds out its test tasks"
    if config.server.url:
        yield ("model.name",), "beside [server], whose model is set by --server.model"
    if config.server.url and not config.curator.run:
        yield ("model.", "sampler."), "where no model runs in this process"
    if config.learn.triggers:
        playing = ("learn.method", "learn.batch", "learn.examples", "learn.per_family")
        tasks = ("env.", "learn.test_tasks", "learn.validation_tasks", "learn.test_on")
        yield (*playing, *tasks), "in a trigger test"
    else:
        yield ("learn.other_skills",), "without --triggers"
    if not has_skill:
        yield ("learn.files",), "without a skill folder"
    if config.solver.is_set:
        yield ("learn.files",), "for an agent, which opens files itself"
    if not from_logs:
        yield ("learn.max_logs", "learn.logs_version"), "without --from-logs"
    if has_skill:
        yield ("learn.name",), "with --skill, which has a name"
    if config.solver.is_set and not (learns or getattr(config.env, "judge", None)):
        yield ("server.",), "where your own agent is measured"


def idle_without_tasks() -> Idle:
    testing = ("learn.attempts", "learn.test_tasks", "learn.validation_tasks", "eval.seed")
    searching = ("learn.rounds", "learn.method", "learn.per_family")
    yield ("env.", "solver.", *_SOLVING, *testing, *searching), "without tasks"


def _idle_in_solving(config: RunConfig) -> Idle:
    if config.has_frozen_solver:
        yield ("agent.restrict_actions",), "for a frozen solver"
    if config.solver.is_set:
        yield _SOLVING, "for your own agent"
    else:
        yield ("solver.",), "without solver.agent, solver.function or solver.command"
