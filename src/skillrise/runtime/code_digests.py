"""Digests of the user's code that a config names, so that a resume can notice an edit."""

import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from skillrise.common.plugins.files import code_digest, files_behind, module_files
from skillrise.common.process.commands import SCRIPTS, runnable
from skillrise.errors import InputError
from skillrise.runtime.config import RunConfig, flatten
from skillrise.runtime.objects import given_code

OBJECT_DIGEST = "object passed as "
"""Followed by a config key, this names the digest of a function or class passed as an object."""
_CALLED = ("method.name", "env.name", "env.grader", "env.tools", "env.id", "solver.function")
# Format 1 stored these two, each a digest of the one file.
_FIRST = ("method file", "environment file")


def own_code(config: RunConfig) -> dict[str, str]:
    digests = {f"code of {key}": code_digest(files) for key, files in named_files(config) if files}
    for name, target in zip(_FIRST, (config.method.name, config.env.name), strict=True):
        if (source := _source(target)).endswith(".py") and Path(source).is_file():
            digests[name] = code_digest([Path(source)])
    return digests | object_digests(config)


def object_digests(config: RunConfig) -> dict[str, str]:
    """Digests of the code passed as objects. Even an imported one may differ from its file."""
    return {OBJECT_DIGEST + key: each.digest for key, each in given_code(config).items()}


def watching(config: RunConfig) -> Callable[[], None]:
    """Returns a function that raises if the user's code has been edited since this call.

    An agent's program is read again for every attempt, so an edit would mix two versions' results.
    """
    files, begun = {file for _, each in named_files(config) for file in each}, own_code(config)

    def times() -> list[float]:
        return [file.stat().st_mtime if file.exists() else 0 for file in files]

    def check() -> None:
        if times() != first and own_code(config) != begun:
            edited = min(
                file for file, old, new in zip(files, first, times(), strict=True) if old != new
            )
            raise InputError(
                f"{edited} was edited while it was in use. Start again. If your code writes that "
                "file, let it write to another folder."
            )

    first = times()
    return check


def changed_code(stored: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """The name of a digest that has changed, if any. Those that `stored` lacks are ignored."""
    return max((name for name in now if stored.get(name, now[name]) != now[name]), default=None)


def named_files(config: RunConfig) -> Iterator[tuple[str, set[Path]]]:
    settings = flatten(config.stored(("method", "env", "solver")))
    homes = {
        "solver": Path(str(settings.get("solver.folder", "."))),
        "env": Path(str(settings.get("env.data", "."))).parent,
    }
    for key, value in settings.items():
        home = homes.get(key.partition(".")[0], Path())
        if key in ("solver.command", "env.command") and isinstance(value, str | list):
            yield key, _of_command(key, value, home)
        elif key == "env.rubric_file":
            yield key, set(filter(Path.is_file, [Path(str(value))]))
        elif key in _CALLED and isinstance(value, str) and (source := _source(value)):
            if source.partition(".")[0] == "skillrise":
                continue
            if not source.endswith(".py"):
                yield key, module_files(source, [*map(Path, sys.path), home])
            elif (home / source).is_file():
                yield key, files_behind(home / source)


def _source(target: object) -> str:
    return str(target) if str(target).endswith(".py") else str(target).rpartition(":")[0]


def _of_command(key: str, command: str | list[str], folder: Path) -> set[Path]:
    try:
        program, *words = runnable(key, command, folder)
    except InputError:  # the code that runs the command reports this
        return set()
    scripts = [Path(word) for word in words if word.endswith(SCRIPTS) and Path(word).is_file()]
    is_own = Path(program).is_relative_to(folder.absolute()) and program != sys.executable
    scripts += [Path(program)] * (is_own and not Path(program).is_symlink())
    files = {each for script in scripts for each in files_behind(script)}
    if "-m" in words[:-1]:
        files |= module_files(f"{words[words.index('-m') + 1]}.__main__", [folder])
    return files
