"""Skill1 (arXiv 2605.06130): one policy asks for a skill, picks it, solves, and writes another.

With r for the episode's reward and U for a skill's utility, each call earns:

call                 reward                          baseline
query and actions    r                               GRPO
ranking              NDCG against the order by U     none
new skill            r - max U of the candidates     GRPO, among the new skills

After a step, U <- U + rate (r - U) for every candidate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, NonNegative, Share
from skillrise.envs.instance import EnvCrash
from skillrise.methods.base import TrainingStep
from skillrise.methods.shared.advantages import centred
from skillrise.methods.shared.library import LibraryConfig, WithLibrary, about, by_task, document
from skillrise.skills.library.entries import Entry
from skillrise.types import Call, Episode, Group, Key, Sample, Task, Trial

_QUERY = "Task: {}\nIn a few words, what kind of advice would help with this task?"
_RANK = "Task: {}\n\n{}\n\nList the numbers of these skills, from the most helpful to the least."


class Skill1Config(LibraryConfig):
    shown: int = Field(
        default=5,
        ge=1,
        le=5,
        description="The number of candidate skills that the policy ranks. The solver gets only "
        "the first. The policy chooses among all their orders, so there can be at most five.",
    )
    rank_weight: NonNegative = Field(
        default=0.3,
        description="The weight of the reward for ranking the candidates in the order of their "
        "utility.",
    )
    write_weight: NonNegative = Field(
        default=0.3, description="The weight of the advantage for writing a new skill."
    )
    utility_rate: Share = Field(
        default=0.05,
        description="How far each candidate's utility moves towards the episode's result.",
    )
    keep_corrected: bool = Field(
        default=True,
        description="Also keep the skill that was written after a loss, if its writer was told "
        "the right answer. The paper's tasks tell none, and it keeps a skill only after a win.",
    )
    capacity: Count = Field(
        default=5000,
        description="The most skills in the library. Those with the least utility and use are "
        "retired, and the latest step's go last.",
    )


def ndcg(utilities: Sequence[float]) -> float:
    """The normalised discounted cumulative gain of a ranking, given its utilities in order."""

    def gain(order: Sequence[float]) -> float:
        return sum(max(each, 0) / math.log2(place + 2) for place, each in enumerate(order))

    best = gain(sorted(utilities, reverse=True))
    return gain(utilities) / best if best else 0.0


class Skill1(WithLibrary):
    """Train one policy to query a library, rank what it finds, use the first, and add to it."""

    Config = Skill1Config
    config: Skill1Config
    takes_writer = False

    async def solve(self, agent: Agent, task: Task, key: Key, choice: object = None) -> Episode:
        """Queries, ranks and solves. `Episode.skills` gets all candidates, in ranked order."""
        try:
            goal = (await agent.ask("reset", task, key)).goal
        except EnvCrash as crash:
            return Episode.never_begun(task, crash)
        asides = [await agent.answer(_QUERY.format(goal), (*key, "query"))]
        queries = (asides[0].text, about(task, goal))
        searches = (self.nearest(task, query, self.config.shown) for query in queries)
        hits = next(filter(None, searches), [])
        if len(found := self.fitting(hit.entry for hit in hits)) > 1:
            found, ranking = await _ranked(agent, goal, found, (*key, "rank"))
            asides.append(ranking)
        episode = await agent.solve_recalling(task, lambda _: document(found[:1]), key)
        return replace(episode, skills=tuple(each.name for each in found), asides=tuple(asides))

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        async def writing(place: Key) -> Trial:
            trial = await self.play(agent, tasks, place)
            played = () if trial.crashed else enumerate(trial.episodes)
            jobs = (agent.distil([episode], (*place, k)) for k, episode in played)
            return replace(trial, curations=tuple(await agent.together(jobs)))

        return await agent.together(writing((*key, n)) for n in range(trials))

    def credit(self, group: Group) -> list[Sample]:
        config, samples = self.config, []
        for k, plays in enumerate(by_task(group)):
            wins = [self.reward(episode) / config.win_reward for episode in plays]
            ranked = [[self.library.get(name).utility for name in e.skills or ()] for e in plays]
            news = [win - max(known, default=0) for win, known in zip(wins, ranked, strict=True)]
            solving, writing = (centred(each, divide_by_std=True) for each in (wins, news))
            for n, episode in enumerate(plays):
                query, *ranking = episode.asides
                samples.append(Sample.uniform(query, solving[n], return_=wins[n]))
                samples += self.solving(episode, solving[n], wins[n])
                samples += [
                    Sample.uniform(c, config.rank_weight * ndcg(ranked[n])) for c in ranking
                ]
                samples.append(
                    self.curating(group[n].curations[k], config.write_weight * writing[n], news[n])
                )
        return samples

    async def revise_library(self, step: TrainingStep) -> None:
        config, library = self.config, self.library
        old = {entry.name for entry in library.entries()}
        for episode, written in (
            each for g in step.groups for trial in g for each in trial.steps()
        ):
            win = self.reward(episode) / config.win_reward
            for place, name in enumerate(episode.skills or ()):
                library.rate(name, win, config.utility_rate, uses=place == 0)
            if written and (episode.won or (config.keep_corrected and episode.expected)):
                self.shelve(step, written.document, [episode], utility=0.5)
        # New skills are retired last. By the paper's U log(uses), they would always be the first.
        entries = sorted(
            library.entries(), key=lambda e: (e.name not in old, e.utility * math.log(e.uses + 2))
        )
        for entry in entries[: max(len(entries) - config.capacity, 0)]:
            library.retire(entry.name)


async def _ranked(
    agent: Agent, goal: str, found: list[Entry], key: Key
) -> tuple[list[Entry], Call]:
    orders = {
        " ".join(str(n + 1) for n in order): order for order in permutations(range(len(found)))
    }
    listed = "\n".join(f"{n}. {entry.body}" for n, entry in enumerate(found, start=1))
    call = await agent.answer(_RANK.format(goal, listed), key, tuple(orders))
    return [found[n] for n in orders.get(call.text.strip(), range(len(found)))], call


METHOD = Skill1
