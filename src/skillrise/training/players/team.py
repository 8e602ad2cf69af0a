"""Starts the players, deals each step's groups out to them, and collects what they played."""

import ipaddress
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from urllib.parse import urlsplit

from skillrise.common.cluster import ray_cluster
from skillrise.common.http.notices import NOTICES
from skillrise.common.process.hosted import Child, Host, Hosted, HostEnded
from skillrise.envs.process import portable
from skillrise.envs.sequences import TaskSequence
from skillrise.errors import SkillriseError
from skillrise.models.learner.base import PartLost
from skillrise.models.sampling.remote.sampler import RemoteSampler
from skillrise.runtime.runtime import Runtime
from skillrise.training.players.player import Brief, Order, Player
from skillrise.types import Key, Trial

T = TypeVar("T")


class Team:
    """Needs the servers to be up. `weights` are the run's starting ones, for the tokeniser."""

    def __init__(self, runtime: Runtime, weights: Sequence[Path]) -> None:
        sampler, config = runtime.backend.sampler, runtime.setup.config
        assert isinstance(sampler, RemoteSampler) and sampler.server_pool
        self._sampler, self._pool, self._method = sampler, sampler.server_pool, runtime.method
        scale, count = config.scale, min(config.scale.players, config.train.groups)
        env = config.env.model_copy(update={"workers": -(-config.env.workers // count)})
        names = ("seed", "model", "agent", "train", "eval", "scale", "warm_start")
        sections = {name: getattr(config, name) for name in names}
        weights = [folder.absolute() for folder in weights]
        brief = Brief(sections, portable(env), portable(config.method), weights, Path.cwd())
        with ExitStack() as stack:
            if scale.uses_ray:
                stack.enter_context(ray_cluster(scale.ray_address, scale.timeout))
            self._players: list[Hosted] = []
            for _ in range(count):
                host = self._actor() if scale.uses_ray else Child()
                stack.callback(host.release)
                self._players.append(Hosted(host, partial(Player, brief)))
            self._threads = stack.enter_context(ThreadPoolExecutor(count, "player"))
            stack.callback(self.interrupt)
            self._results([self._threads.submit(p.start) for p in self._players], scale.timeout)
            self.close = stack.pop_all().close

    def play_groups(self, sequences: Sequence[TaskSequence], key: Key) -> list[list[Trial]]:
        """The same groups as `Runtime.play_groups` would give."""
        count, saved, servers = len(self._players), self._saved(), self._pool.described()
        shares = [range(first, len(sequences), count) for first in range(count)]
        orders = (Order(sequences, share, key, servers, saved) for share in shares)
        answers = self._results(
            [
                self._threads.submit(p.call, each)
                for p, each in zip(self._players, orders, strict=True)
            ]
        )
        for played in answers:
            self._sampler.tokens_drawn += played.tokens
            self._pool.adopt(played.lost)
        for notice in dict.fromkeys(notice for played in answers for notice in played.notices):
            NOTICES.get()(notice)
        return [answers[n % count].groups[n // count] for n in range(len(sequences))]

    def interrupt(self) -> None:
        for player in self._players:
            player.host.abort()

    def _actor(self) -> Host:
        from skillrise.common.process.actor import Actor

        return Actor(on_this_node=any(_is_local(each.url) for each in self._pool.described().all))

    def _saved(self) -> dict[Path, bytes]:
        with TemporaryDirectory() as name:
            self._method.save(folder := Path(name))
            files = filter(Path.is_file, folder.rglob("*"))
            return {file.relative_to(folder): file.read_bytes() for file in files}

    def _results(self, futures: list[Future[T]], seconds: float | None = None) -> list[T]:
        done, pending = wait(futures, seconds, FIRST_EXCEPTION)
        try:
            for future in done:
                future.result()
        except HostEnded as host:
            raise PartLost(f"a player's {host} ended") from None
        if pending:
            raise SkillriseError(f"the players did not start in {seconds:g} s (scale.timeout)")
        return [future.result() for future in futures]


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"
