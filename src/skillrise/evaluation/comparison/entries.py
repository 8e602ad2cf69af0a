"""What one config asks to compare, and whether that would be fair."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillrise.common.plugins.importing import one_job
from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, suggest
from skillrise.evaluation.comparison.budgets import BUDGET_KEYS, check_budgets, check_lengths
from skillrise.evaluation.comparison.folder import Listing
from skillrise.evaluation.comparison.grid import GRID, Axis, read_grid
from skillrise.evaluation.comparison.labels import checked_label
from skillrise.evaluation.comparison.row import ComparedMethod, SharedTest
from skillrise.methods import known_methods
from skillrise.runtime.checks.flags import (
    idle_in_training,
    refuse_fixed,
    refuse_idle,
    refuse_unread,
)
from skillrise.runtime.config import CompareConfig, RunConfig
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.config_migration import defaults_of
from skillrise.runtime.origins import GivenValue, Origins

MOST_ROWS = 200
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")  # it names a folder
_SETTINGS = "compare.settings."
_OF_TRAINING = ("env.", "learner.", "train.", "warm_start.", "model.lora_", "model.tuning")
_SHARED = ("seed", "eval.", "compare.", "env.test_split", "env.test_seeds")


def check_entries(
    entries: Sequence[ComparedMethod], folder: Path, compare: CompareConfig
) -> SharedTest:
    """Checks each row, and that all get the same test."""
    first, *others = [entry.check(folder, compare) for entry in entries]
    for entry, test in zip(entries[1:], others, strict=True):
        if (test.unit, test.settings) != (first.unit, first.settings):
            raise InputError(
                f"{entry.shared.source}: {entries[0].name} and {entry.name} would get "
                "different tasks, or be evaluated differently. For a task file, set "
                "env.sequence_length."
            )
    return first


@one_job()
def read_entries(
    loader: ConfigLoader, begun: Sequence[RunFolder] = (), listing: Listing | None = None
) -> tuple[CompareConfig, list[ComparedMethod]]:
    """The [compare] section and its rows. `begun` and `listing` are what its folder holds."""
    if listing:
        loader = loader.with_defaults({"compare.base_model": listing.base_model})
    compare = loader.section("compare", CompareConfig)
    refuse_unread(loader, "compare")
    shared, axes = loader.without(*loader.keys_under("compare")), read_grid(loader)
    entries = _listed(loader, shared, compare, axes)
    for axis in axes:
        entries = _crossed(entries, axis, shared)
    with loader.blame("compare.methods", *loader.keys_under(GRID)):
        _check_distinct(entries)
    own_keys = {entry.name: list(entry.own.given) for entry in entries}
    stored = {run.path.parent.name: defaults_of(run.manifest().config) for run in reversed(begun)}
    env_keys = listing.env_keys if listing else {}
    entries = [
        replace(e, shared=shared.with_defaults(_defaults(e.name, own_keys, stored, env_keys)))
        for e in entries
    ]
    for key in shared.keys_under("method."):
        if not any(key in entry.settings.keys_under("method.") for entry in entries):
            with loader.blame(key):
                raise InputError(f"none of the compared methods has {key}. Remove it.")
    configs = {entry.name: entry.config(0) for entry in entries}
    # A key of the grid must do something, as a flag must.
    asked = Origins(loader.source, {**shared.given, **_as_flags(axes)})
    refuse_idle(asked, *(idle_in_training(each, shared.flags()) for each in configs.values()))
    refuse_fixed(shared, *(entry.settings.method() for entry in entries))
    with loader.blame("compare.methods", *loader.keys_under(GRID)):
        for alike in _on_one_budget(entries, configs):
            check_budgets(alike)
        check_lengths(configs)
    return compare, entries


def _listed(
    loader: ConfigLoader, shared: ConfigLoader, compare: CompareConfig, axes: Sequence[Axis]
) -> list[ComparedMethod]:
    """The rows of `compare.methods`. A grid alone varies the config's own method."""
    names = [name.strip().lower() for name in compare.methods]
    with loader.blame("compare.methods"):
        _check_names(names, bool(axes))
    for name, table in compare.settings.items():
        keys = loader.keys_under(f"{_SETTINGS}{name.lower()}")
        # --compare.methods may select some of the file's rows, and leave others' settings unused.
        unpicked = loader.is_flag("compare.methods") and not any(map(loader.is_flag, keys))
        with loader.blame(*keys):
            if name.lower() not in names and not unpicked:
                raise InputError(f'"{name}" has settings, but is not in compare.methods. Add it.')
            if not isinstance(table, dict):
                raise InputError(f"{_SETTINGS}{name} must be a table. Write [{_SETTINGS}{name}].")
    with loader.blame("compare.seeds"):
        seeds = _distinct(compare.seeds)
    if names:
        return [_entry(name, loader, shared, seeds, len(names) == 1) for name in names]
    # Under its method's name, so that listing that method later finds the same folders.
    method = shared.given.get("method.name")
    name = str(method.value).lower() if method else RunConfig().method.name
    is_named = name in known_methods() and axes[0].key != "method.name"
    return [ComparedMethod(name if is_named else "", "", seeds, shared, ConfigLoader())]


