"""Settings that do not fit the method, the tasks or each other."""

from collections.abc import Mapping
from pathlib import Path

from skillrise.agents.delegation import open_agent
from skillrise.common.http import Endpoint, EndpointConfig
from skillrise.common.storage.trackers import check_trackers
from skillrise.envs.sequences import check_families
from skillrise.envs.work.base import WorkTasks
from skillrise.errors import InputError
from skillrise.methods import find_method
from skillrise.runtime.checks.flags import (
    idle_in_training,
    refuse_fixed,
    refuse_idle,
    refuse_unread,
)
from skillrise.runtime.checks.scale import check_players, check_scale, check_servers_usable
from skillrise.runtime.config import LIMITS, RunConfig
from skillrise.runtime.demonstrations import read_demonstrations
from skillrise.runtime.setup import Setup


def check_training(setup: Setup) -> None:
    train, test_length = setup.config.train, setup.config.eval_tasks
    check_frozen_solver(setup)
    check_limits(setup.config)
    check_scale(setup.config)
    check_servers_usable(setup.config)
    check_players(setup)
    with setup.config.blame("train.trackers"):
        check_trackers(train.trackers)
    with setup.config.blame("train.trials", "method.name"):
        setup.method.check_group(train.trials, train.tasks)
    with setup.config.blame("method.name", "env.name"):
        setup.method.check_env(setup.env)
        if isinstance(setup.env, WorkTasks):
            setup.env.check_gradable(setup.config.solver.is_set)
        if setup.method.needs_validation and not setup.splits["validation"]:
            raise InputError(f"{setup.config.method.name} needs validation tasks. Add some.")
    if setup.config.has_frozen_solver and train.steps and not setup.method.writes:
        with setup.config.blame("method.curate", "method.name"):
            raise InputError(
                f"the solver is frozen, and {setup.config.method.name} writes no document here, so "
                "there is nothing to train. Choose another method, or set train.steps = 0."
            )
    with setup.config.blame("train.tasks"):
        if not setup.listed:
            check_families(
                setup.splits["train"], "train", train.tasks, "train.tasks", setup.env.held_out
            )
    with setup.config.blame("eval.tasks", "train.tasks"):
        check_families(setup.splits["test"], "test", test_length, "eval.tasks", setup.env.held_out)


def check_training_flags(config: RunConfig) -> None:
    refuse_learning_keys(config)
    refuse_unread(config.origins, "train")
    refuse_idle(config.origins, idle_in_training(config, config.origins.flags()))
    refuse_fixed(config.origins, find_method(config.method.name))


def refuse_learning_keys(config: RunConfig) -> None:
    """Refuses the keys of [learn] and [curator] that training would ignore."""
    for key in sorted({*config.origins.keys_under("learn.")} - {*LIMITS}):
        with config.blame(key):
            raise InputError(f"{key} is only for skillrise learn, not for training. Remove it.")
    if config.origins.gives("curator.") and not config.curator.url:
        with config.blame(*config.origins.keys_under("curator.")):
            raise InputError("[curator] has no url, which training needs. Add it, and a model.")
    if config.origins.gives("curator."):
        method, start = find_method(config.method.name), config.warm_start
        wanted = ("teacher",) if method.keeps_state() else ("teacher", "auto")
        teaches = start.steps and not start.data and start.documents in wanted
        teaches = teaches and method.takes_teacher and method(config.method).writes
        if not (teaches or (method.keeps_state() and method.takes_writer)):
            raise InputError(
                f"{config.origins.source}: this method never calls [curator]. Remove it, or set "
                "warm_start.steps to learn from it as a teacher."
            )


def check_limits(config: RunConfig) -> None:
    """Checks the spending limits of a training run, or of its evaluation."""
    servers = {"server.": config.server, "curator.": config.curator}
    paid = {prefix: server.endpoint() for prefix, server in servers.items() if server.url}
    if judge := getattr(config.env, "judge", None):
        paid["env.grader_"] = judge
    is_limited = any(getattr(config.learn, key.partition(".")[2]) is not None for key in LIMITS)
    if is_limited and not (paid or config.solver.is_set):
        with config.blame(*LIMITS):
            raise InputError(
                "this run calls no server or agent, so a spending limit does nothing. Remove it."
            )
    check_prices(config, paid)


