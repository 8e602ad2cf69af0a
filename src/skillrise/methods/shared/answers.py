"""Lets a library's writer read right answers, and keeps each from the task that it belongs to.

A writer that is told nothing after a loss can only note the wrong reply. But a task may be drawn
again, and a skill that held its answer would then reward copying.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from skillrise.agents.agent import Agent
from skillrise.common.seeds import seed_for
from skillrise.envs.task_files.table import fold
from skillrise.skills.library.entries import TOLD, Entry
from skillrise.types import Curation, Episode, Key, Task


def told_tasks(episodes: Iterable[Episode]) -> str:
    """The note `TOLD` for a skill that was written from these attempts."""
    told = (each for each in episodes if each.expected or each.feedback)
    return " ".join(sorted({mark for each in told for mark in _marks(each.task.id, each.goal)}))


def gives_away(entry: Entry, tasks: Iterable[Task]) -> bool:
    """A table may ask the same question in two families, under two ids."""
    if not (told := set(entry.notes.get(TOLD, "").split())):
        return False
    return any(told & _marks(task.id, str(task.data.get("question", ""))) for task in tasks)


def _marks(*texts: str) -> set[str]:
    """Digests, so that an exported skill names no task."""
    return {f"{seed_for(fold(text)):012x}"[:12] for text in texts if text}


async def distil(writer: Agent, episodes: Sequence[Episode], key: Key) -> Curation:
    """Where answers are told, the skills that the attempts held are not read: they hold others."""
    hides = bool(told_tasks(episodes))
    return await writer.distil([replace(e, document="") if hides else e for e in episodes], key)
