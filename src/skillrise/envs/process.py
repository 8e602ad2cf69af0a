"""An environment in a process of its own, or in a Ray actor."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

from skillrise.common.config_base import Section
from skillrise.common.plugins.references import references_in, with_references
from skillrise.common.process.hosted import Hosted, HostEnded, HostProcess
from skillrise.envs import find_environment
from skillrise.envs.base import EnvConfig
from skillrise.envs.instance import START, EnvCrash, Instance


def portable(config: Section) -> bytes:
    """Pickles the config, with any Python objects that it refers to, for a child or an actor."""
    return pickle.dumps(config.stored() | references_in(config))


def received(portable: bytes, find: Callable[[str], Any]) -> Any:
    """Rebuilds a config from `portable`. `find` gives the class that its `name` stands for."""
    settings = pickle.loads(portable)
    return with_references(find(settings["name"]).Config.from_plain(settings), settings)


class RemoteInstance:
    """Stands in for an `Instance`. Calling `START` first keeps the start out of a call's time."""

    def __init__(self, config: EnvConfig, host: Callable[[], HostProcess]) -> None:
        build = partial(_instance, portable(config))
        self._hosted = Hosted(host(), build)
        self.abort, self.release = self._hosted.host.abort, self._hosted.host.release

    def call(self, method: str, *args: Any) -> Any:
        try:
            return self._hosted.start() if method == START else self._hosted.call(method, *args)
        except HostEnded as host:
            raise EnvCrash(f"the environment's {host} ended during {method}") from None


def _instance(settings: bytes) -> Instance:
    return Instance(received(settings, find_environment))