def _check_names(names: Sequence[str], has_grid: bool) -> None:
    if not (names or has_grid):
        raise InputError('there is nothing to compare. Add [compare] with methods = ["grpo", ...].')
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(
                f'"{name:.80}" cannot name a row. Use up to 40 letters, digits, - and _. For your '
                'own method, list a name, and set method = "FILE.py" under '
                "[compare.settings.NAME]. Other text can be its label there."
            )
        if names.count(name) > 1:
            raise InputError(f'"{name}" is listed twice. Remove one.')


def _entry(
    name: str, loader: ConfigLoader, shared: ConfigLoader, seeds: tuple[int, ...], alone: bool
) -> ComparedMethod:
    own, title = loader.lifted(f"{_SETTINGS}{name}."), "" if alone else name
    if "seeds" in own.given:
        with own.blame("seeds"):
            seeds = _distinct(own.only("seeds").section("", CompareConfig).seeds)
    if "label" in own.given:
        with own.blame("label"):
            title = checked_label(own.given["label"].value)
    own = own.without("seeds", "label")
    for key in (key for prefix in _SHARED for key in own.keys_under(prefix)):
        with own.blame(key):
            raise InputError(f"all methods share {key}. Set it outside [compare.settings].")
    if name in known_methods():
        own = ConfigLoader().override({"method.name": name}, loader.source) | own
    elif not own.keys_under(""):
        with loader.blame("compare.methods"):
            raise InputError(f'no method "{name}". {suggest(name, known_methods())}')
    return ComparedMethod(name, title, seeds, shared, own)


def _distinct(seeds: Sequence[int]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise InputError("a seed is listed twice, and would repeat the same run. Remove one.")
    return tuple(seeds)


def _crossed(
    entries: Sequence[ComparedMethod], axis: Axis, shared: ConfigLoader
) -> list[ComparedMethod]:
    """A row stays one row if it sets the key itself, or if its method has no use for it."""

    def takes(entry: ComparedMethod) -> bool:
        method, (section, _, rest) = (entry.shared | entry.own).method(), key.partition(".")
        has_key = section != "method" or rest.partition(".")[0] in method.Config.model_fields
        is_idle = method.fixes.get("train.steps") == 0 and key.startswith(_OF_TRAINING)
        return has_key and not (is_idle or key in entry.own.given or key in method.fixes)

    key, as_flag = axis.key, Origins(shared.source, _as_flags([axis]))
    with as_flag.blame(key):
        if key.startswith(_SHARED):
            instead = "List the seeds in compare.seeds" if key.startswith("seed") else "Remove it"
            raise InputError(f"all rows share {key}, so the grid cannot vary it. {instead}.")
        if key.startswith("learn."):
            raise InputError(f"the grid cannot vary {key}, which changes no training. Remove it.")
        if shared.is_flag(key) and not key.startswith("env."):  # that flag still sets the test
            raise InputError(f"the grid would overrule --{key}. Pass --{GRID}{key} with a list.")
        if not any(taking := [takes(entry) for entry in entries]):
            entries[0].at(axis.values[0]).config(0)  # it says best what is wrong with a typo
            raise InputError(
                f"the grid's {key} would change no row, as each row sets that key itself or has "
                "no use for it. Remove it."
            )
        if (rows := sum(len(axis.values) if each else 1 for each in taking)) > MOST_ROWS:
            raise InputError(
                f"with {key}, the grid reaches {rows:,} rows, and the limit is {MOST_ROWS}. List "
                "fewer values, or split it into several comparisons."
            )
    return [
        row
        for entry, is_taken in zip(entries, taking, strict=True)
        for row in (map(entry.at, axis.values) if is_taken else [entry])
    ]


def _as_flags(axes: Sequence[Axis]) -> dict[str, GivenValue]:
    return {axis.key: GivenValue(None, axis.place, Path(), from_flag=True) for axis in axes}


def _check_distinct(entries: Sequence[ComparedMethod]) -> None:
    names: set[str] = set()
    labels: dict[str, str] = {}
    for entry in entries:
        if entry.name in names:
            raise InputError(f"two rows would have the folder {entry.name}. Rename one.")
        names.add(entry.name)
        if (other := labels.setdefault(entry.label, entry.name)) != entry.name:
            raise InputError(
                f'{other} and {entry.name} are both shown as "{entry.label}". Give one another '
                "label."
            )


def _defaults(
    name: str,
    own_keys: Mapping[str, Sequence[str]],
    stored: Mapping[str, Mapping[str, Any]],
    env_keys: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """A row keeps the defaults that it began with, and a new row takes those of the others."""
    inherited: dict[str, Any] = {}
    for row, values in stored.items():
        # A row's own setting is no default. Of a row that was removed, only env keys are known.
        own = [key for key in own_keys.get(row, values) if not key.startswith("env.")]
        inherited |= {k: v for k, v in values.items() if k not in (*own, *env_keys.get(row, ()))}
    if name not in stored:
        return inherited
    begun_with = {k: v for k, v in stored[name].items() if k not in env_keys.get(name, ())}
    return {k: v for k, v in inherited.items() if k.startswith("env.")} | begun_with


def _on_one_budget(
    entries: Sequence[ComparedMethod], configs: Mapping[str, RunConfig]
) -> list[dict[str, RunConfig]]:
    """A grid over the budget is meant to vary it, so only rows at the same values must agree."""
    groups: dict[object, dict[str, RunConfig]] = {}
    for entry in entries:
        values = tuple(each.name for each in entry.grid if each.key in BUDGET_KEYS)
        groups.setdefault(values, {})[entry.name] = configs[entry.name]
    return list(groups.values())
