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

from skillrise.envs import find_environment
from skillrise.envs.base import EnvConfig
from skillrise.envs.instance import USE_TOOL, EnvCrash, Instance
from skillrise.envs.process import RemoteInstance
from skillrise.errors import describe
from skillrise.pacing import Pacer
from skillrise.scale import ScaleConfig
from skillrise.types import Key, Outcome, ToolCall

_CLOSE_SECONDS = 5
_FILES_PER_WORKER = 8


_Job = tuple[Future[Any], str, Callable[[], Any]]


class Worker:
    """One environment behind a daemon thread, so that a hung call blocks nothing else."""

    def __init__(self, config: EnvConfig, isolated: bool = False) -> None:
        isolated = isolated or find_environment(config.name).isolated
        self._instance = RemoteInstance(config) if isolated else Instance(config)
        self._timeout = config.timeout
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    async def call(self, method: str, *args: Any) -> Any:
        try:
            reply = asyncio.wrap_future(self.submit(method, *args))
            return await asyncio.wait_for(reply, self._timeout)
        except TimeoutError:
            raise EnvCrash(
                f"{method} gave no answer in {self._timeout:g} s (env.timeout)"
            ) from None

    async def use(self, calls: Sequence[ToolCall]) -> list[Outcome]:
        """Run tool calls in order, until one ends the episode."""
        outcomes: list[Outcome] = []
        for call in calls:
            outcomes.append(await self.call(USE_TOOL, call))
            if outcomes[-1].done:
                break
        return outcomes

    def submit(self, method: str, *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        # In the caller's context, so that a budget also sees a grader's requests.
        work = partial(copy_context().run, self._instance.call, method, *args)
        self._jobs.put((future, method, work))
        return future

    def discard(self) -> None:
        self._instance.abort()
        self.submit("close")
        self._jobs.put(None)

    def finish(self) -> Future[Any]:
        closed = self.submit("close")
        self._jobs.put(None)
        return closed

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            future, method, work = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except EnvCrash as crash:
                    future.set_exception(crash)
                except Exception as error:  # such as a task that cannot be sent to a process
                    future.set_exception(EnvCrash(f"{method} failed with {describe(error)}"))
        self._instance.release()


class EnvPool:
    def __init__(self, config: EnvConfig, pacer: Pacer, scale: ScaleConfig | None = None) -> None:
        self.config = config
        self._pacer = pacer
        self._free: list[Worker] = []
        self._lent: set[Worker] = set()
        self._waiting: list[tuple[Key, int, asyncio.Future[Worker]]] = []
        self._arrivals = itertools.count()
        pacer.register(self._lend)
        _allow_open_files(_FILES_PER_WORKER * config.workers)

    @contextlib.asynccontextmanager
    async def lease(self, key: Key) -> AsyncIterator[Worker]:
        ticket: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (key, next(self._arrivals), ticket))
        try:
            worker = await self._pacer.wait(ticket)
            yield worker
            self._free.append(worker)
        except BaseException:
            ticket.cancel()  # unless it was granted
            if not ticket.cancelled():
                ticket.result().discard()  # its state is unknown
            raise
        finally:
            if not ticket.cancelled():
                self._lent.discard(ticket.result())
                self._pacer.nudge()

    def close(self) -> None:
        close_workers([*self._free, *self._lent])
        self._free, self._lent, self._waiting = [], set(), []

    def _lend(self) -> bool:
        before = len(self._lent)
        while self._waiting and len(self._lent) < self.config.workers:
            *_, ticket = heapq.heappop(self._waiting)
            if not ticket.cancelled():
                worker = self._free.pop() if self._free else Worker(self.config)
                self._lent.add(worker)
                self._pacer.release(ticket, worker)
        return len(self._lent) > before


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
