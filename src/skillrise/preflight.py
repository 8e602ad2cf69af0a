"""Everything that can be found wrong before a model loads."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import get_args

from skillrise.agent.prompts import STYLES, Style
from skillrise.agent.templates import load_style
from skillrise.config import RunConfig
from skillrise.config_reader import ConfigReader
from skillrise.curriculum import (
    TaskSequence,
    check_families,
    check_splits,
    families,
    listed_sequences,
    training_sequences,
    unused_families,
)
from skillrise.demonstrations import read_demonstrations
from skillrise.endpoint import Endpoint, EndpointConfig
from skillrise.envs import find_environment
from skillrise.envs.base import Environment
from skillrise.errors import InputError, counted, describe_with_place
from skillrise.methods import find_method
from skillrise.methods.base import Method
from skillrise.models.config import TINY_MODELS
from skillrise.models.neuron_file import tuned_neurons
from skillrise.models.sources import (
    check_adapter_fits,
    check_model,
    check_weights,
    is_adapter,
    model_and_adapter,
    neurons_of,
    require_training_packages,
)
from skillrise.own_agent import OwnAgent
from skillrise.randomness import seed_for
from skillrise.runs.folder import RunFolder
from skillrise.runs.trackers import check_trackers
from skillrise.samplers.remote import own_vllm
from skillrise.sequence_file import ListedSequences, match_sequences
from skillrise.types import SPLITS, Key, Role, Split, Task
from skillrise.user_code import file_digest

_HOTTEST_IN_VLLM = 2
_TOKENS_FOR_A_REASON = 48


@dataclass(frozen=True)
class Plan:
    """A checked config, with its environment's tasks."""

    config: RunConfig
    env: Environment
    """Answers questions about the environment. Episodes are played on the pool's instances."""
    splits: Mapping[Split, Sequence[Task]]
    style: Style

    @cached_property
    def method(self) -> Method:
        return find_method(self.config.method.name)(self.config.method)

    @cached_property
    def listed(self) -> ListedSequences | None:
        """The sequences of `train.sequences`."""
        train = self.config.train
        if not train.sequences:
            return None
        return match_sequences(Path(train.sequences), self.env.listed_id, self.splits, train.tasks)

    @property
    def validates(self) -> bool:
        sizes = map(len, families(self.splits["validation"]).values())
        train = self.config.train
        return bool(train.validate_every) and max(sizes, default=0) >= train.tasks

    def training_sequences(self, groups: int, key: Key, batch: int) -> list[TaskSequence]:
        """Batches count from 1, as steps do."""
        if self.listed:
            return listed_sequences(self.listed.sequences, groups, key, batch - 1)
        length = self.config.train.tasks
        return training_sequences(self.splits["train"], groups, length, (*key, batch))

    @property
    def prompts_digest(self) -> str:
        """Changes with the user's templates."""
        built_in = vars(STYLES[self.config.agent.prompts]).values()
        own = [str(part) for part in vars(self.style).values() if part not in built_in]
        return f"{seed_for(*own):012x}" if own else ""

    @property
    def own_code(self) -> dict[str, str]:
        """A digest of the user's method file and environment file, where they have one."""
        names = {"method file": self.config.method.name, "environment file": self.config.env.name}
        return {what: digest for what, name in names.items() if (digest := file_digest(name))}

    @property
    def tasks_digest(self) -> str:
        """Changes if a split gains or loses a task, a row is edited, or listed sequences change."""
        listed = (f"{split}/{task_print(task)}" for split in SPLITS for task in self.splits[split])
        order = [task.id for each in self.listed.sequences for task in each] if self.listed else []
        return f"{seed_for(*sorted(listed), *order):012x}"


@contextmanager
def open_plan(reader: ConfigReader) -> Iterator[Plan]:
    config = reader.read()
    style = load_style(config.agent)
    with reader.blame("env.data", "env.name"):
        try:
            env = find_environment(config.env.name)(config.env)
            splits = {split: list(env.tasks(split)) for split in SPLITS}
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the environment cannot start and list its tasks ({describe_with_place(error)}). "
                "Fix it first."
            ) from error
        if odd := [task for tasks in splits.values() for task in tasks if not _is_task(task)]:
            raise InputError(
                f"tasks() gave {odd[0]!r:.120}. Give a skillrise.Task, with text as its id and "
                "family, and a number as its difficulty."
            )
    try:
        with reader.blame():
            check_splits(splits)
        yield Plan(config, env, splits, style)
    finally:
        with suppress(Exception):  # this instance was never reset, which close() may not expect
            env.close()


