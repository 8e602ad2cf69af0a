"""SKILL0 (arXiv 2604.02268): train with skills in the prompt, and withdraw them on a schedule."""

from collections.abc import Sequence
from functools import partial

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, CountOrOff
from skillrise.methods.base import TrainingStep
from skillrise.methods.baselines.grpo import Grpo, GrpoConfig
from skillrise.methods.shared.library import LibraryConfig, WithLibrary
from skillrise.methods.shared.pairing import paired
from skillrise.methods.shared.plays import each_alone
from skillrise.methods.shared.withdrawal import budget_after, kept
from skillrise.skills.library.entries import GENERAL, Entry
from skillrise.types import Episode, Key, Task, Trial


class Skill0Config(LibraryConfig, GrpoConfig):
    budgets: list[CountOrOff] = Field(
        default_factory=lambda: [6, 3, 0],
        min_length=1,
        description="The most skills in use in each phase of training. The phases share the run's "
        "steps equally, or its `train.max_tokens`.",
    )
    measure_every: Count = Field(
        default=10,
        description="Once in this many steps, each skill's help is measured on validation tasks, "
        "against no skill.",
    )


class Skill0(WithLibrary, Grpo):
    """grpo with the skills that still help, fewer and fewer until it needs none."""

    Config = Skill0Config
    config: Skill0Config
    needs_validation = True

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        return []

    def scaffold(self) -> list[Entry]:
        """The skills that training shows now. A skill's utility is its last measured gain."""
        entries = {entry.name: entry for entry in self.library.entries()}
        helps = {name: entry.utility for name, entry in entries.items()}
        general = [name for name, entry in entries.items() if entry.family == GENERAL][:1]
        budget = self.library.recall("budget", self.config.budgets[0])
        return [entries[name] for name in kept(helps, general, budget)]

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        solve = partial(self._solve_with, self.scaffold(), agent)
        return await agent.together(each_alone(solve, tasks, (*key, n)) for n in range(trials))

    async def revise_library(self, step: TrainingStep) -> None:
        budget = budget_after(step.done, self.config.budgets)
        self.library.keep("budget", budget)
        if budget:
            await self.stock(step)
        for entry in (
            self.library.entries()
            if budget and step.number % self.config.measure_every == 0
            else ()
        ):
            tasks = [task for task in step.validation() if entry.family in (GENERAL, task.family)]
            with_it, without = (partial(self._solve_with, s, step.agent) for s in ([entry], []))
            if pairs := await paired(step.agent, tasks, with_it, without, step.key):
                self.library.rate(entry.name, pairs.gain)
                self.library.measure(entry.name, pairs.gains)

    async def _solve_with(self, skills: list[Entry], agent: Agent, task: Task, key: Key) -> Episode:
        own = [entry for entry in skills if entry.family in (GENERAL, task.family)]
        return await self.solve(agent, task, key, lambda goal: own)


METHOD = Skill0
