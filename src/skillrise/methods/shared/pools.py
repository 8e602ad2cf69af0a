"""Two pools of skills, for whole tasks and for single turns, as D2Skill and UCOB keep them.

Half of a group plays with skills. Y is an episode's win, Yskill the success rate of that half, and
Ybase that of the other. A skill's gain c is Yskill - Ybase for a task, and Y - Ybase for a turn.

utility  u <- u + rate (c - u)
bonus    0.05 sqrt(ln(1 + the pool's uses) / (1 + the skill's uses))
rank     0.1 (relevance + 1) / 2 + 0.9 (u + bonus)
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, Share
from skillrise.methods.base import TrainingStep
from skillrise.methods.shared.answers import distil
from skillrise.methods.shared.library import (
    Choice,
    LibraryConfig,
    WithLibrary,
    about,
    best_few,
    by_task,
    document,
    success,
)
from skillrise.methods.shared.pairing import check_halves, half_solver, halves
from skillrise.methods.shared.plays import each_alone
from skillrise.skills.library.entries import Entry
from skillrise.types import Curation, Episode, Key, Task, Trial

TASK, TURN = "", "turn"
_CANDIDATES, _SAFE_STEPS = 10, 10


class PoolsConfig(LibraryConfig):
    utility_rate: Share = Field(
        default=0.5,
        description="How far a skill's utility moves towards its latest gain over the trials "
        "without skills.",
    )
    least_relevance: Share = Field(
        default=0.7,
        description="A skill is shown only if its relevance is at least this. With embeddings, "
        "relevance is the paper's cosine. By words, the best hit always passes.",
    )
    write_below: Share = Field(
        default=0.5,
        description="New skills are written for a task if the trials with skills win less than "
        "this share of its plays.",
    )
    capacity: Count = Field(
        default=300,
        description="The most skills in each of the two pools, for tasks and for turns. The least "
        "promising are retired, but a new skill is safe for ten steps.",
    )


def promise(entry: Entry, pool_uses: int) -> float:
    """A skill's utility, plus a bonus for being little used."""
    return entry.utility + 0.05 * math.sqrt(math.log1p(pool_uses) / (1 + entry.uses))


class WithPools(WithLibrary):
    config: PoolsConfig
    can_swap = False

    def check_group(self, trials: int, tasks: int) -> None:
        check_halves(trials)

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        return self._best(TASK, task, goal)

    async def solve(
        self, agent: Agent, task: Task, key: Key, choice: Choice | None = None
    ) -> Episode:
        names: list[str] = []

        def advise(goal: str, seen: str) -> str:
            found = self.fitting(self._best(TURN, task, goal, seen))
            names.extend(entry.name for entry in found)
            return document(found)

        episode = await super().solve(replace(agent, advise=advise), task, key, choice)
        return replace(episode, skills=tuple(dict.fromkeys([*(episode.skills or ()), *names])))

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        solvers = (half_solver(agent, partial(self.solve, agent), n) for n in range(trials))
        return await agent.together(each_alone(s, tasks, (*key, n)) for n, s in enumerate(solvers))

    async def revise_pools(self, step: TrainingStep, writer: Agent) -> list[tuple[Entry, Curation]]:
        """Rates, adds and retires skills. Returns each new one with the curation that wrote it."""
        jobs = []
        for plays in (plays for group in step.groups for plays in by_task(group)):
            aided, unaided = halves(plays)
            if (rate := success(aided)) is None or (base := success(unaided)) is None:
                continue
            self._rate(aided, rate, base)
            if rate < self.config.write_below:
                *before, last = best_few(plays)
                if last.turns:  # the turn's skill is about the last turn of the better attempt
                    ending = replace(last, opening=last.observations()[-1], turns=last.turns[-1:])
                    jobs += [(TASK, [*before, last], ""), (TURN, [ending], ending.opening)]
        writings = await writer.together(
            distil(writer, batch, (*step.key, n)) for n, (_, batch, _) in enumerate(jobs)
        )
        added = [
            (entry, written)
            for (pool, batch, seen), written in zip(jobs, writings, strict=True)
            if (entry := self.shelve(step, written.document, batch, seen, pool=pool))
        ]
        for entry, _ in added:
            self.library.note(entry.name, safe_until=step.number + _SAFE_STEPS)
        for pool in (TASK, TURN):
            self._prune(pool, step.number)
        return added

    def _best(self, pool: str, task: Task, goal: str, seen: str = "") -> list[Entry]:
        hits = self.nearest(task, about(task, goal, seen), _CANDIDATES, pool=pool)
        uses = self._uses(pool)
        hits = [hit for hit in hits if hit.relevance >= self.config.least_relevance]
        hits.sort(key=lambda hit: -0.05 * (hit.relevance + 1) - 0.9 * promise(hit.entry, uses))
        return [hit.entry for hit in hits[: self.config.shown]]

    def _uses(self, pool: str) -> int:
        return int(self.library.recall("uses", {}).get(pool, 0))

    def _rate(self, aided: Sequence[Episode], rate: float, base: float) -> None:
        uses = {pool: self._uses(pool) for pool in (TASK, TURN)}
        for name in dict.fromkeys(name for episode in aided for name in episode.skills or ()):
            holders = [episode for episode in aided if name in (episode.skills or ())]
            uses[pool := self.library.get(name).pool] += len(holders)
            gains = [rate - base] if pool == TASK else [each.won - base for each in holders]
            for gain in gains:
                self.library.rate(name, gain, self.config.utility_rate)
            self.library.rate(name, uses=len(holders))
        self.library.keep("uses", uses)

    def _prune(self, pool: str, step: int) -> None:
        entries, uses = self.library.entries(pool=pool), self._uses(pool)
        old = [each for each in entries if step >= each.notes.get("safe_until", 0)]
        old.sort(key=lambda entry: promise(entry, uses))
        for entry in old[: max(len(entries) - self.config.capacity, 0)]:
            self.library.retire(entry.name)