def check_prices(config: RunConfig, paid: Mapping[str, EndpointConfig]) -> None:
    """`paid` maps the prefix of each endpoint's keys, such as "server.", to that endpoint."""
    for prefix, endpoint in paid.items() if config.learn.max_money is not None else ():
        if endpoint.input_price is None or endpoint.output_price is None:
            with config.blame("learn.max_money"):
                raise InputError(
                    f"learn.max_money needs prices. Set {prefix}input_price and "
                    f"{prefix}output_price, for a million tokens."
                )


def check_frozen_solver(setup: Setup) -> None:
    config = setup.config
    for name in ("server", "curator"):
        with config.blame(f"{name}.key_variable", f"{name}.url"):
            if (server := getattr(config, name)).url:
                Endpoint(server.endpoint())  # reads the key, and sends nothing
    if config.solver.is_set:
        with config.blame("solver.agent", "solver.function", "solver.command"):
            open_agent(config.solver, config.learn.max_money).close()
            tasks = (task for tasks in setup.splits.values() for task in tasks)
            if not all("question" in task.data for task in tasks):
                raise InputError('an agent needs a task file or folder. Add env = "tasks.csv".')


def check_warm_start(setup: Setup) -> None:
    warm_start = setup.config.warm_start
    if warm_start.data:
        read_demonstrations(Path(warm_start.data))
    with setup.config.blame("warm_start.steps", "warm_start.data"):
        if warm_start.data and not warm_start.steps:
            raise InputError("warm_start.data would go unused. Set warm_start.steps above 0.")
        scripted = setup.env.offers("expert") or setup.env.offers("demonstrate")
        if setup.config.has_frozen_solver:  # only curating is learned
            writes = setup.env.offers("example_document") or setup.demonstrated_documents != "none"
            scripted = scripted and writes
        if warm_start.steps and not (warm_start.data or scripted):
            raise InputError(
                f"{setup.config.env.name} has no expert to demonstrate what is trained. "
                "Set warm_start.data."
            )
    if warm_start.steps and not warm_start.data:
        with setup.config.blame("warm_start.documents", "warm_start.steps"):
            _check_documents(setup)
    if warm_start.steps and warm_start.own_steps:
        with setup.config.blame("warm_start.own_steps"):
            _check_own_steps(setup)
    if warm_start.steps and warm_start.random_start_share:
        with setup.config.blame("warm_start.random_start_share"):
            _check_random_starts(setup)


def _check_random_starts(setup: Setup) -> None:
    if not setup.config.agent.restrict_actions:
        cause = "draws from the allowed actions, so it needs agent.restrict_actions = true"
    elif setup.env.replays_plan:
        cause = _replaying(setup)
    else:
        return
    raise InputError(f"warm_start.random_start_share {cause}. Change that, or set it to 0.")


def _replaying(setup: Setup) -> str:
    return f"needs a script that recovers, and that of {setup.config.env.name} replays a fixed plan"


def _check_own_steps(setup: Setup) -> None:
    config = setup.config
    if config.warm_start.own_steps > config.warm_start.steps:
        cause = "is more than warm_start.steps, which includes them"
    elif config.warm_start.data or config.has_frozen_solver:
        cause = "needs a script to correct a solver that is trained"
    elif setup.env.replays_plan:
        cause = _replaying(setup)
    elif config.scale.samples_remotely:
        cause = "needs the model to sample in this process, as no server has its weights yet"
    else:
        return
    raise InputError(f"warm_start.own_steps {cause}. Lower it, or set it to 0.")


def _check_documents(setup: Setup) -> None:
    source, limit = setup.demonstrated_documents, setup.config.agent.max_document_chars
    said = f'warm_start.documents = "{source}"'
    if source in ("form", "examples") and not setup.has_table:
        raise InputError(f'{said} needs a task file. Add env = "tasks.csv", or remove the key.')
    if source == "revisions" and not setup.env.offers("example_revision"):
        raise InputError(f"{said} needs an environment with example_revision. Remove the key.")
    if source == "teacher" and not setup.config.curator.url:
        raise InputError(f"{said} needs a teacher. Add [curator], with its url and model.")
    if source == "skill":
        task = max(setup.splits["train"], key=lambda task: len(setup.env.example_skill(task)))
        if not (length := len(setup.env.example_skill(task))):
            raise InputError(f'{said}, but no training task has a skill. Add a column "skill".')
        if length > limit:
            raise InputError(
                f'the skill of the family "{task.family}" has {length:,} characters, over the '
                f"limit of {limit:,}. Shorten it, or raise agent.max_document_chars."
            )
