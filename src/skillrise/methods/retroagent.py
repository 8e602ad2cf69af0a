"""RetroAgent (arXiv 2603.08561): reflect after each episode, for a reward and for a lesson.

reward   r + max(0, progress - Phi)        Phi: the task's best success rate in an earlier group
rank     0.6 relevance + 0.4 (u + sqrt(ln(all uses) / max(its uses, 1)))

Progress is the model's own estimate of how much of the task it did, and u is a lesson's utility.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.agents.prompts import history_text
from skillrise.common.config_base import Share
from skillrise.methods.base import TrainingStep
from skillrise.methods.shared.advantages import centred
from skillrise.methods.shared.library import LibraryConfig, WithLibrary, about, by_task, success
from skillrise.methods.shared.pairing import check_halves, half_solver
from skillrise.methods.shared.plays import each_alone
from skillrise.skills.library.entries import Entry, Hit
from skillrise.types import Curation, Episode, Group, Key, Sample, Task, Trial

_CANDIDATES = 50
_PROGRESS = {f"{percent}%": percent / 100 for percent in range(0, 101, 25)}
_QUESTIONS = {"How much of the task is done?": tuple(_PROGRESS), "Was it solved?": ("yes", "no")}


class RetroAgentConfig(LibraryConfig):
    least_relevance: Share = Field(
        default=0.4,
        description="A lesson is shown only if its relevance is at least this. With embeddings, "
        "relevance is the paper's cosine. By words, the best hit always passes.",
    )
    utility_rate: Share = Field(
        default=0.05,
        description="How far a lesson's utility moves towards the result of each episode that was "
        "shown it.",
    )
    train_reflection: bool = Field(
        default=False,
        description="Also train the calls in which the model judges its attempt and writes a "
        "lesson. They earn the episode's reward if the model told correctly whether it won.",
    )


class RetroAgent(WithLibrary):
    """grpo with a bonus for self-judged progress; half of a group reads earlier lessons."""

    Config = RetroAgentConfig
    config: RetroAgentConfig
    takes_writer = False

    @property
    def writes(self) -> bool:
        return self.config.train_reflection

    def check_group(self, trials: int, tasks: int) -> None:
        check_halves(trials)

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        every = math.log(max(self.library.recall("uses", 0), 1))

        def rank(hit: Hit) -> float:
            bonus = math.sqrt(every / max(hit.entry.uses, 1))
            return 0.6 * hit.relevance + 0.4 * (hit.entry.utility + bonus)

        hits = self.nearest(task, about(task, goal), _CANDIDATES)
        hits = [hit for hit in hits if hit.relevance >= self.config.least_relevance]
        return [hit.entry for hit in sorted(hits, key=rank, reverse=True)[: self.config.shown]]

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        async def reflecting(number: int) -> Trial:
            solve = half_solver(agent, partial(self.solve, agent), number)
            trial = await each_alone(solve, tasks, (*key, number))
            if trial.crashed:
                return trial
            jobs = (_reflect(agent, e, (*key, number, k)) for k, e in enumerate(trial.episodes))
            episodes, lessons = zip(*await agent.together(jobs), strict=True)
            return Trial(episodes, lessons)

        return await agent.together(map(reflecting, range(trials)))

    def credit(self, group: Group) -> list[Sample]:
        samples, best = [], self.library.recall("best", {})
        for k, plays in enumerate(by_task(group)):
            wins = [self.reward(episode) / self.config.win_reward for episode in plays]
            claims = (_PROGRESS.get(episode.asides[0].text.strip(), 0) for episode in plays)
            bonuses = (max(claim - best.get(plays[0].task.id, 0), 0) for claim in claims)
            returns = [win + bonus for win, bonus in zip(wins, bonuses, strict=True)]
            for n, advantage in enumerate(centred(returns, divide_by_std=True)):
                samples += self.solving(episode := plays[n], advantage, returns[n])
                if self.config.train_reflection:
                    earned = wins[n] * ((episode.asides[1].text.strip() == "yes") == episode.won)
                    samples += [Sample.uniform(call, earned) for call in episode.asides]
                    samples.append(self.curating(group[n].curations[k], earned))
        return samples

    async def revise_library(self, step: TrainingStep) -> None:
        library, best = self.library, self.library.recall("best", {})
        for plays in (plays for group in step.groups for plays in by_task(group)):
            best[plays[0].task.id] = max(best.get(plays[0].task.id, 0), success(plays) or 0)
        library.keep("best", best)
        uses = sum(len(episode.skills or ()) for episode in step.episodes)
        library.keep("uses", library.recall("uses", 0) + uses)
        for episode, lesson in (each for g in step.groups for trial in g for each in trial.steps()):
            for name in episode.skills or ():
                library.rate(name, episode.won, self.config.utility_rate, uses=1)
            self.shelve(step, lesson.document if lesson else "", [episode], utility=0.5)


async def _reflect(agent: Agent, episode: Episode, key: Key) -> tuple[Episode, Curation]:
    """The model judges its attempt without being told the result, and then writes a lesson."""
    history = history_text(episode.opening, episode.turns, len(episode.turns))
    asides = [
        await agent.answer(
            f"Task: {episode.goal}\n{history}{question}", (*key, "judge", n), options
        )
        for n, (question, options) in enumerate(_QUESTIONS.items())
    ]
    return replace(episode, asides=tuple(asides)), await agent.distil([episode], key)


METHOD = RetroAgent
