"""The base of the methods with a library. They read it in play, and change it only after a step."""

import statistics
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, PathSetting
from skillrise.common.extras import require_extra
from skillrise.envs.base import Environment
from skillrise.errors import InputError, counted
from skillrise.methods.base import Method, MethodConfig, TrainingStep
from skillrise.methods.shared.answers import distil, gives_away, told_tasks
from skillrise.methods.shared.plays import each_alone, in_turn
from skillrise.skills.library.database import LIBRARY_FILE
from skillrise.skills.library.entries import GENERAL, TOLD, Entry, Hit, Origin
from skillrise.skills.library.opening import starting_library
from skillrise.skills.library.retrieval import Retrieval, within_budget
from skillrise.skills.library.store import MOST_HITS, Library
from skillrise.types import Episode, Group, Key, Task, Trial

Choice = Callable[[str], Sequence[Entry]]
"""Given a task's goal, returns the skills to show."""


class LibraryConfig(MethodConfig):
    """The methods that keep a library of skills share these keys.

    `skill0` and `skill-sd` choose skills by family, and never search.
    """

    library: PathSetting = Field(
        default=None,
        description="Start from a copy of this library, run, or folder of skills. Unless set, the "
        "library starts empty.",
    )
    retrieval: Retrieval = Field(
        default="words",
        description='How the library is searched: by "words" (BM25), by "embeddings" as in the '
        'papers, or by "both". Embeddings need the extra `embeddings`.',
    )
    shown: Count = Field(
        default=3, description="The most skills that one search puts in the solver's prompt."
    )
    skill_tokens: Count = Field(
        default=1000,
        description="The most tokens that those skills may take together. A skill that is longer "
        "than this is never shown, and training says how many there are.",
    )


