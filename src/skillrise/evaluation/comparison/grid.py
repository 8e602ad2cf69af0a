"""Reads [compare.grid]: the values of each key, with their labels and folder names."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skillrise.common.seeds import seed_for
from skillrise.errors import InputError
from skillrise.evaluation.comparison.labels import checked_label, short_path
from skillrise.runtime.config import SECTIONS, CompareConfig
from skillrise.runtime.config_loader import NAMED, ConfigLoader
from skillrise.runtime.config_values import value_of

GRID = "compare.grid."
_PLAIN = re.compile(r"[a-z0-9.+-]{0,23}[a-z0-9]")  # lower case, as some file systems ignore case


@dataclass(frozen=True)
class GridValue:
    key: str
    value: str | float | None
    """As it stands in a DataFrame: a list or a table is JSON."""
    label: str
    name: str
    """Its part of a folder's name. It does not depend on the label, or on the other values."""
    settings: ConfigLoader


@dataclass(frozen=True)
class Axis:
    key: str
    place: str
    values: tuple[GridValue, ...]


def read_grid(loader: ConfigLoader) -> list[Axis]:
    """In the order of the file, but with the method first, as it decides which keys exist."""
    axes: dict[str, Axis] = {}
    spellings = loader.keys_under(GRID)
    keys = [_key(each) for each in spellings]
    for spelling, key in zip(spellings, keys, strict=True):
        # The last part of a key is enough, unless two keys end alike.
        is_clear = [_short(each) for each in keys].count(_short(key)) == 1
        with loader.blame(spelling):
            if key in axes:
                raise InputError(f"the grid has {key} twice. Remove one.")
            if key in SECTIONS:
                raise InputError(f'"{key}" is a section. Give the grid one of its keys.')
            values = tuple(_values(loader, spelling, _short(key) if is_clear else key))
        axes[key] = Axis(key, loader.given[spelling].place, values)
    return sorted(axes.values(), key=lambda axis: axis.key != "method.name")


def folder_name(row: str, values: Sequence[GridValue]) -> str:
    """Reordering the grid's keys leaves it as it is."""
    name = "_".join(filter(None, [row, *sorted(each.name for each in values)]))
    return name if len(name) <= 100 else f"{name[:90]}-{_digest(name)}"


def _values(loader: ConfigLoader, spelling: str, short: str) -> Iterator[GridValue]:
    key, given = _key(spelling), loader.given[spelling]
    items = value_of(loader, spelling, CompareConfig.model_fields["grid"])
    if not (isinstance(items, list | tuple) and items):
        raise InputError(
            f"the grid needs a list of values for {key}, such as [0.3, 0.6] or "
            '[{value = 0.3, label = "low"}].'
        )
    seen: set[str | float | None] = set()
    for item in items:
        table = item if isinstance(item, dict) else {"value": item}
        if "value" not in table or table.keys() - {"value", "label"}:
            raise InputError(
                f"the grid cannot read {item!r:.80} for {key}. Write a value, or "
                '{value = ..., label = "..."}.'
            )
        value = os.fspath(each) if isinstance(each := table["value"], os.PathLike) else each
        text = value if isinstance(value, str) else json.dumps(value, default=str)
        cell = value if isinstance(value, int | float | None) else text
        if cell in seen:
            raise InputError(f"the grid lists {text:.80} twice for {key}. Remove one.")
        seen.add(cell)
        shown = short_path(text) if key.endswith(".name") else f"{short} = {short_path(text)}"
        label = checked_label(table["label"]) if "label" in table else shown
        # A path in the grid starts from the config's folder, as any other path does.
        own = ConfigLoader().override({key: value}).given
        placed = {k: replace(given, value=each.value, from_flag=False) for k, each in own.items()}
        name = f"{_slug(short)}-{text if _PLAIN.fullmatch(text) else _abridged(text)}"
        yield GridValue(key, cell, label, name, ConfigLoader(loader.source, placed))


def _key(spelling: str) -> str:
    (key,) = ConfigLoader().override({spelling[len(GRID) :]: None}).given
    return f"{key}.name" if key in NAMED else key


def _short(key: str) -> str:
    return key.removesuffix(".name").rpartition(".")[2]


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _abridged(text: str) -> str:
    """The digest tells apart values that look alike once they are made safe."""
    return f"{_slug(os.path.basename(text))[:24]}-{_digest(text)}".lstrip("-")


def _digest(text: str) -> str:
    return f"{seed_for(ascii(text)):012x}"[:8]
