"""Starts or connects to a run's servers, loads the run's weights into them, and cleans up."""

import shutil
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from skillrise.common.http import EndpointError
from skillrise.common.process import scratch_folder
from skillrise.common.progress import Progress
from skillrise.common.seeds import seed_for
from skillrise.common.storage.folder import RunFolder
from skillrise.models.learner.base import PartLost, Trainable
from skillrise.models.policy import Policy
from skillrise.models.sampling.remote.connection import Connection
from skillrise.models.sampling.remote.dialects import Weights
from skillrise.models.sampling.remote.member import Member, ServerProcess
from skillrise.models.sampling.remote.pool import ServerPool
from skillrise.models.sources import model_and_adapter
from skillrise.runtime.config import RunConfig
from skillrise.runtime.own_servers import longest_call, own_servers, shares_card

_SHARED_MEMORY = Path("/dev/shm")


@contextmanager
def serve(
    config: RunConfig, run: RunFolder, policy: Policy, learner: Trainable, progress: Progress
) -> Iterator[ServerPool]:
    scale, (base, _) = config.scale, model_and_adapter(config.model.name, run.weights(None))
    # The name is the same on every resume, so that a killed run's leftovers are removed.
    name = f"skillrise-{seed_for(socket.gethostname(), str(run.path.resolve())):012x}"
    folder = _weights_home(config, run, policy).absolute() / name
    shutil.rmtree(folder, ignore_errors=True)
    server_pool, beneath = ServerPool(folder, shares_card(config), progress.note), None

    async def bring_up(server: Connection, weights: Weights) -> None:
        await server.greet(longest_call(config, policy))
        if beneath:
            await server.load(beneath)
        await server.load(weights)
        if config.train.temperature != 1 or config.agent.restrict_actions:
            await server.check_logprobs(weights)

    with ExitStack() as stack:
        stack.enter_context(scratch_folder(folder))
        # First, as it also frees the cards: vLLM wants its share of each.
        server_pool.offer(learner.save_for_servers, policy.version)
        if scale.servers and config.model.tuning == "lora" and base != config.model.name:
            # The whole model of model.start_from goes beneath the adapters.
            copy = partial(shutil.copytree, base, dirs_exist_ok=True)
            beneath = server_pool.write(copy, policy.version)
        processes = stack.enter_context(own_servers(config, run, policy, learner.places))
        sources: Sequence[str | ServerProcess] = processes or scale.servers
        members = [Member(source, connector(config, name), scale.restarts) for source in sources]
        stack.callback(server_pool.on_all, Connection.close)
        try:
            server_pool.begin(members, bring_up)
        except EndpointError as error:
            raise EndpointError(_ending(processes) or str(error)) from error
        try:
            yield server_pool
        except EndpointError as error:
            if ending := _ending(processes):
                raise PartLost(ending) from error
            raise


def connector(config: RunConfig, prefix: str) -> Callable[[str], Connection]:
    concurrency = min(2 * config.env.workers, 4096)  # curating needs no environment
    return partial(Connection, scale=config.scale, concurrency=concurrency, adapter_prefix=prefix)


def _ending(processes: Sequence[ServerProcess]) -> str:
    return next(filter(None, (process.ending() for process in processes)), "")


def _weights_home(config: RunConfig, run: RunFolder, policy: Policy) -> Path:
    """Shared memory, if the servers are on this machine and it has room. A container's is tiny."""
    scale = config.scale
    if not (scale.serves_from_memory and _SHARED_MEMORY.is_dir()):
        return Path(scale.weights_folder or run.path)
    size = sum(each.numel() for each in policy.trained_parameters().values()) * 4
    has_room = shutil.disk_usage(_SHARED_MEMORY).free > (scale.staleness + 2) * size
    return _SHARED_MEMORY if has_room else run.path
