"""`load_trials` and `load_metrics`: a run's records in Python. Neither loads torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from skillrise.common.display import Record
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.trackers import flat_metrics
from skillrise.errors import InputError, counted, suggest
from skillrise.evaluation.stored import flat
from skillrise.evaluation.stored.filters import TrialFilter
from skillrise.evaluation.stored.sources import TrialSource, chosen_sources
from skillrise.evaluation.stored.tokens import Vocabulary
from skillrise.evaluation.stored.trials import StoredTrial, stored_trials
from skillrise.types import Split

_KINDS = ("warm start", "train", "validation")


class Trials:
    """Some of a run's trials. Iterating reads one file at a time, so a long run fits in memory.

    Each item has the `trial` itself, which is a `Trial`, and its `place` in the run as a dict.
    """

    def __init__(self, run: RunFolder, sources: Sequence[TrialSource], wanted: TrialFilter) -> None:
        self._run, self._sources, self._wanted = run, sources, wanted

    def __repr__(self) -> str:
        return f"<Trials of {self._run.path}, in {counted(len(self._sources), 'file')}>"

    def __iter__(self) -> Iterator[StoredTrial]:
        for source in self._sources:
            yield from filter(self._wanted.matches, stored_trials(source))

    def records(self, per: Literal["episode", "call", "token"] = "episode") -> list[Record]:
        """One flat dict for each episode, call or response token of these trials."""
        readers: dict[str, Callable[[StoredTrial], Iterable[Record]]] = {
            "episode": flat.episode_records,
            "call": flat.call_records,
            "token": partial(flat.token_records, vocabulary=Vocabulary(self._run)),
        }
        if per not in readers:
            raise InputError(f'there are no records per "{per}". {suggest(str(per), readers)}')
        about: Record = {"run": str(self._run.path)}
        return [about | record for trial in self for record in readers[per](trial)]


def load_trials(
    run: str | Path,
    *,
    split: Split | None = None,
    step: int | None = None,
    evaluation: str | None = None,
    row: str | None = None,
    family: str | None = None,
    outcome: str | None = None,
    text: str | None = None,
) -> Trials:
    """The stored trials of a run, in the order of their steps. By default, all those of training.

    - `split` is "train", "validation" or "test". The test trials are those that `evaluate` stored.
    - `evaluation` is the name of a folder in the run's evaluations/, or a part of that name.
    - `row` is a row of an evaluation, such as "after RL" or "document withheld".
    - `family`, `outcome` and `text` keep the trials in which one episode meets all that are given.
      An outcome is "won", "lost", "out-of-turns", "crashed" or "malformed".
    """
    folder, wanted = RunFolder.at(run), TrialFilter(family, outcome, text)
    sources = chosen_sources(folder, split, step, evaluation, row)
    return Trials(folder, sorted(sources, key=lambda source: source.step), wanted)


def load_metrics(run: str | Path, kind: str | None = None) -> list[Record]:
    """One flat dict for each logged step. `kind` is "warm start", "train" or "validation".

    Lists and objects are spread out, as in "success_by_position/2" and "method/NAME".
    """
    if kind is not None and kind not in _KINDS:
        raise InputError(f'there are no metrics of the kind "{kind}". {suggest(str(kind), _KINDS)}')
    folder = RunFolder.at(run)
    folder.manifest()
    records: list[Record] = []
    for row in (row for row in folder.metrics() if kind in (None, row.get("kind"))):
        about: Record = {"run": str(folder.path)}
        if losses := row.pop("losses", None):
            steps = enumerate(losses, start=1)
            records += [about | row | {"warm_start_step": n, "loss": loss} for n, loss in steps]
        else:
            records.append(about | flat_metrics(row))
    return records