class WithLibrary(Method):
    """Shows the solver skills from a library, which is saved in every checkpoint."""

    config: LibraryConfig
    guards_answers = True

    def __init__(self, config: MethodConfig) -> None:
        super().__init__(config)
        self.library = Library()

    def check_env(self, env: Environment) -> None:
        if self.config.retrieval != "words":
            require_extra("embeddings", "torch", "transformers")

    def restore(self, checkpoint: Path | None) -> None:
        path = checkpoint / LIBRARY_FILE if checkpoint else self.config.library
        earlier, self.library = self.library, starting_library(Path(path)) if path else Library()
        self.library.reuse_vectors(earlier)  # a player restores before every step
        if not checkpoint:
            self.library.forget_method()
            if (entries := self.library.entries()) and not self.fitting(entries):
                raise InputError(f"no skill of {path} fits in method.skill_tokens. Raise that.")
        self.library.freeze()

    def remarks(self) -> list[str]:
        unfit = sum(not self.fitting([entry]) for entry in self.library.entries())
        return [f"Over method.skill_tokens, so never shown: {counted(unfit, 'skill')}."] * bool(
            unfit
        )

    def metrics(self, trials: Sequence[Trial]) -> dict[str, float | None]:
        held = [bool(episode.skills) for trial in trials for episode in trial.episodes]
        share = statistics.fmean(held) if held else None
        return {"skills": len(self.library.entries()), "with_skills": share}

    def save(self, checkpoint: Path) -> None:
        self.library.save(checkpoint / LIBRARY_FILE)

    async def after_step(self, step: TrainingStep) -> None:
        self.library.freeze(False)
        await self.revise_library(step)
        self.library.freeze()

    @abstractmethod
    async def revise_library(self, step: TrainingStep) -> None:
        """Adds, rates and retires skills. The library is writable only during this call."""

    def general(self, task: Task, goal: str, count: int) -> list[Entry]:
        """All the general skills, or the nearest if there are more than `count`."""
        oldest = self.library.entries(family=GENERAL, limit=count + 1)
        hits = self.nearest(task, about(task, goal), count, GENERAL) if oldest[count:] else []
        return [hit.entry for hit in hits] or oldest[:count]

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        """The skills that `play` shows for a task, as in validation and evaluation."""
        return [hit.entry for hit in self.nearest(task, about(task, goal), self.config.shown)]

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        return await each_alone(
            lambda task, place: self.solve(agent, task, place), tasks, key, until_won
        )

    async def demonstrate(self, agent: Agent, tasks: Sequence[Task], key: Key) -> Trial:
        """Plays as `skillrise` does. With an empty library, `play` would demonstrate no skill."""
        return await in_turn(agent, tasks, key, False, agent.curate)

    async def solve(
        self, agent: Agent, task: Task, key: Key, choice: Choice | None = None
    ) -> Episode:
        shown: list[Entry] = []

        def recall(goal: str) -> str:
            shown.extend(self.fitting(choice(goal) if choice else self.choose(task, goal), task))
            return document(shown)

        episode = await agent.solve_recalling(task, recall, key)
        return replace(episode, skills=tuple(entry.name for entry in shown))

    def nearest(
        self, task: Task, query: str, count: int, family: str | None = None, pool: str | None = None
    ) -> list[Hit]:
        """Searches by relevance alone, because each method weighs utility in its own way.

        A skill that would give the task away is passed over, so that it takes no other's place.
        """
        by, limit = self.config.retrieval, count
        search = partial(self.library.search, by=by, utility_weight=0, family=family, pool=pool)
        while True:
            hits = search(query, limit)
            fair = [hit for hit in hits if not gives_away(hit.entry, [task])][:count]
            if len(fair) == count or len(hits) < limit or limit == MOST_HITS:
                break
            limit = min(2 * limit, MOST_HITS)
        best = fair[0].relevance if fair and by == "words" else 1  # words rate against the best
        return [replace(hit, relevance=hit.relevance / best) for hit in fair]

    def fitting(self, entries: Iterable[Entry], *tasks: Task) -> list[Entry]:
        """Those of the skills, in order, that fit in `method.skill_tokens` together.

        A skill is left out if its writer was told the answer to one of the `tasks`.
        """
        fair = (each for each in entries if not gives_away(each, tasks))
        return within_budget(fair, lambda entry: entry.body, self.config.skill_tokens)

    def shelve(
        self,
        step: TrainingStep,
        text: str,
        sources: Sequence[Episode],
        seen: str = "",
        *,
        pool: str = "",
        utility: float = 0.0,
        family: str | None = None,
    ) -> Entry | None:
        """Adds a skill to the library, unless it is empty or its family already has that text.

        `sources` are the attempts that its writer read. Its description, which searches match, is
        the task of the last, and the observation `seen`.
        """
        source = sources[-1]
        family = source.task.family if family is None else family
        if not text or self.library.holds_text(text, family, pool):
            return None
        entry = self.library.add(
            f"{family or 'general'} {pool} {step.number}",
            about(source.task, source.goal, seen),
            text,
            family=family,
            pool=pool,
            utility=utility,
            origin=Origin(step.run, source.task.id, step.number),
        )
        if told := told_tasks(sources):
            self.library.note(entry.name, **{TOLD: told})
        return entry

    async def stock(self, step: TrainingStep) -> None:
        """Writes a first skill for each family that has none. The papers assume a given bank."""
        sources = {GENERAL: step.episodes} | by_family(step.episodes)
        wanted = [
            (family, own)
            for family, own in sources.items()
            if own and not self.library.entries(family=family, retired=True, limit=1)
        ]
        jobs = (distil(step.writer, best_few(own), (*step.key, "stock", f)) for f, own in wanted)
        for (family, own), written in zip(wanted, await step.agent.together(jobs), strict=True):
            self.shelve(step, written.document, best_few(own), family=family)


def about(task: Task, goal: str, seen: str = "") -> str:
    """Describes a situation, both as a search query and as a new skill's description."""
    return " ".join(f"{task.family}: {goal} {seen}".split())[:1000]


def document(entries: Iterable[Entry]) -> str:
    """The general skills come first, so that those of the task's family stand nearest to it."""
    ordered = sorted(entries, key=lambda entry: entry.family != GENERAL)
    return "\n".join(dict.fromkeys(entry.body.strip() for entry in ordered))


def by_family(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    found: dict[str, list[Episode]] = {}
    for episode in episodes:
        found.setdefault(episode.task.family, []).append(episode)
    return found


def by_task(group: Group) -> list[list[Episode]]:
    """The plays of each task of a group whose trials all played every task."""
    return [list(plays) for plays in zip(*(trial.episodes for trial in group), strict=True)]


def best_few(episodes: Sequence[Episode]) -> list[Episode]:
    """The first failure and then the first success, if there are any. Crashes are skipped."""
    whole = [each for each in episodes if not each.error]
    return [each for won in (False, True) for each in [e for e in whole if e.won == won][:1]]


def success(episodes: Iterable[Episode]) -> float | None:
    wins = [episode.won for episode in episodes]
    return statistics.fmean(wins) if wins else None
