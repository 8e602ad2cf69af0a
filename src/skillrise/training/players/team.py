"""Starts the players, deals each step's groups out to them, and collects what they played."""

import ipaddress
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import urlsplit

from skillrise.common.cluster import ray_cluster
from skillrise.common.http.notices import NOTICES
from skillrise.common.process.hosted import Child, Hosted, HostEnded, HostProcess
from skillrise.envs.process import portable
from skillrise.envs.sequences import TaskSequence
from skillrise.errors import SkillriseError
from skillrise.models.learner.base import PartLost
from skillrise.models.sampling.remote.sampler import RemoteSampler
from skillrise.runtime.config import RunConfig
from skillrise.runtime.runtime import Runtime
from skillrise.training.players.player import Assignment, Brief, Played, Player
from skillrise.types import Key, Trial

T = TypeVar("T")

_CLOSE_SECONDS = 10


class Team:
    """Needs the servers to be up. `weights` are the run's starting ones, for the tokeniser."""

    def __init__(self, runtime: Runtime, weights: Sequence[Path]) -> None:
        sampler, config = runtime.backend.sampler, runtime.setup.config
        assert isinstance(sampler, RemoteSampler) and sampler.server_pool
        self._sampler, self._pool, self._method = sampler, sampler.server_pool, runtime.method
        scale, self._envs = config.scale, runtime.pool
        count = min(scale.players, config.train.groups, config.env.workers)
        self._players: list[Hosted] = []
        self._work: dict[Hosted, Future[Any]] = {}
        self._timeout, self._hold_envs, self._interrupted = scale.timeout, False, False
        self._dealing = threading.Lock()
        with ExitStack() as stack:
            if scale.uses_ray:
                stack.enter_context(ray_cluster(scale.ray_address, scale.timeout))
            self._threads = stack.enter_context(ThreadPoolExecutor(count, "player"))
            for number in range(count):
                brief = _brief(config, len(range(number, config.env.workers, count)), weights)
                host = self._actor() if scale.uses_ray else Child()
                stack.callback(host.release)
                self._players.append(Hosted(host, partial(Player, brief)))
            self._all(lambda _, player: player.start(), scale.timeout)
            self._parts = stack.pop_all()
        self._envs.make_room = self._rest  # so that at most env.workers are open in all

    def play_groups(self, sequences: Sequence[TaskSequence], key: Key) -> list[list[Trial]]:
        """The same groups as `Runtime.play_groups` would give."""
        count, saved, servers = len(self._players), self._saved(), self._pool.described()
        self._envs.rest()
        self._hold_envs = True

        def play(number: int, player: Hosted) -> Any:
            share = range(number, len(sequences), count)
            return player.call("play", Assignment(sequences, share, key, servers, saved))

        answers: list[Played] = self._all(play)
        for played in answers:
            self._sampler.tokens_drawn += played.tokens
            self._pool.adopt(played.lost)
        for notice in dict.fromkeys(notice for played in answers for notice in played.notices):
            NOTICES.get()(notice)
        return [answers[n % count].groups[n // count] for n in range(len(sequences))]

    def interrupt(self) -> None:
        """Kills the players that are at work, and lets none begin. Any thread may call this."""
        with self._dealing:
            self._interrupted = True
        for player, work in list(self._work.items()):
            if not work.done():
                player.host.abort()

    def close(self) -> None:
        """The idle players get a moment to close their environments."""
        with self._parts:
            self.interrupt()
            wait([self._threads.submit(p.call, "close") for p in self._players], _CLOSE_SECONDS)

    def _rest(self) -> None:
        if self._hold_envs:
            self._hold_envs = False
            self._all(lambda _, player: player.call("rest"), self._timeout)

    def _actor(self) -> HostProcess:
        from skillrise.common.process.actor import Actor

        return Actor(on_this_node=any(_is_local(each.url) for each in self._pool.described().all))

    def _saved(self) -> dict[Path, bytes]:
        with TemporaryDirectory() as name:
            self._method.save(folder := Path(name))
            files = filter(Path.is_file, folder.rglob("*"))
            return {file.relative_to(folder): file.read_bytes() for file in files}

    def _all(self, job: Callable[[int, Hosted], T], seconds: float | None = None) -> list[T]:
        with self._dealing:
            if self._interrupted:
                raise SkillriseError("the players were interrupted")
            self._work = {p: self._threads.submit(job, n, p) for n, p in enumerate(self._players)}
        done, pending = wait(futures := self._work.values(), seconds, FIRST_EXCEPTION)
        try:
            for future in done:
                future.result()
        except HostEnded as host:
            raise PartLost(f"a player's {host} ended") from None
        if pending:
            raise SkillriseError(f"the players gave no answer in {seconds:g} s (scale.timeout)")
        return [future.result() for future in futures]


def _brief(config: RunConfig, workers: int, weights: Sequence[Path]) -> Brief:
    names = ("seed", "model", "agent", "train", "eval", "scale", "warm_start")
    key = config.scale.key_variable
    return Brief(
        sections={name: getattr(config, name) for name in names},
        env=portable(config.env.model_copy(update={"workers": workers})),
        method=portable(config.method),
        weights=[folder.absolute() for folder in weights],
        folder=Path.cwd(),
        variables={key: os.environ[key]} if key else {},
    )


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"
