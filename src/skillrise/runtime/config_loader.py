"""Gathers a config's layers (a file, flags and stored defaults), and settles them once.

Only a command's entry point uses the loader. Everything below it gets the settled `RunConfig`.
"""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from skillrise.common.config_base import PATH, Section
from skillrise.common.files import read_text
from skillrise.common.plugins.references import Reference
from skillrise.common.process.commands import runnable
from skillrise.envs import find_environment, known_environments
from skillrise.envs.base import EnvConfig, Environment
from skillrise.envs.builtin.evals import Evals, EvalsConfig
from skillrise.envs.builtin.questions import Questions
from skillrise.envs.task_files.in_memory import LABEL, Rows, is_table
from skillrise.envs.task_files.loading import WORKBOOKS
from skillrise.envs.work.base import WorkConfig
from skillrise.envs.work.evals_file import evals_in
from skillrise.errors import InputError
from skillrise.methods import find_method
from skillrise.methods.base import Method, MethodConfig
from skillrise.models.learner.config import DEFAULT_LEARNING_RATE
from skillrise.runtime.config import (
    CONFIG_FORMAT,
    SECTIONS,
    RunConfig,
    TopLevelConfig,
    TrainConfig,
    flatten,
)
from skillrise.runtime.config_migration import defaults_of, upgraded, with_old_rules
from skillrise.runtime.config_values import S, absolute, read_section, value_of
from skillrise.runtime.objects import with_objects_named
from skillrise.runtime.origins import GivenValue, Origins

_LIMIT_MIB = 1
NAMED = ("env", "method", "model")  # env = "x" is short for a section that holds only its name
_TASK_FILES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", *WORKBOOKS)
_HEADER = re.compile(r"\s*\[\s*([\w.-]+)\s*\]")
_ASSIGNMENT = re.compile(r"""\s*([\w."'-]+)\s*=""")


ConfigSource = str | Path | Mapping[str, Any]
"""A TOML file, or its content. In a dict, objects may stand for the paths of code and tasks."""
Target = ConfigSource | type[Environment] | Iterable[Any]
"""A config, or only its environment: a name, a class, a task file or a table."""


