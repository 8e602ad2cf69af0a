"""Trials on disk: compressed JSONL, one trial a line."""

import gzip
import statistics
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pydantic import TypeAdapter

from skillrise.common.storage.atomic import write_file
from skillrise.errors import InputError, describe
from skillrise.types import Call, Episode, Sample, Trial


@dataclass(frozen=True)
class TrialRecord:
    group: int
    number: int
    trial: Trial
    advantages: tuple[float | None, ...] = ()
    """For each call in order, the mean of its targets, or None if it was not trained on."""
    shared: int = 0
    """How many of its first episodes it shares with an earlier trial of its group."""
    others: tuple[tuple[Call, float], ...] = ()
    """On a group's first trial: trained calls that no trial holds, each with its advantage."""
    returns: tuple[float | None, ...] = ()
    """For each call and then each of `others`, its return, or None if the method gave none."""
    token_advantages: tuple[tuple[float, ...] | None, ...] = ()
    """In the same order, a call's targets, or None if all of its tokens have the same one."""
    shared_rewrites: int = 0
    """Like `shared`, for its first rewrites. Siblings share an attempt, but not its rewrite."""


def credited_records(
    group: int, trials: Sequence[Trial], samples: Sequence[Sample]
) -> Iterator[TrialRecord]:
    credits = {id(s.call): s for s in samples if s.targets and s.is_credit}
    means = {place: _mean_target(sample) for place, sample in credits.items()}
    uneven = {place: s.targets for place, s in credits.items() if len(set(s.targets)) > 1}
    # A value head's targets are returns, so a method that trains one need not name them.
    returns = {id(s.call): _mean_target(s) for s in samples if s.targets and s.term == "value"}
    returns |= {id(s.call): float(s.return_) for s in samples if s.return_ is not None}
    known = {_identity(call) for trial in trials for call in trial.calls()}
    apart = {id(s.call): s.call for s in samples if _identity(s.call) not in known}
    others = tuple((call, means.get(place, 0.0)) for place, call in apart.items())
    held: set[int] = set()
    for number, trial in enumerate(trials):
        advantages = tuple(means.get(id(call)) for call in trial.calls())
        shared, shared_rewrites = (
            len(list(takewhile(held.__contains__, map(id, each))))
            for each in (trial.episodes, trial.curations)
        )
        held.update(map(id, (*trial.episodes, *trial.curations)))
        places = [*map(id, trial.calls()), *(() if number else apart)]
        yield TrialRecord(
            group,
            number,
            trial,
            advantages,
            shared,
            others=() if number else others,
            returns=tuple(map(returns.get, places)),
            token_advantages=tuple(map(uneven.get, places)),
            shared_rewrites=shared_rewrites,
        )


def _mean_target(sample: Sample) -> float:
    return statistics.fmean([sample.targets[i] for i in sample.call.chosen] or sample.targets)


def _identity(call: Call) -> tuple[str, tuple[int, ...]]:
    """Identifies a call by its content, because a call that was rescored is a new object."""
    return call.prompt, call.ids


def titles(trial: Trial) -> list[str]:
    """A title for each episode of the trial, with explorations first."""
    return ["Exploration"] * len(trial.explorations) + [
        f"Task {k}" + f" ({episode.kind})" * bool(episode.kind)
        for k, episode in enumerate(trial.episodes, start=1)
    ]


def verdict(episode: Episode) -> str:
    explored = episode.task.exploring and not episode.error
    return f"covered {episode.score:.0%}" if explored else episode.ending


_RECORD = TypeAdapter(TrialRecord)


def write_trials(path: Path, records: Iterable[TrialRecord]) -> None:
    # A task's `data` is the environment's own and may hold anything; its id finds it again.
    data = {"__all__": {"task": {"data"}}}
    without_data = {"trial": {"episodes": data, "explorations": data}}
    lines = b"".join(_RECORD.dump_json(record, exclude=without_data) + b"\n" for record in records)
    write_file(path, gzip.compress(lines, compresslevel=4, mtime=0))


def read_trials(path: Path) -> list[TrialRecord]:
    try:
        with gzip.open(path) as lines:
            return [_RECORD.validate_json(line) for line in lines]
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({describe(error)}). Choose another step.") from error
