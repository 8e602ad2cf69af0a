"""Keeps all of a run's servers on the same weights, and goes on without one that is lost."""

import asyncio
import secrets
import shutil
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError

from skillrise.common.aio import run_to_end
from skillrise.common.http import EndpointError
from skillrise.common.permissions import share_weights
from skillrise.errors import SkillriseError
from skillrise.models.sampling.remote.connection import Connection
from skillrise.models.sampling.remote.dialects import Draw, Drawn, Weights
from skillrise.models.sampling.remote.member import Member
from skillrise.models.sources import is_adapter

Work = Callable[[Connection], Awaitable[object]]


@dataclass(frozen=True)
class ServerState:
    url: str
    base: str
    is_lost: bool


@dataclass(frozen=True)
class Servers:
    """All that another process needs to draw from a pool's servers."""

    all: Sequence[ServerState]
    loaded: Weights | None


class ServerPool:
    """The learner's thread calls `offer`. The playing thread calls `take_newest` between steps."""

    def __init__(
        self,
        folder: Path,
        shares_card: bool = False,
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._folder, self._shares_card, self._note = folder, shares_card, note
        self.members: Sequence[Member] = ()
        self._written: deque[Weights] = deque()
        self.loaded: Weights | None = None
        self._asleep = self._interrupted = False
        self.losses: dict[int, str] = {}
        """Why each server was last given up, by its number."""

    @classmethod
    def using(cls, servers: Servers, connect: Callable[[str], Connection]) -> Self:
        """A pool that only draws. The pool that `described` these servers manages them."""
        pool = cls(Path())
        pool.members = [Member(server.url, connect) for server in servers.all]
        for member, server in zip(pool.members, servers.all, strict=True):
            member.connection.base, member.is_lost = server.base, server.is_lost
        pool.loaded = servers.loaded
        return pool

    def described(self) -> Servers:
        servers = [
            ServerState(m.connection.url, m.connection.base, m.is_lost) for m in self.members
        ]
        return Servers(servers, self.loaded)

    def adopt(self, losses: Mapping[int, str]) -> None:
        """Gives up the servers that another process has given up."""
        for number, why in losses.items():
            self._lose(self.members[number], EndpointError(why))

    def write(self, save_weights: Callable[[Path], object], version: int) -> Weights:
        name = f"{self._folder.name}-{version}-{secrets.token_hex(4)}"
        (folder := self._folder / name).mkdir(parents=True)
        try:
            save_weights(folder)
            share_weights(folder)
        except (OSError, SafetensorError) as error:
            raise OSError(f"cannot write weights to {self._folder}: {error}") from error
        return Weights(name, folder, version, is_adapter(folder))

    def offer(self, save_weights: Callable[[Path], object], version: int) -> None:
        self._written.append(self.write(save_weights, version))

    def begin(
        self, members: Sequence[Member], bring_up: Callable[[Connection, Weights], Awaitable[None]]
    ) -> None:
        """Every server must work at the start. `bring_up` is repeated for one that comes back."""
        self.members, self._bring_up = members, bring_up
        self.loaded = weights = self._written[-1]
        self.on_all(lambda server: bring_up(server, weights))

    def take_newest(self) -> None:
        """Loads the newest weights. No request may be in flight, or a call would mix versions."""
        if self._asleep:
            torch.cuda.empty_cache()
            self._on_working(lambda server: server.ask("/wake_up", None))
            self._asleep = False
        if (newest := self._written[-1]) is not self.loaded:
            self.loaded = newest
            lost = [member for member in self.members if member.is_lost]
            self._on_working(lambda server: server.load(newest))
            _side_by_side([self._bring_back(member, newest) for member in lost])
            while self._written[0] is not newest:
                shutil.rmtree(self._written.popleft().folder, ignore_errors=True)

    async def draw(self, place: int, draw: Draw, weights: Weights) -> Drawn:
        """Asks the server for this `place`, or another while that one is lost."""
        while True:
            if (member := self.members[place % len(self.members)]).is_lost:
                working = [each for each in self.members if not each.is_lost]
                member = working[place // len(self.members) % len(working)]
            try:
                return await member.connection.draw(draw, weights)
            except EndpointError as error:
                self._lose(member, error)

    def free_gpu(self) -> None:
        """Puts the servers that share a learner's GPU to sleep, until the next `take_newest`."""
        if self._shares_card and not self._asleep:
            self._on_working(lambda server: server.ask("/sleep?level=1", None))
            self._asleep = True
            for member in self.members:
                if member.is_lost and member.process:  # it may only hang, and still fill the card
                    member.process.stop()

    def interrupt(self) -> None:
        self._interrupted = True
        for member in self.members:
            member.connection.interrupt()

    def on_all(self, work: Work) -> None:
        _side_by_side([work(member.connection) for member in self.members])

    def _on_working(self, work: Work) -> None:
        async def attempt(member: Member) -> None:
            try:
                await work(member.connection)
            except EndpointError as error:
                self._lose(member, error)

        _side_by_side([attempt(member) for member in self.members if not member.is_lost])

    def _lose(self, member: Member, error: EndpointError) -> None:
        """The last server is never given up: its error ends the step."""
        if member.is_lost:
            return
        if self._interrupted or sum(not each.is_lost for each in self.members) == 1:
            raise error
        member.is_lost, self.losses[self.members.index(member)] = True, str(error)
        self._note(f"A server is lost, and the others take its work: {error}")

    async def _bring_back(self, member: Member, weights: Weights) -> None:
        try:
            if await member.reconnect():
                await self._bring_up(member.connection, weights)
                member.is_lost = False
                self._note("The lost server is back.")
        except (SkillriseError, TimeoutError) as error:
            if member.process:  # the user's own may stay away, which was said once
                self._note(f"The lost server did not come back: {error}")


def _side_by_side(jobs: Sequence[Awaitable[object]]) -> None:
    async def together() -> None:
        await asyncio.gather(*jobs)

    run_to_end(together())
