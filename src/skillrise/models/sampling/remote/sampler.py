"""Samples the policy on servers: token ids go out, and token ids come back."""

from skillrise.common.seeds import seed_for
from skillrise.models.policy import Policy
from skillrise.models.sampling.base import GROUP
from skillrise.models.sampling.remote.dialects import Draw
from skillrise.models.sampling.remote.pool import ServerPool
from skillrise.models.sampling.response import Response
from skillrise.types import Call, Prompt, Request


class RemoteSampler:
    def __init__(self, policy: Policy) -> None:
        self.context_tokens, self._chat = policy.context_tokens, policy.chat
        self._end_ids = tuple(sorted(policy.chat.end_ids))
        self.server_pool: ServerPool | None = None
        """Set while the run's servers are up."""
        self.tokens_drawn = 0

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self._chat.prompt_ids(prompt))

    async def sample(self, request: Request) -> Call:
        """Sends one request, or more if thinking must be ended or an action is restricted."""
        assert self.server_pool and self.server_pool.loaded
        weights, group = self.server_pool.loaded, GROUP.get()
        # Outside a group, keep an episode on one server, by ignoring the key's role and turn.
        place = seed_for(*request.key[:-2]) if group is None else group
        response = Response(request, self._chat)
        while not response.stop:
            tokens, allowed = list(response.stream.tokens), response.next_allowed()
            draw = Draw(
                tokens,
                limit=1 if allowed else response.tokens_left,
                temperature=request.temperature,
                seed=seed_for(*request.key, len(tokens)),
                stop_ids=self._end_ids,
                stop_text="" if allowed else response.stop_text,
                allowed=allowed,
            )
            drawn = await self.server_pool.draw(place, draw, weights)
            self.tokens_drawn += len(drawn.ids)
            response.extend(drawn.ids, drawn.logprobs)
        return response.as_call(weights.version)