@dataclass(frozen=True)
class ConfigLoader(Origins):
    """Each method returns a new loader. Values that are added later win."""

    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Other defaults for some keys, used if their section turns out to have them."""

    @classmethod
    def of(cls, config: ConfigSource) -> "ConfigLoader":
        if isinstance(config, Mapping):
            return cls("the config").override(config, "the config", is_flag=False)
        if not isinstance(config, str | os.PathLike):
            shown = " ".join(repr(config).split())
            raise InputError(f"{shown:.60} is not a config. Give a TOML file's path, or a dict.")
        return cls.from_file(Path(config).expanduser())

    @classmethod
    def from_file(cls, path: Path) -> "ConfigLoader":
        if (path / "config.toml").is_file():
            raise InputError(f"{path} is a folder. Did you mean {path / 'config.toml'}?")
        text = read_text(path, _LIMIT_MIB)
        try:
            content = tomllib.loads(text)
            table = flatten(with_old_rules(content) if _is_stored(path) else content)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}: not valid TOML: {error}. Write key = value, with text in quotes."
            ) from None
        if not table:
            raise InputError(f"{path} holds no settings. Write a starter with: skillrise init")
        lines = _lines_of_keys(text)
        given: dict[str, GivenValue] = {}
        for spelling, value in table.items():
            key = _normal(spelling, value)
            line = lines.get(key) or lines.get(key.partition(".")[0])
            place = f"{path}, line {line}" if line else str(path)
            if key in given:
                raise InputError(f"{place}: {key} is set twice. Remove one.")
            given[key] = GivenValue(value, place, path.parent)
        return cls(str(path), given)

    @classmethod
    def from_target(cls, target: Any) -> "ConfigLoader":
        """From a config, or from only an environment. See `Target`."""
        is_path = isinstance(target, str | os.PathLike)
        if is_config_dict(target) or (is_path and str(target).lower().endswith(".toml")):
            return cls.of(target)
        slot = "env.data" if isinstance(target, Mapping) else "env"  # here it is never a section
        env = with_objects_named({slot: target})[slot]
        place = LABEL if isinstance(env, Rows) else str(env)
        return cls(place).override({"env.name": env}, place)

    @classmethod
    def from_stored(cls, table: dict[str, Any], path: Path) -> "ConfigLoader":
        values = flatten(upgraded(table))
        given = {key: GivenValue(value, str(path), path.parent) for key, value in values.items()}
        return cls(str(path), given)

    def override(
        self, overrides: Mapping[str, Any] | None, place: str = "", is_flag: bool = True
    ) -> Self:
        new: dict[str, GivenValue] = {}
        named = {} if overrides is None else with_objects_named(overrides)
        for spelling, value in flatten(named).items():
            plain = os.fspath(value) if isinstance(value, os.PathLike) else value
            given = GivenValue(plain, place or f"--{spelling}", Path.cwd(), is_flag)
            if _differ(new.setdefault(key := _normal(spelling, plain), given).value, plain):
                raise InputError(f"{given.place}: {key} is set twice. Remove one.")
        return self._giving(new)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        return replace(self, defaults={**self.defaults, **defaults})

    def with_defaults_of(self, stored: dict[str, Any]) -> Self:
        """Keep the defaults that a stored job began with, where they have changed since."""
        return self.with_defaults(defaults_of(stored))

    def lifted(self, prefix: str) -> Self:
        """Only the keys under `prefix`, with the prefix removed."""
        given = ((key[len(prefix) :], self.given[key]) for key in self.keys_under(prefix))
        return replace(self, given={_normal(key, each.value): each for key, each in given})

    def without(self, *keys: str) -> Self:
        return replace(self, given={k: v for k, v in self.given.items() if k not in keys})

    def only(self, key: str) -> Self:
        return replace(self, given={key: self.given[key]})

    def __or__(self, later: "ConfigLoader") -> Self:
        return self._giving(later.given)

    def method(self) -> type[Method]:
        with self.blame("method.name"):
            return find_method(self._name("method", MethodConfig))

    def environment(self) -> type[Environment]:
        with self.blame("env.name"):
            name = self._name("env", EnvConfig)
            given = self.given.get("env.name")
            return find_environment((given and _reader_of(given)) or name)

    def section(self, name: str, kind: type[S]) -> S:
        return read_section(self, self.defaults, name, kind)

    def load(self) -> RunConfig:
        """The settled config. This runs the files of the user's own environment and method."""
        stated = value_of(self, "format", TopLevelConfig.model_fields["format"])
        if isinstance(stated, int) and stated != CONFIG_FORMAT:
            with self.blame("format"):
                raise InputError(
                    f"this skillrise reads config format {CONFIG_FORMAT}, not {stated!r}. "
                    "Correct it, or upgrade skillrise."
                )
        top = self.section("", TopLevelConfig)
        whole = self._with_task_file()._with_rows()._with_frozen_models()._with_judge()
        method = whole.method()
        fixed = whole.override(method.fixes, place="the method", is_flag=False)
        # An environment and a method bring their own section classes.
        kinds = SECTIONS | {"env": whole.environment().Config, "method": method.Config}
        sections: dict[str, Any] = {name: fixed.section(name, kind) for name, kind in kinds.items()}
        if sections["learner"].learning_rate is None:
            rate = DEFAULT_LEARNING_RATE[sections["model"].tuning]
            sections["learner"] = sections["learner"].model_copy(update={"learning_rate": rate})
        sections["env"] = _with_placed_command(sections["env"], whole)
        config = RunConfig.settled(Origins(self.source, whole.given), seed=top.seed, **sections)
        if whole.gives("model.", "server.", "curator.", "solver."):
            check_roles(config)
        return config

    def _giving(self, given: Mapping[str, GivenValue]) -> Self:
        return replace(self, given={**self.given, **given})

    def _name(self, section: str, kind: type[Section]) -> str:
        name = value_of(self, f"{section}.name", kind.model_fields["name"])
        return name if isinstance(name, Reference) else str(name)

    def _with_task_file(self) -> Self:
        """Tasks that are named as the environment become the data of the one that reads them."""
        loader, given = self, self.given.get("env.name")
        if given and (reader := _reader_of(given)):
            data = self.given.get("env.data", given)
            if data.from_flag == given.from_flag and not _same_file(data, given):
                first = LABEL if isinstance(given.value, Rows) else given.value
                raise InputError(
                    f"{data.place}: env.data names a second task file, beside {first}. Remove one."
                )
            data = data if data.from_flag > given.from_flag else given
            if reader == "evals":  # it may be named by its skill's folder
                data = replace(data, value=str(evals_in(_path_of(data)) or data.value))
            loader = self._giving({"env.data": data, "env.name": replace(given, value=reader)})
        length = value_of(self, "train.tasks", TrainConfig.model_fields["tasks"])
        is_valid = type(length) is int and 1 <= length <= 1_000_000
        return loader.with_defaults({"env.sequence_length": length} if is_valid else {})

    def _with_rows(self) -> Self:
        """A table as env.data needs no env.name. Only "questions" can read one."""
        if not ((data := self.given.get("env.data")) and isinstance(data.value, Rows)):
            return self
        if "env.name" not in self.given:
            return self._giving({"env.name": replace(data, value="questions")})
        if issubclass(kind := self.environment(), Questions):
            return self
        # The user's own Config may have a key "data" that takes a list.
        setting = kind.Config.model_fields.get("data")
        is_plain = isinstance(data.value.value, list | tuple | dict)
        if setting and (PATH in setting.metadata or not is_plain):
            raise InputError(
                f"{data.place}: this environment reads its own files, and cannot take a table. "
                "Give env.data a path."
            )
        return self._giving({"env.data": replace(data, value=data.value.value)})

    def _with_frozen_models(self) -> Self:
        loader, has_run = self, self.gives("curator.run")
        if has_run and self.gives("curator.url", "curator.model"):
            with self.blame("curator.run"):
                raise InputError("curator.run takes the place of url and model. Remove those.")
        # A curator on another server inherits nothing, so that the API key never goes there.
        if self.gives("curator.") and not self.gives("curator.url", "curator.run"):
            inherited = {
                key.replace("server", "curator", 1): replace(each, inherited=True)
                for key, each in self.given.items()
                if key.startswith("server.")
            }
            loader = replace(self, given={**inherited, **self.given})
        is_local = self.gives("curator.model") and not self.gives("server.")
        for name in ("server",) if has_run or is_local else ("server", "curator"):
            missing = [key for key in ("url", "model") if f"{name}.{key}" not in loader.given]
            if missing and loader.gives(f"{name}."):
                with loader.blame(*loader.keys_under(f"{name}.")):
                    raise InputError(f"[{name}] has no {' or '.join(missing)}. Add it.")
        if agent := self.given.get("solver.command") or self.given.get("solver.function"):
            folder = os.path.abspath(agent.folder)
            return loader.with_defaults({"solver.folder": folder, "env.require_answers": False})
        return loader

    def _with_judge(self) -> Self:
        """Evals with no server of their own are judged on the curator's, or else on [server]."""
        section = next((name for name in ("curator", "server") if self.gives(f"{name}.url")), None)
        if not section or self.gives("env.grader_url") or self.environment() is not Evals:
            return self
        # Another model has other prices and limits, and may refuse the extra fields.
        is_other = self.gives("env.grader_model")
        inherited = {}
        for key in self.keys_under(f"{section}."):
            setting = (rest := key.partition(".")[2]).partition(".")[0]
            is_shared = not is_other or setting in ("url", "key_variable", "use_proxy")
            if is_shared and f"grader_{setting}" in EvalsConfig.model_fields:
                inherited[f"env.grader_{rest}"] = replace(self.given[key], inherited=True)
        return replace(self, given={**inherited, **self.given})


