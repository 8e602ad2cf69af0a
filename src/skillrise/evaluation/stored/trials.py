"""A stored trial, with each call joined to the credit that it got."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat

from skillrise.common.storage.records import TrialRecord, read_trials, titles
from skillrise.evaluation.stored.sources import TrialSource
from skillrise.types import Call, Curation, Episode, Trial


@dataclass(frozen=True)
class CreditedCall:
    call: Call
    advantage: float | None
    """The mean over its tokens, or None if the call was not trained on."""
    return_: float | None
    token_advantages: tuple[float, ...] | None
    """None if every token has `advantage`."""


@dataclass(frozen=True)
class CreditedEpisode:
    """An episode, with the rewrite that followed it."""

    title: str
    episode: Episode
    curation: Curation | None
    asides: tuple[CreditedCall, ...]
    turns: tuple[CreditedCall, ...]
    rewrite: CreditedCall | None
    is_shared: bool
    """Whether an earlier trial of the group holds the same episode, as when a method branches."""
    is_rewrite_shared: bool
    has_own_document: bool
    """False if its document is not the one that the trial had so far, as in a control."""

    @property
    def calls(self) -> tuple[CreditedCall, ...]:
        return (*self.asides, *self.turns, *filter(None, [self.rewrite]))

    @property
    def return_(self) -> float | None:
        """The return from its first turn on."""
        return self.turns[0].return_ if self.turns else None

    @property
    def advantage(self) -> float | None:
        """The mean over its turns."""
        known = [turn.advantage for turn in self.turns if turn.advantage is not None]
        return sum(known) / len(known) if known else None


@dataclass(frozen=True, repr=False)
class StoredTrial:
    """A `Trial`, and its place in the run."""

    source: TrialSource
    record: TrialRecord

    def __repr__(self) -> str:
        return f"<{self.title}>"

    @property
    def trial(self) -> Trial:
        return self.record.trial

    @property
    def place(self) -> dict[str, str | int | None]:
        source, record = self.source, self.record
        about = {name: getattr(source, name) for name in ("split", "step", "evaluation", "row")}
        return about | {"group": record.group, "trial": record.number}

    @property
    def title(self) -> str:
        number = f", trial {self.record.number}" * (self.source.split == "train")
        return f"{self.source.title}, group {self.record.group}{number}"

    @property
    def name(self) -> str:
        """What sets it apart from the other trials of its sequence."""
        return self.source.row or f"Trial {self.record.number}"

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys(episode.task.family for episode, _ in self.trial.steps()))

    @cached_property
    def episodes(self) -> list[CreditedEpisode]:
        calls, trial, found = iter(self._calls), self.trial, []
        record, document = self.record, ""
        earlier = (*trial.episodes[: record.shared], *trial.curations[: record.shared_rewrites])
        shared = set(map(id, earlier))
        for title, (episode, curation) in zip(titles(trial), trial.steps(), strict=True):
            asides, turns = (tuple(islice(calls, len(x))) for x in (episode.asides, episode.turns))
            rewrite = next(calls) if curation else None
            origin = id(episode) in shared, id(curation) in shared, episode.document == document
            found.append(CreditedEpisode(title, episode, curation, asides, turns, rewrite, *origin))
            document = (curation or episode).document
        return found

    @property
    def others(self) -> list[CreditedCall]:
        """On a group's first trial, the trained calls that no trial holds."""
        return self._calls[len(self._calls) - len(self.record.others) :]

    @cached_property
    def _calls(self) -> list[CreditedCall]:
        record = self.record
        own = zip(self.trial.calls(), chain(record.advantages, repeat(None)), strict=False)
        returns, by_token = iter(record.returns), iter(record.token_advantages)
        return [
            CreditedCall(call, advantage, next(returns, None), next(by_token, None))
            for call, advantage in (*own, *record.others)
        ]


def stored_trials(source: TrialSource) -> list[StoredTrial]:
    return [StoredTrial(source, record) for record in read_trials(source.file)]


def credit_remarks(trials: Iterable[StoredTrial]) -> Iterator[str]:
    """Says why these trials lack returns or advantages, if they do."""
    listed = list(trials)
    credited = [t.record for t in listed if any(a is not None for a in t.record.advantages)]
    if any(each.source.split != "train" for each in listed):
        yield "Held-out trials are not trained on, so they have no returns or advantages."
    elif any(not record.returns for record in credited):
        yield (
            "An earlier release stored these trials without returns, "
            "and with only the mean advantage of each call's tokens."
        )
    elif credited and all(each is None for record in credited for each in record.returns):
        yield "The method named no returns. Its credit can pass them to solving and curating."
