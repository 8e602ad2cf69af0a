"""One process that plays groups. It has its own method, environments and connections."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skillrise.common.http.notices import notices_to
from skillrise.envs import find_environment
from skillrise.envs.process import received
from skillrise.envs.sequences import TaskSequence
from skillrise.errors import SkillriseError, describe_with_place
from skillrise.methods import find_method
from skillrise.models.loading import hollow_policy
from skillrise.models.sampling.remote.pool import ServerPool, Servers
from skillrise.runtime.config import RunConfig
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.serving import connector
from skillrise.runtime.setup import open_setup
from skillrise.types import Key, Trial


@dataclass(frozen=True)
class Brief:
    """What a player is told once."""

    sections: Mapping[str, Any]
    env: bytes
    method: bytes
    """These two are `portable`, as their classes may be in a file that is not yet loaded."""
    weights: Sequence[Path]
    folder: Path
    """The working directory."""
    variables: Mapping[str, str] = field(repr=False)
    """The servers' key, which another node's environment may lack."""


@dataclass(frozen=True)
class Assignment:
    sequences: Sequence[TaskSequence]
    groups: range
    key: Key
    servers: Servers
    saved: Mapping[Path, bytes]
    """The files that the method's `save` wrote."""


@dataclass(frozen=True)
class Played:
    groups: list[list[Trial]]
    tokens: int
    lost: Mapping[int, str]
    """Why it gave up a server, by the server's number."""
    notices: list[str]


class Player:
    def __init__(self, brief: Brief) -> None:
        with suppress(OSError):  # another node may lack it
            os.chdir(brief.folder)
        os.environ.update(brief.variables)
        env, method = received(brief.env, find_environment), received(brief.method, find_method)
        self._config = RunConfig().model_copy(
            update={**brief.sections, "env": env, "method": method}
        )
        self._open = ExitStack()
        setup = self._open.enter_context(open_setup(self._config))
        setup.method.check_group(self._config.train.trials, self._config.train.tasks)
        setup.method.check_env(setup.env)
        policy = hollow_policy(self._config.model, "float32", brief.weights)
        self._runtime = self._open.enter_context(Runtime(setup, policy))

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self, method)(*args)

    def rest(self) -> None:
        self._runtime.pool.rest()

    def close(self) -> None:
        self._open.close()

    def play(self, order: Assignment) -> Played:
        try:
            with TemporaryDirectory() as folder, notices_to((notices := list[str]()).append):
                for name, content in order.saved.items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)
                self._runtime.method.restore(Path(folder))
                return self._play(order, notices)
        except SkillriseError:
            raise
        except Exception as error:  # a fault in the method, which a restart would only repeat
            raise SkillriseError(f"a player failed with {describe_with_place(error)}") from None

    def _play(self, order: Assignment, notices: list[str]) -> Played:
        runtime, train = self._runtime, self._config.train
        pool = ServerPool.using(order.servers, connector(self._config, ""))
        runtime.backend.sampler.server_pool = pool  # type: ignore[attr-defined]
        agent, before = runtime.agent(train.temperature), runtime.backend.tokens_sampled
        groups = runtime.play_groups(agent, order.sequences, train.trials, order.key, order.groups)
        return Played(groups, runtime.backend.tokens_sampled - before, pool.losses, notices)