def check_roles(config: RunConfig) -> None:
    """Task folders need an agent, evals need a judge, and tools need a bare model."""
    if config.learn.triggers:
        return
    if isinstance(config.env, WorkConfig):
        with config.blame("env.name"):
            config.env.check_roles(config.solver.is_set)
    if config.solver.agent and getattr(config.env, "tools", None):
        with config.blame("env.tools"):
            raise InputError("a coding agent has only its own tools. Remove env.tools.")


def _reader_of(given: GivenValue) -> str | None:
    """The built-in environment that reads the tasks which `env` names, if it names any."""
    if isinstance(given.value, Reference) or not isinstance(name := given.value, str):
        return "questions" if is_task_file(str(given.value)) else None
    if not name.strip() or "\0" in name or name.lower() in known_environments():
        return None
    if evals_in(path := _path_of(given)):
        return "evals"
    return "task-folders" if os.path.isdir(path) else "questions" if is_task_file(name) else None


def _path_of(given: GivenValue) -> Path:
    return Path(absolute(str(given.value), given.folder))


def is_config_dict(target: object) -> bool:
    """Tells a config from a table of tasks, which may also be a mapping, as a DatasetDict is."""
    if not isinstance(target, Mapping):
        return False
    keys = (str(key).lower() for key in target)
    return not is_table(target) or any(map(_is_config_key, keys))


