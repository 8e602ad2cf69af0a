"""A vLLM process on a node of a Ray cluster, started by an actor there."""

from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from skillrise.common.cluster import Place
from skillrise.common.process.actor import SPARE_THE_SUPERVISOR
from skillrise.errors import SkillriseError, describe
from skillrise.models.sampling.remote.own_vllm import LOOPBACK, OwnVllm, ServerCommand

_SPARE_SECONDS = 70  # beyond the time that the actor itself waits for the process


class _OnNode(OwnVllm):
    def __init__(self, launch: ServerCommand, is_public: bool, gpus: str) -> None:
        host = ray.util.get_node_ip_address() if is_public else LOOPBACK  # type: ignore[no-untyped-call]
        super().__init__(launch, host, gpus)


class RayVllm:
    """Stands in for an `OwnVllm`. It runs at `place`, or else wherever Ray has `gpus` free."""

    def __init__(
        self, launch: ServerCommand, is_public: bool, place: Place | None, gpus: int
    ) -> None:
        where = NodeAffinitySchedulingStrategy(place.node, soft=False) if place else "SPREAD"
        self._options: dict[str, Any] = {
            "num_cpus": 0,
            "num_gpus": gpus,
            "scheduling_strategy": where,
            "runtime_env": SPARE_THE_SUPERVISOR,
        }
        self._arguments = (launch, is_public, place.gpus if place else "")
        self._seconds = launch.timeout + _SPARE_SECONDS
        self._actor: Any = None

    def start(self) -> None:
        self.stop()
        actor: Any = ray.remote(_OnNode)
        self._actor = actor.options(**self._options).remote(*self._arguments)
        self._starting = self._actor.start.remote()

    def url(self) -> str:
        self._get(self._starting)
        return self._get(self._actor.url.remote())

    def ending(self) -> str:
        try:
            return self._get(self._actor.ending.remote()) if self._actor else "vLLM was lost"
        except SkillriseError as error:
            return str(error)

    def stop(self) -> None:
        if self._actor:
            with suppress(RayError):  # killing the actor ends the process too, but does not wait
                ray.get(self._actor.stop.remote(), timeout=_SPARE_SECONDS)
            ray.kill(self._actor)
            self._actor = None

    def _get(self, reply: Any) -> str:
        try:
            return str(ray.get(reply, timeout=self._seconds))
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, SkillriseError):
                raise cause from None
            raise SkillriseError(f"cannot run vLLM on the cluster ({describe(cause)})") from None
