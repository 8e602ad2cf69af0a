"""Samples from the policy in this process, batching whatever is waiting."""

import asyncio

import torch

from skillrise.common.scheduler import Scheduler
from skillrise.models.out_of_memory import SAMPLING, explaining_memory
from skillrise.models.policy import Policy
from skillrise.models.sampling.base import SamplerConfig
from skillrise.models.sampling.engines import RowEngine, TreeEngine, admissible
from skillrise.models.sampling.response import Response
from skillrise.types import Call, Prompt, Request

_SHORTEST_GUESS = 4


class LocalSampler:
    def __init__(self, policy: Policy, config: SamplerConfig, scheduler: Scheduler) -> None:
        self._policy, self._config, self._scheduler = policy, config, scheduler
        self.engine = TreeEngine(policy, config) if policy.uses_tree else RowEngine(policy)
        self._cached_version = policy.version
        self._waiting: list[Response] = []
        self._active: list[Response] = []
        self._tickets: dict[Response, asyncio.Future[Call]] = {}
        scheduler.register(self._advance)

    @property
    def context_tokens(self) -> int:
        return self._policy.context_tokens

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self._policy.chat.prompt_ids(prompt))

    async def sample(self, request: Request) -> Call:
        response = Response(request, self._policy.chat)
        if response.stop:
            return response.as_call(self._policy.version)
        self._waiting.append(response)
        self._tickets[response] = asyncio.get_running_loop().create_future()
        return await self._scheduler.wait(self._tickets[response])

    @explaining_memory(*SAMPLING)
    @torch.no_grad()
    def _advance(self) -> bool:
        """Draw at least one more token for each response in the batch."""
        if self._cached_version != self._policy.version:
            self.engine.clear()
            self._cached_version = self._policy.version
        self._waiting.sort(key=lambda response: response.request.key)
        candidates = self._waiting[: self._config.max_batch - len(self._active)]
        room = admissible(
            [response.stream for response in self._active],
            [response.stream for response in candidates],
            self._config.cache_tokens,
        )
        batch, self._waiting = self._active + self._waiting[:room], self._waiting[room:]
        if not batch:
            return False
        most = min(self._config.draft_tokens, self.engine.cheap_tokens // len(batch))
        if most >= _SHORTEST_GUESS:
            for response in batch:
                response.guess(most)
        logits = self.engine.next_logits(streams := [response.stream for response in batch]).cpu()
        parts = torch.split(logits, [1 + stream.guessed for stream in streams])
        for response, rows in zip(batch, parts, strict=True):
            response.draw(rows)
            if response.stop:
                call = response.as_call(self._policy.version)
                self._scheduler.release(self._tickets.pop(response), call)
        self._active = [response for response in batch if not response.stop]
        return True