def _is_config_key(key: str) -> bool:
    section, dot, _ = key.partition(".")
    return section == "env" or (bool(dot) and section in SECTIONS)


def _differ(one: Any, other: Any) -> bool:
    """Compares references by their objects, because two objects may have the same name."""
    if isinstance(one, Reference) or isinstance(other, Reference):
        return getattr(one, "value", None) is not getattr(other, "value", None)
    return one is not other and bool(one != other)


def _same_file(one: GivenValue, other: GivenValue) -> bool:
    if isinstance(one.value, Rows) or isinstance(other.value, Rows):
        return not _differ(one.value, other.value)
    return len({absolute(str(each.value), each.folder) for each in (one, other)}) == 1


def _with_placed_command(env: Any, origins: Origins) -> Any:
    """Resolves a grader's command from where it was set, if the tasks were passed as an object.

    The command is normally found from the task file's folder, and such tasks have no file yet.
    """
    if not (isinstance(getattr(env, "data", None), Rows) and env.command):
        return env
    with origins.blame("env.command"):
        words = runnable("env.command", env.command, origins.given["env.command"].folder)
    return env.model_copy(update={"command": words})


def _is_stored(path: Path) -> bool:
    """Whether this is the config that a run or a `learn` job wrote into its folder."""
    manifests = (path.with_name(name) for name in ("run.json", "learn.json"))
    return path.name == "config.toml" and any(file.is_file() for file in manifests)


def is_task_file(name: str) -> bool:
    return name.lower().endswith(_TASK_FILES) and ".py:" not in name


def _normal(key: str, value: Any = None) -> str:
    """Normalises a key's spelling. Keys inside a table-valued setting are left as they are."""
    parts = key.strip().split(".")
    key = ".".join([*(part.lower().replace("-", "_") for part in parts[:2]), *parts[2:]])
    return f"{key}.name" if key in NAMED and isinstance(value, str) else key


def _lines_of_keys(text: str) -> dict[str, int]:
    """The line number of each key, which tomllib does not report."""
    lines, prefix = {}, ""
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            prefix = f"{header[1]}."
            lines[_normal(header[1])] = number
        elif assignment := _ASSIGNMENT.match(line):
            lines[_normal(prefix + re.sub("[\"']", "", assignment[1]))] = number
    return lines
