"""The runs of a report, gathered into series whose runs differ only in their seed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError
from skillrise.evaluation.comparison.folder import CompareFolder
from skillrise.evaluation.comparison.results import Comparison
from skillrise.evaluation.results import Evaluation
from skillrise.evaluation.stored.sources import prominence, read_evaluations
from skillrise.runtime.config import RunConfig, flatten
from skillrise.runtime.resume import changeable

_KEYS_IN_A_NAME = 2


@dataclass(frozen=True)
class Run:
    """Each file is read once, so that a live run shows one state throughout."""

    folder: RunFolder

    @cached_property
    def config(self) -> dict[str, Any]:
        return flatten(self.folder.manifest().config)

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return self.folder.metrics()

    def rows(self, kind: str) -> list[dict[str, Any]]:
        return [row for row in self.metrics if row.get("kind") == kind]

    @cached_property
    def evaluations(self) -> dict[Path, Evaluation]:
        """Newest first."""
        return read_evaluations(self.folder)

    def variations(self) -> list[list[Evaluation]]:
        """Groups of evaluations that differ only in `method.test_*` keys, oldest first."""
        alike: dict[str, list[Evaluation]] = {}
        for file, each in reversed(self.evaluations.items()):
            config = flatten(json.loads(file.read_bytes()).get("config", {}))
            fixed = {k: v for k, v in config.items() if not k.startswith("method.test_")}
            alike.setdefault(json.dumps([each.step, each.split, each.mode, fixed]), []).append(each)
        return list(alike.values())

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """The one to show. Of two that are equally prominent, it is the newer."""
        return max(self.evaluations.values(), key=prominence, default=None)


@dataclass(frozen=True)
class Series:
    name: str
    runs: Sequence[Run]

    def alike_evaluations(self) -> list[Evaluation]:
        """Those with the same mode, split and length as the first, so that they can be averaged."""
        found = [run.evaluation for run in self.runs if run.evaluation]
        kinds = [(each.mode, each.split, each.length) for each in found]
        return [each for each, kind in zip(found, kinds, strict=True) if kind == kinds[0]]


def gather(paths: Sequence[str | Path]) -> tuple[list[Series], list[Comparison]]:
    """No two series get the same name, because a figure tells its curves apart by name."""
    series: list[Series] = []
    comparisons: list[Comparison] = []
    alike: dict[str, list[Run]] = {}
    folders = {(each := RunFolder.at(path)).path.resolve(): each for path in paths}.values()
    are_several = sum(CompareFolder(folder.path).exists() for folder in folders) > 1
    for folder in folders:
        if (compared := CompareFolder(folder.path)).exists():
            labels, rows = compared.manifest().labels, compared.runs().items()
            end = f", {_place(folder)}" * are_several
            series += [Series(labels.get(n, n) + end, list(map(Run, runs))) for n, runs in rows]
            comparisons += [_suffixed(result, end)] if (result := compared.result()) else []
        else:
            run = Run(folder)
            recipe = [_recipe(run), folder.manifest().tasks_digest]
            peers = alike.get(key := json.dumps(recipe, sort_keys=True), [])
            repeats = any(peer.config["seed"] == run.config["seed"] for peer in peers)
            alike.setdefault(str(folder.path) if repeats else key, []).append(run)
    firsts = [runs[0] for runs in alike.values()]
    names = [_name(first, firsts) for first in firsts]
    taken = [*names, *(each.name for each in series)]
    for name, runs in zip(names, alike.values(), strict=True):
        end = f", {_place(runs[0].folder)}" * (taken.count(name) > 1)
        series.append(Series(name + end, runs))
    if not series:
        raise InputError("there is no run to report on. Give a run's folder, or a comparison's.")
    return series, comparisons


def _place(folder: RunFolder) -> str:
    return "/".join(folder.path.absolute().parts[-2:])


def _suffixed(result: Comparison, end: str) -> Comparison:
    standings = tuple(replace(each, label=each.shown + end) for each in result.standings)
    bases = tuple(replace(each, label=each.label + end) for each in result.bases)
    return replace(result, standings=standings, bases=bases)


def _recipe(run: Run) -> dict[str, Any]:
    # An older run lacks the newer keys of these sections, and trained as their defaults do.
    config = flatten(RunConfig().stored(("learner", "train"))) | run.config
    free = changeable(config["learner.schedule"])
    return {k: v for k, v in config.items() if k != "seed" and not k.startswith(free)}


def _name(run: Run, all_runs: Sequence[Run]) -> str:
    """Its method, and what sets it apart from other runs of that method."""
    method, recipe = run.config["method.name"], _recipe(run)
    peers = [_recipe(each) for each in all_runs if each.config["method.name"] == method]
    keys = sorted({k for peer in peers for k in recipe | peer if recipe.get(k) != peer.get(k)})
    details = [f"{key} {recipe.get(key, 'unset')}" for key in keys]
    details = details if len(details) <= _KEYS_IN_A_NAME else [run.folder.path.absolute().name]
    return ", ".join([Path(method).name, *details])
