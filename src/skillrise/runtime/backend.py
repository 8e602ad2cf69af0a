"""Where the policy samples: in this process, or on servers. Its users need not know which."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from skillrise.common.progress import Progress
from skillrise.common.scheduler import Scheduler
from skillrise.common.storage.folder import RunFolder
from skillrise.models.learner.base import Trainable
from skillrise.models.policy import Policy
from skillrise.models.sampling.base import Sampler
from skillrise.models.sampling.local import LocalSampler
from skillrise.models.sampling.remote.sampler import RemoteSampler
from skillrise.runtime.config import RunConfig
from skillrise.runtime.serving import serve


class Backend(ABC):
    """A training step calls `before_rollout`, `before_update` and `publish_weights`, in turn."""

    sampler: Sampler
    shares_weights: bool
    """Whether the sampler computes with the learner's own weights, so the two cannot drift."""

    @property
    @abstractmethod
    def tokens_sampled(self) -> int: ...

    @contextmanager
    def started(self, run: RunFolder, learner: Trainable, progress: Progress) -> Iterator[None]:
        """Within this context, the sampler has the learner's weights and accepts requests."""
        yield

    def before_rollout(self) -> None:  # noqa: B027 (each backend needs only some of these)
        """Switch to the newest published weights. No request may be in flight."""

    def after_rollout(self) -> None:  # noqa: B027
        """Free what only sampling needs."""

    def before_update(self) -> None:  # noqa: B027
        """Leave the accelerator to the learner."""

    def publish_weights(self, learner: Trainable) -> None:  # noqa: B027
        """Offer the updated weights to the next rollout."""

    def interrupt(self) -> None:  # noqa: B027
        """End the requests in flight, from another thread."""


class LocalBackend(Backend):
    sampler: LocalSampler
    shares_weights = True

    def __init__(self, config: RunConfig, policy: Policy, scheduler: Scheduler) -> None:
        self.sampler = LocalSampler(policy, config.sampler, scheduler)

    @property
    def tokens_sampled(self) -> int:
        return self.sampler.engine.tokens_computed

    def after_rollout(self) -> None:
        self.sampler.engine.clear()


class ServedBackend(Backend):
    """Samples on the vLLM or SGLang servers that `[scale]` names."""

    sampler: RemoteSampler
    shares_weights = False

    def __init__(self, config: RunConfig, policy: Policy) -> None:
        self._config, self._policy = config, policy
        self.sampler = RemoteSampler(policy)

    @property
    def tokens_sampled(self) -> int:
        return self.sampler.tokens_drawn

    @contextmanager
    def started(self, run: RunFolder, learner: Trainable, progress: Progress) -> Iterator[None]:
        progress.note(f"Waiting for {self._config.scale.engine}.")
        with serve(self._config, run, self._policy, learner, progress) as self._servers:
            self.sampler.server_pool = self._servers
            yield

    def before_rollout(self) -> None:
        self._servers.take_newest()

    def before_update(self) -> None:
        self._servers.free_gpu()

    def publish_weights(self, learner: Trainable) -> None:
        self._servers.offer(learner.save_for_servers, self._policy.version)

    def interrupt(self) -> None:
        self._servers.interrupt()


def backend_for(config: RunConfig, policy: Policy, scheduler: Scheduler) -> Backend:
    if config.scale.samples_remotely:
        return ServedBackend(config, policy)
    return LocalBackend(config, policy, scheduler)
