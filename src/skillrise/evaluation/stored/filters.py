"""Chooses trials by family, outcome and text."""

from dataclasses import dataclass

from skillrise.errors import InputError, suggest
from skillrise.evaluation.stored.trials import CreditedEpisode, StoredTrial
from skillrise.types import Ending

OUTCOMES = ("won", "lost", "out-of-turns", "crashed", "malformed")


def outcomes_of(played: CreditedEpisode) -> list[str]:
    """Running out of turns is also a loss. An exploration has no goal to win or lose."""
    episode, curation = played.episode, played.curation
    ending, has_goal = episode.ending, not episode.task.exploring
    holds = (
        has_goal and episode.won,
        has_goal and ending in (Ending.LOST, Ending.OUT_OF_TURNS),
        has_goal and ending is Ending.OUT_OF_TURNS,
        ending is Ending.CRASHED,
        any(turn.action is None for turn in episode.turns) or bool(curation and curation.fault),
    )
    return [name for name, is_so in zip(OUTCOMES, holds, strict=True) if is_so]


def _texts(played: CreditedEpisode) -> list[str | None]:
    """Not the prompts, whose rules and examples would match in every trial. See filters.js."""
    episode, curation = played.episode, played.curation
    return [
        *(episode.task.id, episode.goal, episode.opening, episode.document, episode.feedback),
        episode.error or episode.reason,
        *(text for turn in episode.turns for text in (turn.action, turn.result)),
        *(text for each in played.calls for text in (each.call.text, each.call.reasoning)),
        curation.fault if curation else None,
    ]


@dataclass(frozen=True)
class TrialFilter:
    """A trial matches if one of its episodes, with the rewrite after it, meets every condition."""

    family: str | None = None
    outcome: str | None = None
    text: str | None = None

    def __post_init__(self) -> None:
        if self.outcome is not None and self.outcome not in OUTCOMES:
            raise InputError(
                f'there is no outcome "{self.outcome}". {suggest(str(self.outcome), OUTCOMES)}'
            )

    def __bool__(self) -> bool:
        return bool(self.family is not None or self.outcome or self.text)

    def matches(self, trial: StoredTrial) -> bool:
        return not self or any(map(self._meets, trial.episodes))

    def _meets(self, played: CreditedEpisode) -> bool:
        wanted = (self.text or "").lower()
        return (
            self.family in (None, played.episode.task.family)
            and self.outcome in (None, *outcomes_of(played))
            and (not wanted or any(wanted in text.lower() for text in _texts(played) if text))
        )
