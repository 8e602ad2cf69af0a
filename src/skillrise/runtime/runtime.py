"""Builds a job's environments, samplers and agents, for `train`, `learn` and `eval` alike."""

import gc
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from skillrise.agents.agent import Agent
from skillrise.agents.config import AgentConfig
from skillrise.agents.delegation import Delegator, OwnSolver, open_agent
from skillrise.agents.demonstrator import Demonstrator
from skillrise.agents.prompts import STYLES
from skillrise.common.http.metering import METER
from skillrise.common.scheduler import EagerScheduler, Scheduler
from skillrise.envs.pool import EnvPool
from skillrise.envs.sequences import TaskSequence
from skillrise.errors import SkillriseError
from skillrise.methods.base import Method
from skillrise.models.sampling.base import GROUP, FrozenSampler, ServerConfig
from skillrise.models.sampling.server import ServerSampler
from skillrise.runtime.setup import Setup
from skillrise.runtime.spending import CostMeter, Ledger, LimitReached
from skillrise.types import Key, Trial

if TYPE_CHECKING:
    from skillrise.models.chat import Chat
    from skillrise.models.policy import Policy
    from skillrise.runtime.backend import Backend

T = TypeVar("T")

_TEACHER_TEMPERATURE = 0.7


class Runtime:
    """The working parts of one job. Use it in a `with` block, which closes them.

    The policy is the local model, and plays every role that the config gives to no one else.
    Without one, servers or the user's agent play them all, and torch is never imported.
    """

    backend: "Backend"
    """Where the policy samples. Only a runtime with a policy has one."""

    def __init__(
        self,
        setup: Setup,
        policy: "Policy | None" = None,
        ledger: Ledger | None = None,
        local: Mapping[ServerConfig, FrozenSampler] | None = None,
        hidden: Sequence[Path] = (),
    ) -> None:
        """`local` holds the frozen models that run in this process, in the place of servers.

        `hidden` is what a coding agent must not read, besides the tasks.
        """
        self.setup, self.policy, self._ledger = setup, policy, ledger
        config = setup.config
        # A local sampler's batches must not depend on timing, so trials wait for each other. With
        # servers they need not.
        batches = policy and not config.scale.samples_remotely
        self._scheduler = Scheduler() if batches else EagerScheduler()
        with ExitStack() as stack:
            pool = EnvPool(config.env, self._scheduler, config.scale if policy else None)
            self.pool = stack.enter_context(closing(pool))
            if policy:
                from skillrise.runtime.backend import backend_for

                self.backend = backend_for(config, policy, self._scheduler)
            self.servers: dict[ServerConfig, FrozenSampler] = {
                server: stack.enter_context(closing(ServerSampler(server)))
                for server in dict.fromkeys((config.server, config.curator))
                if server.url
            }
            self.servers.update(local or {})
            self.own_agent = None
            if config.solver.is_set:
                hidden = [*hidden, *setup.private_paths]
                agent = open_agent(config.solver, config.learn.max_money, hidden)
                rules = setup.env.rules * setup.has_table  # other tasks have whole prompts
                own = OwnSolver(config.solver, pool, _account, agent, rules)
                self.own_agent = stack.enter_context(closing(own))
            self._parts = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._parts.close()
        # The scheduler and the sampler form a reference cycle. Collect it now, to free this model's
        # memory before the next one loads.
        if self.policy:
            vars(self).clear()
            gc.collect()

    @property
    def method(self) -> Method:
        return self.setup.method

    @property
    def episodes_begun(self) -> int:
        return self.pool.leases

    def agent(self, temperature: float) -> Agent:
        """Solves with the user's agent or `[server]` if there is one, and else with the policy."""
        agent = self._agent(temperature)
        if self.own_agent:
            return Delegator(**vars(agent), own=self.own_agent)
        return replace(agent, frozen_solver=self.servers.get(self.setup.config.server))

    def writer(self, temperature: float) -> Agent:
        """The same solver, with the model of `[curator]`, if there is one, as its curator."""
        agent = self.agent(temperature)
        if curator := self.servers.get(self.setup.config.curator):
            solver = agent.frozen_solver or agent.sampler
            return replace(agent, sampler=curator, frozen_solver=solver)
        return agent

    def demonstrator(self, chat: "Chat") -> Demonstrator:
        """Plays the environment's script, for a warm start."""
        from skillrise.models.sampling.written import tokenised

        agent = vars(self._agent(1.0))
        return Demonstrator(**agent, script=self.setup.env, tokenise=partial(tokenised, chat))

    def teacher(self) -> Agent | None:
        """The model of `[curator]`. It was never trained on short prompts, so it gets full ones."""
        if not self.setup.config.curator.url:
            return None
        own, usual = self.setup.config.agent, AgentConfig()
        config = AgentConfig(
            max_document_chars=own.max_document_chars,
            max_curate_tokens=max(own.max_curate_tokens, usual.max_curate_tokens),
        )
        return replace(self.writer(_TEACHER_TEMPERATURE), config=config, style=STYLES["full"])

    def play(
        self,
        agent: Agent,
        sequences: Sequence[TaskSequence],
        trials: int,
        key: Key,
        until_won: bool = False,
        on_trial: Callable[[], None] = lambda: None,
    ) -> list[list[Trial]]:
        """`trials` independent plays of each sequence, as the method is used once trained."""

        async def one(group: int, trial: int) -> Trial:
            GROUP.set(group)

            async def play(tasks: TaskSequence) -> list[Trial]:
                return [await self.method.play(agent, tasks, (*key, group, trial), until_won)]

            return (await _without_leaks(play, sequences[group]))[0]

        jobs = (one(group, trial) for group in range(len(sequences)) for trial in range(trials))
        played = self.run(jobs, on_trial)
        return [played[start : start + trials] for start in range(0, len(played), trials)]

    def play_groups(
        self,
        agent: Agent,
        sequences: Sequence[TaskSequence],
        trials: int,
        key: Key,
        only: range | None = None,
    ) -> list[list[Trial]]:
        """A training group for each sequence, or `only` some, in the episodes of `trials` plays."""
        # A method that keeps state could store a revealed answer, and use it in a later step.
        if self.method.keeps_state() and not self.method.guards_answers:
            sequences = [tuple(replace(t, retried=True) for t in tasks) for tasks in sequences]

        async def one(group: int) -> list[Trial]:
            GROUP.set(group)
            return await _without_leaks(
                lambda tasks: self.method.play_group(agent, tasks, trials, (*key, group)),
                sequences[group],
            )

        return self.run(map(one, range(len(sequences)) if only is None else only), lambda: None)

    def run(self, jobs: Iterable[Awaitable[T]], on_done: Callable[[], None]) -> list[T]:
        """Runs jobs side by side, within the limits on spending. Results keep their order."""

        async def reported(job: Awaitable[T]) -> T:
            METER.set(CostMeter(ledger) if ledger else None)
            result = await job
            if ledger and ledger.refusal:  # a limit that stops a grader looks like a crash
                raise LimitReached(ledger.refusal)
            on_done()
            return result

        ledger = self._ledger
        try:
            return self._scheduler.run(self._scheduler.gather(map(reported, jobs)))
        except LimitReached as limit:
            spent = ledger and ledger.spent
            raise SkillriseError(f"{limit} is too low to go on, after spending {spent}") from None
        finally:
            if self.policy:
                self.backend.after_rollout()

    def _agent(self, temperature: float) -> Agent:
        setup, config = self.setup, self.setup.config
        frozen = self.servers.get(config.curating_server) or self.servers.get(config.server)
        sampler = self.backend.sampler if self.policy else frozen
        assert sampler
        return Agent(config.agent, setup.style, sampler, self.pool, setup.env.rules, temperature)


def _account() -> CostMeter:
    meter = METER.get()
    assert isinstance(meter, CostMeter), "a job with an agent has a ledger"
    return meter


async def _without_leaks(
    play: Callable[[TaskSequence], Awaitable[list[Trial]]], tasks: TaskSequence
) -> list[Trial]:
    """Plays the tasks, and plays them again with answers hidden if an answer may have leaked.

    That happens if a method repeats a task that is not marked `retried`, after its answer was
    shown.
    """
    trials = await play(tasks)
    pairs = (pair for trial in trials for pair in combinations(trial.episodes, 2))
    if any(first.expected and first.task.id == later.task.id for first, later in pairs):
        return await play(tuple(replace(task, retried=True) for task in tasks))
    return trials
