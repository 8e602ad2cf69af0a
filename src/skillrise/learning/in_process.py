"""Runs a frozen model in this process, and makes it look like a server to the rest of a job."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from skillrise.common.http import Usage
from skillrise.common.http.metering import METER
from skillrise.common.progress import Progress
from skillrise.common.scheduler import Scheduler
from skillrise.models.config import ModelConfig
from skillrise.models.hardware import choose_hardware
from skillrise.models.loading import load_policy
from skillrise.models.sampling.base import SamplerConfig, ServerConfig
from skillrise.models.sampling.local import LocalSampler
from skillrise.runtime.spending import CostMeter
from skillrise.types import Call, Prompt, Request

T = TypeVar("T")

_GATHERING_SECONDS = 0.02  # for the other attempts of a batch to reach the model
_GREEDY = 1e-4


class _OnDemand(Scheduler):
    """Runs the model whenever a request waits for it. The requests need not be trials."""

    def __init__(self) -> None:
        super().__init__()
        self._tickets: set[asyncio.Future[Any]] = set()
        self._serving: asyncio.Task[None] | None = None

    async def wait(self, ticket: "asyncio.Future[T]") -> T:
        self._tickets.add(ticket)
        if not self._serving or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await ticket

    def release(self, ticket: "asyncio.Future[T]", result: T) -> None:
        self._tickets.discard(ticket)
        if not ticket.done():  # its attempt may have been cancelled
            ticket.set_result(result)

    async def _serve(self) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        try:
            while any(service() for service in self._services):
                await asyncio.sleep(0)
        except Exception as error:
            for ticket in (each for each in self._tickets if not each.done()):
                ticket.set_exception(error)


class InProcessSampler:
    refused_fields: frozenset[str] = frozenset()

    def __init__(
        self,
        named: ServerConfig,
        model: ModelConfig,
        weights: Sequence[Path],
        config: SamplerConfig,
        progress: Progress,
    ) -> None:
        hardware = choose_hardware(model)
        progress.note(f"Running {named.model} in this process ({hardware}).")
        policy = load_policy(model, hardware, weights=weights, progress=progress, frozen=True)
        self._named, self._sampler = named, LocalSampler(policy, config, _OnDemand())
        self.model, self.context_tokens = str(named.model), named.context_tokens

    def count_tokens(self, prompt: Prompt) -> int:
        return self._sampler.count_tokens(prompt)

    async def sample(self, request: Request) -> Call:
        meter, used = METER.get(), None
        assert isinstance(meter, CostMeter)
        read = self.count_tokens(request.prompt)
        most = Usage(read, request.max_tokens + request.thinking_tokens)
        settle = await meter.admit(self._named, most)
        try:
            drawn = replace(request, temperature=max(request.temperature, _GREEDY))
            call = await self._sampler.sample(drawn)
            used = Usage(read, min(len(call.ids), most.completion_tokens))
        finally:
            settle(used)
        # No token is kept, since none is trained on.
        call = replace(call, prompt_ids=(), ids=(), logprobs=(), allowed=())
        return replace(call, used_tokens=read + used.completion_tokens)
