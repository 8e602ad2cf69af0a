"""What runs on the cluster: Ray Train's workers, and the actor that passes orders to them.

Ray Train runs a single function on each worker, but our training loop stays on the driver. That
function therefore waits for orders, each a learner method's name with its arguments. Orders and
replies travel as an object reference inside a list, so that Ray does not fetch them into the actor.
"""

import os
import socket
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import ray
from filelock import FileLock

from skillrise.common.cluster import Place
from skillrise.common.scale_config import ScaleConfig
from skillrise.errors import InputError, SkillriseError, describe
from skillrise.models.config import ModelConfig
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.out_of_memory import LOADING, explaining_memory


@dataclass(frozen=True)
class RankSetup:
    model: ModelConfig
    learner: LearnerConfig
    scale: ScaleConfig
    importance_cap: float | None
    device: str
    dtype: str
    threads: int
    seed: int
    weights: list[Path]
    run_folder: Path


@dataclass(frozen=True)
class Reply:
    value: Any = None
    steps: int = 0
    """How often the weights changed."""
    error: Exception | None = None


@dataclass(frozen=True)
class Ready:
    """What a rank says once it has loaded the model."""

    place: Place
    notice: str


class Host:
    """Owns the Ray Train run, so killing this actor ends every process of it."""

    def __init__(self, ranks: int) -> None:
        self._orders: list[SimpleQueue[Any]] = [SimpleQueue() for _ in range(ranks)]
        self._replies: SimpleQueue[tuple[int, Any]] = SimpleQueue()

    def fit(self, setup: RankSetup, storage: str) -> str:
        """Returns why the workers ended."""
        os.environ.update(
            RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S=str(setup.scale.timeout),
            RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.5",
            RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0",
            RAY_TRAIN_METRICS_ENABLED="0",
            RAY_CHDIR_TO_TRIAL_DIR="0",
        )
        from ray.train import FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchConfig, TorchTrainer

        from skillrise.models.learner.ray_backend import OneMachine

        host, on_gpu = ray.get_runtime_context().current_actor, setup.device == "cuda"
        # The driver restarts, not Ray Train: the rollouts must go back to the checkpoint as well.
        never_retry = FailureConfig(max_failures=0, controller_failure_limit=0)  # type: ignore[call-arg]
        kind = TorchConfig if setup.scale.ray_address else OneMachine
        group = kind("nccl" if on_gpu else "gloo", timeout_s=round(setup.scale.timeout) + 1)

        def work() -> None:
            if isinstance(group, OneMachine):
                group.join(Path(storage))
            _serve(setup, host)

        trainer = TorchTrainer(
            work,
            torch_config=group,
            scaling_config=ScalingConfig(num_workers=setup.scale.learners, use_gpu=on_gpu),
            run_config=RunConfig(storage_path=storage, failure_config=never_retry),
        )
        try:
            trainer.fit()
        except Exception as error:
            failures = sorted(getattr(error, "worker_failures", {}).items())
            causes = [f"rank {rank}: {describe(cause)}" for rank, cause in failures]
            return "; ".join(causes) or describe(error)
        return "the workers were told to stop"

    def post(self, order: Any) -> None:
        for orders in self._orders:
            orders.put(order)

    def next_reply(self) -> tuple[int, Any]:
        return self._replies.get()

    def exchange(self, rank: int, reply: Any) -> Any:
        self._replies.put((rank, reply))
        return self._orders[rank].get()


def _serve(setup: RankSetup, host: Any) -> None:
    """Carries out orders. Expected errors go into the reply, and any other ends all workers."""
    import torch.distributed as dist

    rank, policy, learner = dist.get_rank(), None, None
    try:
        policy, learner = _load(setup, rank)
        reply = Reply(_ready(setup, policy))
    except SkillriseError as error:
        reply = Reply(error=error)
    # There is no timeout, because a rank waits for as long as sampling takes. A rank ends with the
    # host actor, which ends with the driver.
    while order := ray.get(host.exchange.remote(rank, [ray.put(reply)])):
        assert policy is not None
        (method, arguments), version = ray.get(order[0]), policy.version
        try:
            reply = Reply(getattr(learner, method)(*arguments), policy.version - version)
        except (SkillriseError, OSError) as error:
            reply = Reply(error=error)
        except Exception as error:
            if not _is_about_files(method, error):
                raise
            reply = Reply(error=OSError(describe(error)))


def _is_about_files(method: str, error: Exception) -> bool:
    """Whether saving or loading failed on a file.

    safetensors and tokenizers raise their own exception types. A RuntimeError comes from torch, and
    may mean that the ranks have lost contact.
    """
    return method.startswith(("save", "load")) and not isinstance(error, RuntimeError)


def _load(setup: RankSetup, rank: int) -> tuple[Any, Any]:
    import torch

    from skillrise.models.hardware import Hardware
    from skillrise.models.learner.sharded import ShardedLearner, mesh_of
    from skillrise.models.loading import load_policy

    mesh_of(setup.device)  # before any rank can fail, or wait for its turn
    if not setup.run_folder.is_dir():
        raise InputError(
            f"rank {rank}, on {socket.gethostname()}, cannot see {setup.run_folder}. "
            "Choose an --out on storage that all nodes share."
        )
    torch.set_num_threads(setup.threads)
    hardware = Hardware(setup.device, setup.dtype, setup.threads)
    load = partial(load_policy, setup.model, hardware, setup.seed, setup.weights, on_host=True)
    # A rank holds the whole model until it is sharded, so the ranks of a node take turns.
    lock = Path(tempfile.gettempdir(), f"skillrise-{socket.gethostname()}-{os.getuid()}.lock")
    with FileLock(lock), explaining_memory(*LOADING):
        policy, whole = load(), load() if rank == 0 else None
        learner = ShardedLearner(policy, whole, setup.device, setup.learner, setup.importance_cap)
    return policy, learner


def _ready(setup: RankSetup, policy: Any) -> Ready:
    from skillrise.models.flex_probe import switch_to_flex

    gpus = ",".join(map(str, ray.get_gpu_ids()))
    notice = switch_to_flex(policy) if setup.device == "cuda" and policy.uses_tree else ""
    return Ready(Place(ray.get_runtime_context().get_node_id(), gpus), notice)
