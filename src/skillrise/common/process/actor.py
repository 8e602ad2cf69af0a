"""A `HostProcess` that is a Ray actor, on any node of a cluster."""

import threading
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from skillrise.common.process.hosted import Guest, HostEnded
from skillrise.errors import SkillriseError, describe

SPARE_THE_SUPERVISOR = {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "0"}}
"""A dying actor would kill its children, which are the ones that end all that they started."""

# It reserves no CPU, so that it can never wait for a learner that waits for it. It is sent bytes,
# as Ray's own pickling would make arrays read-only.
_Guest: Any = ray.remote(num_cpus=0, runtime_env=SPARE_THE_SUPERVISOR)(Guest)


class Actor:
    def __init__(self, on_this_node: bool = False) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._actor = _Guest.options(
            scheduling_strategy=here if on_this_node else "SPREAD"
        ).remote()
        # Ray may be shut down right after `abort`, and any later use would start it again.
        self._using_ray = threading.Lock()

    def ask(self, request: bytes) -> bytes:
        try:
            with self._using_ray:
                if self._actor is None:
                    raise HostEnded("actor")
                reply = self._actor.answer.remote(request).future()
            return bytes(reply.result())
        except RayTaskError as error:
            raise SkillriseError(describe(error.cause)) from None
        except RayError:
            raise HostEnded("actor") from None

    def abort(self) -> None:
        with self._using_ray:
            if self._actor is not None:
                ray.kill(self._actor)
                self._actor = None

    release = abort
