"""Lends environments to episodes, and puts a time limit on every call to one."""

import asyncio
import contextlib
import heapq
import itertools
import queue
import resource
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import copy_context
from functools import partial
from typing import Any

from skillrise.common.cluster import ray_cluster
from skillrise.common.process.hosted import Child
from skillrise.common.scale_config import ScaleConfig
from skillrise.common.scheduler import Scheduler
from skillrise.envs import find_environment
from skillrise.envs.base import EnvConfig
from skillrise.envs.instance import START, USE_TOOL, EnvCrash, Instance
from skillrise.envs.process import RemoteInstance, portable
from skillrise.errors import InputError, describe
from skillrise.types import Key, Outcome, ToolCall

_CLOSE_SECONDS = 5
_FILES_PER_WORKER = 8


_Job = tuple[str, Callable[[], Any], Callable[[Any], object]]
"""A method's name, the call to make, and the callback for its result or its `EnvCrash`."""


class Worker:
    """One environment behind a daemon thread, so that a hung call blocks nothing else."""

    def __init__(
        self, config: EnvConfig, isolated: bool = False, scale: ScaleConfig | None = None
    ) -> None:
        self._instance: Instance | RemoteInstance
        self._timeout, self._start_timeout = config.timeout, 0.0
        if scale and scale.ray_envs:
            from skillrise.common.process.actor import Actor

            self._instance, self._start_timeout = RemoteInstance(config, Actor), scale.timeout
        elif find_environment(config.name).isolated or (isolated and _is_portable(config)):
            self._instance = RemoteInstance(config, Child)
        else:
            self._instance = Instance(config)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    async def call(self, method: str, *args: Any) -> Any:
        # The start of an actor has its own time limit, because the cluster may be busy.
        if seconds := self._start_timeout:
            self._start_timeout = 0.0
            await self._within(seconds, "scale.timeout", START)
        return await self._within(self._timeout, "env.timeout", method, *args)

    async def use(self, calls: Sequence[ToolCall]) -> list[Outcome]:
        """Run tool calls in order, until one ends the episode."""
        outcomes: list[Outcome] = []
        for call in calls:
            outcomes.append(await self.call(USE_TOOL, call))
            if outcomes[-1].done:
                break
        return outcomes

    def discard(self) -> None:
        self._instance.abort()
        self.finish()

    def finish(self) -> Future[Any]:
        closed: Future[Any] = Future()
        self._submit(closed.set_result, "close")
        self._jobs.put(None)
        return closed

    async def _within(self, seconds: float, setting: str, method: str, *args: Any) -> Any:
        # A plain future and timer: wrap_future and wait_for cost more than a cheap step does.
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[Any] = loop.create_future()

        def settle(result: Any) -> None:
            if not reply.done():
                reply.set_result(result)

        def expire() -> None:
            settle(EnvCrash(f"{method} gave no answer in {seconds:g} s ({setting})"))

        self._submit(lambda result: loop.call_soon_threadsafe(settle, result), method, *args)
        timer = loop.call_later(seconds, expire)
        try:
            result = await reply
        finally:
            timer.cancel()
        if isinstance(result, EnvCrash):
            raise result
        return result

    def _submit(self, deliver: Callable[[Any], object], method: str, *args: Any) -> None:
        # Run in the caller's context, so that a grader's requests count against its budget.
        work = partial(copy_context().run, self._instance.call, method, *args)
        self._jobs.put((method, work, deliver))

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            method, work, deliver = job
            try:
                result = work()
            except EnvCrash as crash:
                result = crash
            except Exception as error:  # such as a task that cannot be sent to a process
                result = EnvCrash(f"{method} failed with {describe(error)}")
            with contextlib.suppress(RuntimeError):  # the caller gave up, and its loop is closed
                deliver(result)
        self._instance.release()


class EnvPool:
    def __init__(
        self, config: EnvConfig, scheduler: Scheduler, scale: ScaleConfig | None = None
    ) -> None:
        self.config = config
        self.scheduler, self._scale = scheduler, scale
        self._free: list[Worker] = []
        self._lent: set[Worker] = set()
        self._waiting: list[tuple[Key, int, asyncio.Future[Worker]]] = []
        self._arrivals = itertools.count()
        self.leases = 0
        self.make_room: Callable[[], None] = lambda: None
        """Called before an environment is lent, in case other processes hold some open."""
        scheduler.register(self._lend)
        _allow_open_files(_FILES_PER_WORKER * config.workers)
        self._cluster = contextlib.ExitStack()
        if scale and scale.ray_envs:
            self._cluster.enter_context(ray_cluster(scale.ray_address, scale.timeout))

    @contextlib.asynccontextmanager
    async def lease(self, key: Key) -> AsyncIterator[Worker]:
        ticket: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self.leases += 1
        heapq.heappush(self._waiting, (key, next(self._arrivals), ticket))
        try:
            worker = await self.scheduler.wait(ticket)
            yield worker
            self._free.append(worker)
        except BaseException:
            ticket.cancel()  # has no effect if a worker was already granted
            if not ticket.cancelled():
                ticket.result().discard()  # its state is unknown
            raise
        finally:
            if not ticket.cancelled():
                self._lent.discard(ticket.result())
                self.scheduler.nudge()

    def offers(self, method: str) -> bool:
        return hasattr(find_environment(self.config.name), method)

    def rest(self) -> None:
        """Closes the environments that are not in use. Others are opened when they are needed."""
        close_workers(self._free)
        self._free = []

    def close(self) -> None:
        with self._cluster:
            close_workers([*self._free, *self._lent])
        self._free, self._lent, self._waiting = [], set(), []

    def _lend(self) -> bool:
        before = len(self._lent)
        while self._waiting and len(self._lent) < self.config.workers:
            *_, ticket = heapq.heappop(self._waiting)
            if not ticket.cancelled():
                self.make_room()
                worker = self._free.pop() if self._free else Worker(self.config, scale=self._scale)
                self._lent.add(worker)
                self.scheduler.release(ticket, worker)
        return len(self._lent) > before


def _is_portable(config: EnvConfig) -> bool:
    """Whether the config can be sent to a process. A grader that holds a client may not pickle."""
    try:
        return bool(portable(config))
    except InputError:
        return False


def close_workers(workers: Sequence[Worker]) -> None:
    wait([worker.finish() for worker in workers], timeout=_CLOSE_SECONDS)
    for worker in workers:
        worker.discard()


def _allow_open_files(more: int) -> None:
    """Each worker holds pipes or an event loop, and macOS starts with room for 256 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 256 + more if hard == resource.RLIM_INFINITY else min(256 + more, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
