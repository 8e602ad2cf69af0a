"""SLIM (arXiv 2605.10923): GRPO, while audits retain, retire or add to the skills.

An audit measures d = success with a skill - success with it left out, on validation tasks. The
skill's utility then becomes u <- 0.9 u + 0.1 d.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field, TypeAdapter

from skillrise.common.config_base import Count, CountOrOff
from skillrise.methods.base import TrainingStep
from skillrise.methods.baselines.grpo import Grpo, GrpoConfig
from skillrise.methods.shared.answers import distil
from skillrise.methods.shared.library import LibraryConfig, WithLibrary, about
from skillrise.methods.shared.pairing import paired
from skillrise.skills.library.entries import GENERAL, Entry
from skillrise.types import Call, Episode, Key, Task, Turn

_AUDITED, _WEAK_AUDITS, _FAILURES_KEPT, _SKILLS_ADDED = 4, 3, 3, 2
_GENERAL_SHOWN = 6
_USELESS, _USEFUL, _FAILING = 0.001, 0.03, 0.4
_EPISODES = TypeAdapter(list[Episode])


class SlimConfig(LibraryConfig, GrpoConfig):
    audit_every: Count = Field(
        default=5,
        description="Once in this many steps, the general skills and the four most used others are "
        "audited: validation tasks are played with and without them.",
    )
    least_uses: CountOrOff = Field(
        default=30,
        description="A skill that seems useless in three audits in a row is retired only once it "
        "has been shown this many times.",
    )
    least_failures: Count = Field(
        default=20,
        description="New skills are written from a skill's failures only once it has been shown "
        "in this many lost episodes.",
    )


def fate(
    entry: Entry, won: float, peers: Sequence[Entry], config: SlimConfig
) -> Literal["retire", "expand", "retain"]:
    """What an audit decides. `won` is the success rate with the skill; `peers` share its family."""
    if entry.notes.get("weak_audits", 0) >= _WEAK_AUDITS and entry.uses >= config.least_uses:
        return "retire"
    failing = won < _FAILING and entry.notes.get("failures", 0) >= config.least_failures
    return "expand" if failing and all(e.utility < _USEFUL for e in (entry, *peers)) else "retain"


class Slim(WithLibrary, Grpo):
    """grpo with skills that are audited by leaving them out, and then kept, retired or added to."""

    Config = SlimConfig
    config: SlimConfig
    needs_validation = True

    def choose(self, task: Task, goal: str) -> Sequence[Entry]:
        own = self.nearest(task, about(task, goal), self.config.shown, task.family)
        return [*(hit.entry for hit in own), *self.general(task, goal, _GENERAL_SHOWN)]

    async def revise_library(self, step: TrainingStep) -> None:
        library = self.library
        for episode in step.episodes:
            for name in episode.skills or ():
                library.rate(name, uses=1)
                if not episode.won:
                    notes = library.get(name).notes
                    latest = [*notes.get("failed", []), _bare(episode)][-_FAILURES_KEPT:]
                    library.note(name, failures=notes.get("failures", 0) + 1, failed=latest)
        if step.number % self.config.audit_every == 0:
            others = sorted((e for e in library.entries() if e.family), key=lambda e: -e.uses)
            blocks = [library.entries(family=GENERAL), *([each] for each in others[:_AUDITED])]
            for block in filter(None, blocks):
                await self._audit(step, {entry.name for entry in block})
        await self.stock(step)

    async def _audit(self, step: TrainingStep, names: set[str]) -> None:
        async def with_them(task: Task, key: Key) -> Episode:
            episode = await self.solve(step.agent, task, key)
            shown = names.intersection(episode.skills or ())
            return episode if shown else replace(episode, error="it was not shown")

        async def without(task: Task, key: Key) -> Episode:
            def rest(goal: str) -> list[Entry]:
                return [each for each in self.choose(task, goal) if each.name not in names]

            return await self.solve(step.agent, task, key, rest)

        library, family = self.library, self.library.get(min(names)).family
        tasks = [task for task in step.validation() if family in (GENERAL, task.family)]
        if not (pairs := await paired(step.agent, tasks, with_them, without, step.key)):
            return
        for name in sorted(names):
            library.measure(name, pairs.gains if len(names) == 1 else ())
            library.rate(name, pairs.gain, 0.1)
        entry = library.get(min(names, key=lambda name: (-library.get(name).uses, name)))
        weak = entry.notes.get("weak_audits", 0) + 1 if entry.utility < _USELESS else 0
        library.note(entry.name, weak_audits=weak)
        won, peers = sum(pairs.with_it) / len(pairs.with_it), library.entries(family=family)
        # The general skills are audited as one block, and the most used of them decides for all.
        decided = fate(library.get(entry.name), won, peers, self.config)
        for name in sorted(names) if decided == "retire" else ():
            library.retire(name)
        if decided == "expand":
            failed = _EPISODES.validate_python(entry.notes["failed"])
            library.note(entry.name, failures=0)
            for n in range(_SKILLS_ADDED):
                written = await distil(step.writer, failed, (*step.key, entry.name, n))
                self.shelve(step, written.document, failed, family=family)


def _bare(episode: Episode) -> object:
    """The episode as JSON, without the tokens and other parts that a writer does not read."""
    turns = tuple(Turn(Call("solve", "", ""), turn.action, turn.result) for turn in episode.turns)
    bare = replace(
        episode, task=Task(episode.task.id, episode.task.family), turns=turns, document=""
    )
    return _EPISODES.dump_python([bare], mode="json")[0]


METHOD = Slim