def check_training(reader: ConfigReader, plan: Plan) -> None:
    train, test_length = plan.config.train, plan.config.eval_tasks
    check_frozen_solver(reader, plan)
    check_scale(reader, plan.config)
    _check_servers_usable(reader, plan.config)
    with reader.blame("train.trackers"):
        check_trackers(train.trackers)
    with reader.blame("train.trials", "method.name"):
        plan.method.check_group(train.trials, train.tasks)
    with reader.blame("method.name", "env.name"):
        plan.method.check_env(plan.env)
        if plan.method.needs_validation and not plan.splits["validation"]:
            raise InputError(f"{plan.config.method.name} needs validation tasks. Add some.")
    if plan.config.has_frozen_solver and train.steps and not plan.method.writes:
        with reader.blame("method.curate", "method.name"):
            raise InputError(
                f"the solver is frozen, and {plan.config.method.name} writes no document here, so "
                "there is nothing to train. Choose another method, or set train.steps = 0."
            )
    with reader.blame("train.tasks"):
        if not plan.listed:
            check_families(plan.splits["train"], "train", train.tasks, "train.tasks")
    with reader.blame("eval.tasks", "train.tasks"):
        check_families(plan.splits["test"], "test", test_length, "eval.tasks")


def check_scale(reader: ConfigReader, config: RunConfig) -> None:
    """Settings that contradict each other, on whatever machine."""
    for key, fault in _scale_faults(config):
        with reader.blame(key, "scale.engine"):
            raise InputError(fault)


def _scale_faults(config: RunConfig) -> Iterator[tuple[str, str]]:
    scale, model = config.scale, config.model
    for name in ("servers", "staleness", "key_variable"):
        if getattr(scale, name) and not scale.samples_remotely:
            yield (
                f"scale.{name}",
                f'scale.{name} would go unused. Set scale.engine to "vllm" or "sglang".',
            )
    if scale.ray_address and not (scale.learners or scale.ray_envs):
        yield "scale.ray_address", "nothing would run on Ray. Set scale.learners or scale.ray_envs."
    if len({url.rstrip("/").removesuffix("/v1") for url in scale.servers}) < len(scale.servers):
        yield "scale.servers", "scale.servers names a server twice. Remove one."
    if scale.engine == "sglang" and not scale.servers:
        yield "scale.engine", "train does not start SGLang. Give its URL in scale.servers."
    if scale.samples_remotely and model.tuning == "neurons":
        yield "model.tuning", 'servers cannot load tuned neurons. Set scale.engine = "local".'
    if scale.engine != "vllm":
        return
    for name in ("train", "eval"):
        if getattr(config, name).temperature > _HOTTEST_IN_VLLM:
            yield f"{name}.temperature", f"vLLM takes no {name}.temperature above 2. Lower it."
    if model.tuning == "lora" and model.lora_rank > (highest := own_vllm.LORA_RANKS[-1]):
        yield "model.lora_rank", f"vLLM takes no model.lora_rank above {highest}. Lower it."
    unfit = {
        "scale.learners": scale.learners,
        "scale.key_variable": scale.key_variable,
        "model.name": model.origin in TINY_MODELS,
    }
    for key in () if scale.servers else filter(unfit.get, unfit):
        yield key, f"with this {key}, train cannot start vLLM itself. Give scale.servers."


def _check_servers_usable(reader: ConfigReader, config: RunConfig) -> None:
    scale = config.scale
    with reader.blame("scale.key_variable", "scale.servers"):
        for url in scale.servers:  # reads the key, and sends nothing
            Endpoint(EndpointConfig(url=url, model=scale.engine, key_variable=scale.key_variable))
    if scale.engine == "vllm" and not scale.servers:
        with reader.blame("scale.server_command", "scale.engine"):
            own_vllm.command(scale)


def refuse_learning_keys(reader: ConfigReader) -> None:
    """Training would ignore them, and with them a limit on money."""
    if reader.gives("learn.") or (reader.gives("curator.") and not reader.method().keeps_state()):
        raise InputError(
            f"{reader.source}: [learn] and [curator] are for skillrise learn. Remove them."
        )


def check_frozen_solver(reader: ConfigReader, plan: Plan) -> None:
    config = plan.config
    for name in ("server", "curator"):
        with reader.blame(f"{name}.key_variable", f"{name}.url"):
            if (server := getattr(config, name)).url:
                Endpoint(server.endpoint())  # reads the key, and sends nothing
    if config.solver.is_set:
        with reader.blame("solver.function", "solver.command"):
            OwnAgent(config.solver).close()
            tasks = (task for tasks in plan.splits.values() for task in tasks)
            if not all("question" in task.data for task in tasks):
                raise InputError('your own agent needs a task file. Add env = "tasks.csv".')


def check_warm_start(reader: ConfigReader, plan: Plan) -> None:
    warm_start = plan.config.warm_start
    if warm_start.data:
        read_demonstrations(Path(warm_start.data))
    with reader.blame("warm_start.steps", "warm_start.data"):
        if warm_start.data and not warm_start.steps:
            raise InputError("warm_start.data would go unused. Set warm_start.steps above 0.")
        scripted = plan.env.offers("expert") or plan.env.offers("demonstrate")
        if plan.config.has_frozen_solver:  # only curating is learned
            scripted = scripted and plan.env.offers("example_document")
        if warm_start.steps and not (warm_start.data or scripted):
            raise InputError(
                f"{plan.config.env.name} has no expert to demonstrate what is trained. "
                "Set warm_start.data."
            )


