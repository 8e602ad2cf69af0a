"""Calls async code from blocking code, also where an event loop already runs, as in a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(main: Coroutine[Any, Any, T]) -> T:
    if not _inside_a_loop():
        results: list[T] = []

        # Python 3.11 makes a repr of the main task's result, which for a step's trials is slow.
        async def keep() -> None:
            results.append(await main)

        asyncio.run(keep())
        return results[0]
    loop = asyncio.new_event_loop()
    task = loop.create_task(main)

    async def outcome() -> T:
        return await task

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(outcome())

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        finally:
            if not task.done():  # Ctrl-C reaches this thread alone
                loop.call_soon_threadsafe(task.cancel)


def _inside_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
