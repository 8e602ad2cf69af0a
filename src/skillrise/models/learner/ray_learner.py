"""The driver's side of a learner on Ray Train. Each method call is sent to all ranks."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
import torch
from ray.exceptions import RayError

from skillrise.common.cluster import Place
from skillrise.common.scale_config import ScaleConfig
from skillrise.errors import InputError, counted, describe
from skillrise.models.learner.base import PartLost
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.ray_workers import Host, RankSetup, Ready, Reply
from skillrise.models.out_of_memory import OutOfMemory
from skillrise.models.policy import Policy
from skillrise.types import Call, Sample, Scored

_SHUTDOWN_SECONDS = 10.0
_STARTING = "start and load the model"


def check_cluster_size(scale: ScaleConfig, device: str) -> None:
    """Refuses more ranks than the cluster can run, as Ray would silently wait for resources."""
    if device not in ("cpu", "cuda"):
        raise InputError(f'scale.learners cannot run on {device}. Set model.device to "cpu".')
    kind = "GPU" if device == "cuda" else "CPU"
    present = int(ray.cluster_resources().get(kind, 0))
    servers = scale.server_gpus if device == "cuda" else 0
    if present < scale.learners + servers:
        beside = f" and scale.server_gpus is {servers}" * bool(servers)
        raise InputError(
            f"scale.learners is {scale.learners}{beside}, but the Ray cluster has "
            f"{counted(present, kind)}, and each needs one. "
            "Lower it, or give a larger cluster as scale.ray_address."
        )


@contextmanager
def ray_learner(
    policy: Policy, setup: RankSetup, note: Callable[[str], None]
) -> Iterator["RayLearner"]:
    """Starts the ranks. Use it inside `ray_cluster`.

    Once a rank is lost, any error from the block is replaced by PartLost, so that the run can
    restart.
    """
    ranks = setup.scale.learners
    # A thread for each waiting rank, and one each for the run, an order and a reply.
    host: Any = ray.remote(Host).options(num_cpus=0, max_concurrency=ranks + 3).remote(ranks)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage:
        run = host.fit.remote(setup, storage)
        learner = RayLearner(policy, setup, host, run)
        try:
            ready: list[Ready] = [r.value for r in learner.collect(_STARTING)]
            learner.places = [each.place for each in ready]
            for notice in dict.fromkeys(each.notice for each in ready if each.notice):
                note(notice)
            yield learner
        except Exception:
            if learner.lost:
                raise learner.lost from None
            raise
        else:  # Ray Train removes its helper actors only after a clean shutdown
            host.post.remote(None)
            with suppress(RayError):
                ray.get(run, timeout=_SHUTDOWN_SECONDS)
        finally:
            ray.kill(host)


class RayLearner:
    def __init__(self, policy: Policy, setup: RankSetup, host: Any, run: Any) -> None:
        self._policy, self._scale, self._host, self._run = policy, setup.scale, host, run
        self.timeout = setup.scale.timeout
        self.lost: PartLost | None = None
        self.places: Sequence[Place] = ()

    def update(
        self, groups: Sequence[Sequence[Sample]], rate_scale: float = 1.0
    ) -> dict[str, float]:
        return dict(self._order("update", groups, rate_scale))

    def score(self, calls: Sequence[Call]) -> list[Scored]:
        return list(self._order("score", calls))

    def imitate(self, samples: Sequence[Sample], rate_scale: float) -> float:
        return float(self._order("imitate", samples, rate_scale))

    def restart(self, config: LearnerConfig) -> None:
        self._order("restart", config)

    def output_is_finite(self) -> bool:
        return bool(self._order("output_is_finite"))

    def save_weights(self, folder: Path) -> None:
        self._order("save_weights", folder.absolute())

    def save_for_servers(self, folder: Path) -> None:
        self._order("save_for_servers", folder.absolute())

    def save_optimizer(self, folder: Path) -> None:
        self._order("save_optimizer", folder.absolute())

    def load_optimizer(self, folder: Path) -> None:
        self._order("load_optimizer", folder.absolute())

    def collect(self, job: str) -> list[Reply]:
        """Each rank's reply, or any rank's error, once all have answered."""
        replies: dict[int, Reply] = {}
        ranks, deadline = range(self._scale.learners), time.monotonic() + self.timeout
        while waiting := [str(rank) for rank in ranks if rank not in replies]:
            coming, seconds = self._host.next_reply.remote(), max(deadline - time.monotonic(), 0)
            ready, _ = ray.wait([coming, self._run], timeout=seconds)
            if not ready:
                raise self._lose(
                    f"waited {self.timeout:g} s (scale.timeout) for the learner's rank "
                    f"{', '.join(waiting)} to {job}"
                )
            try:
                if self._run in ready:
                    cause = ray.get(self._run)
                    raise self._lose(f"the learner lost a rank while trying to {job} ({cause})")
                rank, (reference,) = ray.get(coming)
                replies[rank] = ray.get(reference, timeout=self.timeout)
            except RayError as error:
                lost = self._lose(
                    f"the learner lost a rank while trying to {job} ({describe(error)})"
                )
                raise lost from error
            if isinstance(shortage := replies[rank].error, OutOfMemory):
                raise shortage  # the other ranks wait for this one, and would never answer
            if job == _STARTING:  # they load in turn, so each gets the whole time
                deadline = time.monotonic() + self.timeout
        for rank in ranks:
            if failure := replies[rank].error:
                raise failure
        return [replies[rank] for rank in ranks]

    def _order(self, method: str, *arguments: Any) -> Any:
        self._host.post.remote([ray.put((method, arguments))])
        reply = self.collect(f"run {method}")[0]
        if reply.steps and not self._scale.samples_remotely:
            self._take(self._order("gather"))
        self._policy.version += reply.steps
        return reply.value

    def _take(self, weights: dict[str, Any]) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*not writable")  # Ray's arrays are only read
            for name, parameter in self._policy.trained_parameters().items():
                parameter.detach().copy_(torch.from_numpy(weights[name]))

    def _lose(self, message: str) -> PartLost:
        self.lost = PartLost(message)
        return self.lost
