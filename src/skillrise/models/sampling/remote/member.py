"""One of a run's servers, which may be lost and brought back."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from skillrise.models.sampling.remote.connection import Connection

_GREETING_SECONDS = 20  # a host that is gone may never answer


class ServerProcess(Protocol):
    def start(self) -> None: ...

    def url(self) -> str: ...

    def ending(self) -> str: ...

    def stop(self) -> None: ...


class Member:
    """`source` is the URL of the user's server, or a process of ours with `restarts` to spare."""

    def __init__(
        self, source: str | ServerProcess, connect: Callable[[str], Connection], restarts: int = 0
    ) -> None:
        self._connect, self._restarts = connect, restarts
        self.process = None if isinstance(source, str) else source
        self.connection = connect(source if isinstance(source, str) else source.url())
        self.is_lost = False

    async def reconnect(self) -> bool:
        """Whether the server answers again. One of ours is started anew."""
        if not self.process:
            await asyncio.wait_for(self.connection.models(), _GREETING_SECONDS)
            return True
        if not self._restarts:
            return False
        self._restarts -= 1
        await self.connection.close()
        await asyncio.to_thread(self.process.start)
        self.connection = self._connect(await asyncio.to_thread(self.process.url))
        return True