def check_policy(reader: ConfigReader, config: RunConfig, start: Sequence[Path]) -> None:
    require_training_packages()
    source, adapter = model_and_adapter(config.model.name, start)
    with reader.blame("model.name"):
        context = check_model(source)
        if adapter:
            check_adapter_fits(adapter, source)
    for role in ("curate",) if config.has_frozen_solver else get_args(Role):
        answer, thought = config.agent.tokens_of(role)
        key = f"{role}_thinking_tokens" if thought > answer else f"max_{role}_tokens"
        if context and answer + thought >= context:
            with reader.blame(f"agent.{key}", "model.name"):
                raise InputError(
                    f"agent.{key} leaves no room for a prompt in the model's context of "
                    f"{context} tokens. Lower it."
                )
    if config.model.device not in ("auto", "cpu"):
        from skillrise.models.hardware import choose_device

        with reader.blame("model.device"):
            choose_device(config.model.device)


def check_beginning(reader: ConfigReader, plan: Plan, start: Sequence[Path]) -> None:
    """What only a new run reads. Later, its checkpoints hold all of it."""
    check_neurons(reader, plan.config, start)
    with reader.blame("method.library", "method.name"):
        plan.method.restore(None)


def check_neurons(reader: ConfigReader, config: RunConfig, start: Sequence[Path]) -> None:
    model, adapter = config.model, model_and_adapter(config.model.name, start)[1]
    held, export = neurons_of(adapter) if adapter else None, "start from what export makes of it"
    with reader.blame("model.neurons", "model.neuron_count", "model.tuning", "model.start_from"):
        if model.tuning != "neurons" and (model.neurons or model.neuron_count):
            raise InputError('the neurons would go unused. Set model.tuning = "neurons".')
        if model.tuning == "lora" and held:
            raise InputError(f'{adapter} holds neurons. Set model.tuning = "neurons", or {export}.')
        if model.tuning == "neurons" and tuned_neurons(model) != held and adapter:
            what = "holds other neurons. Name its own, or" if held else "is a LoRA adapter, so"
            raise InputError(f"{adapter} {what} {export}.")


def start_weights(reader: ConfigReader, config: RunConfig) -> list[Path]:
    """The folders behind `model.start_from`, oldest first. A run stands for its best checkpoint."""
    if config.model.start_from is None:
        return []
    folder = Path(config.model.start_from)
    with reader.blame("model.start_from"):
        if (run := RunFolder(folder)).exists():
            folder = run.checkpoint(run.find_step("best"))
        require_training_packages()
        check_weights(folder)
    # An adapter that was trained on top of a whole checkpoint needs that beneath it.
    owner = RunFolder(folder.parent.parent)
    beneath = owner.weights(None) if is_adapter(folder) and owner.exists() else []
    return [*(each for each in beneath if not is_adapter(each)), folder]


def cautions(plan: Plan) -> Iterator[str]:
    """What a user should know before training, though it is allowed."""
    config, train = plan.config, plan.config.train
    yield from plan.env.remarks()
    yield from plan.method.remarks()
    if fixed := [f"{key} = {to}" for key, to in plan.method.fixes.items() if to is not None]:
        yield f"{config.method.name} always has {', '.join(fixed)}."
    if plan.listed:
        yield plan.listed.summary
    elif train.tasks > 1 and any(task.difficulty is None for task in plan.splits["train"]):
        yield (
            f"Tasks without a difficulty are ordered by their pass rate in "
            f"{counted(train.measure_attempts, 'attempt')} (train.measure_attempts)."
            if train.measure_attempts
            else "Tasks without a difficulty come in random order."
        )
    if train.validate_every and not plan.validates:
        yield (
            f"No family has {train.tasks} validation tasks, so there is no validation, and the "
            "best checkpoint is the last."
        )
    elif plan.validates:
        yield from unused_families(plan.splits["validation"], "validation", train.tasks)
    if config.agent.prompts == "full" and config.agent.max_solve_tokens < _TOKENS_FOR_A_REASON:
        yield (
            "The full prompts ask for a reason before each action, and agent.max_solve_tokens = "
            f"{config.agent.max_solve_tokens} leaves no room for one."
        )
    if config.train.trials == 1:
        yield "With train.trials = 1 no trial has a peer, so rewards give no advantage."
    if config.train.tasks == 1:
        yield "With train.tasks = 1 no document is ever written."


def task_print(task: Task) -> str:
    """Of a task's data only a task file's row is included: the rest may hold paths that move."""
    row = (
        sorted(task.data.items()) if isinstance(task.data, dict) and "question" in task.data else ""
    )
    return f"{task.family}/{task.id}/{task.difficulty}/{json.dumps(row, default=lambda _: '')}"


def _is_task(task: object) -> bool:
    return (
        isinstance(task, Task)
        and isinstance(task.id, str)
        and isinstance(task.family, str)
        and (task.difficulty is None or isinstance(task.difficulty, Real))
    )
