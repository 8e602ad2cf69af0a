"""Lets a library's writer read right answers, and keeps each from the task that it belongs to.

A writer that is told nothing after a loss can only note the wrong reply. But a task may be drawn
again, and a skill that held its answer would then reward copying.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from skillrise.agents.agent import Agent
from skillrise.skills.library.entries import Entry
from skillrise.types import Curation, Episode, Key, Task

TOLD = "told"
"""A skill's note with the ids of the tasks whose answers its writer may have read."""


def told_tasks(episodes: Iterable[Episode]) -> list[str]:
    return sorted({each.task.id for each in episodes if each.expected or each.feedback})


def gives_away(entry: Entry, tasks: Iterable[Task]) -> bool:
    return any(task.id in entry.notes.get(TOLD, ()) for task in tasks)


async def distil(writer: Agent, episodes: Sequence[Episode], key: Key) -> Curation:
    """Where answers are told, the skills that the attempts held are not read: they hold others."""
    hides = bool(told_tasks(episodes))
    return await writer.distil([replace(e, document="") if hides else e for e in episodes], key)
