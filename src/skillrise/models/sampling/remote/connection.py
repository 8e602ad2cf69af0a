"""The connection to one sampling server, which loads weights and draws tokens."""

import asyncio
import math
import threading
from contextlib import suppress
from typing import Any

from skillrise.common.http import ContextOverflow, Endpoint, EndpointConfig, EndpointError
from skillrise.common.scale_config import ScaleConfig
from skillrise.errors import Diverged, SkillriseError, UnusablePrompt
from skillrise.models.sampling.remote.dialects import DIALECTS, Draw, Drawn, Post, Weights

_COLDEST = 0.01
_PROBES = 8
_SHUTDOWN_SECONDS = 5


class Connection:
    def __init__(self, url: str, scale: ScaleConfig, concurrency: int, adapter_prefix: str) -> None:
        self.url, self._dialect, self._prefix = url, DIALECTS[scale.engine], adapter_prefix
        config = EndpointConfig(
            url=url,
            model=scale.engine,
            key_variable=scale.key_variable,
            timeout=scale.timeout,
            concurrency=concurrency,
        )
        self._sampling = Endpoint(config)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._interrupted, self._replacing = False, threading.Lock()
        # A second client, which still works after `interrupt`, and gives up sooner on a dead
        # server.
        self._control = Endpoint(config.model_copy(update={"retries": 2}))
        self.base = ""
        """The server's name for its model, once it has been greeted."""

    async def greet(self, context_tokens: int) -> None:
        base = (await self.models())[0]
        self.base = base["id"]
        if (limit := base.get("max_model_len")) and limit < context_tokens:
            raise SkillriseError(
                f"{self.url} takes {limit} tokens, but a call may hold {context_tokens}. Start it "
                "with a longer context, or lower agent.max_prompt_tokens"
            )

    async def load(self, weights: Weights) -> None:
        dialect = self._dialect
        if weights.is_adapter:
            adapter = {"lora_name": weights.name, "lora_path": str(weights.folder)}
            posts: list[Post] = [(f"{dialect.adapter_routes}load_lora_adapter", adapter)]
        else:
            posts = dialect.load_whole(weights)
        await self._unload_adapters()
        try:
            for post in posts:
                await self.ask(*post)
        except EndpointError as error:
            needs = dialect.to_load_adapters if weights.is_adapter else dialect.to_load_whole
            raise EndpointError(
                f"{error} The server must be started with {needs}, and be able to read "
                f"{weights.folder.parent} (scale.weights_folder)"
            ) from None

    async def draw(self, draw: Draw, weights: Weights) -> Drawn:
        with self._replacing:  # each play has an event loop of its own
            if self._loop is not asyncio.get_running_loop() and not self._interrupted:
                self._loop = asyncio.get_running_loop()
                self._sampling = Endpoint(self._sampling.config)
        try:
            reply = await self._sampling.fetch(*self._dialect.generate(draw, self.base, weights))
        except ContextOverflow as error:
            raise UnusablePrompt(str(error)) from None
        try:
            drawn = self._dialect.read(reply)
        except (LookupError, TypeError, ValueError):
            raise EndpointError(
                f"{self.url} gave no token ids with log-probabilities. Check scale.engine, and "
                "the server's version"
            ) from None
        if not weights.is_adapter and drawn.whole_weights != {weights.name}:
            raise EndpointError(
                f"{self.url} does not sample with the weights that it was sent. It was "
                "restarted, or another run is using it"
            )
        if None in drawn.logprobs or not math.isfinite(sum(drawn.logprobs)):
            raise Diverged("the model's output is not finite")
        if draw.allowed and drawn.ids[0] not in draw.allowed:
            raise EndpointError(
                f"{self.url} drew a token that was not allowed. Turn agent.restrict_actions off"
            )
        return drawn

    async def check_logprobs(self, weights: Weights) -> None:
        """Checks that the server's log-probabilities include the temperature.

        If they do, a token drawn near temperature 0 has a log-probability of about 0.
        """
        probes = (Draw([100 + number], 1, _COLDEST, number) for number in range(_PROBES))
        answers = await asyncio.gather(*(self.draw(probe, weights) for probe in probes))
        if max(drawn.logprobs[0] for drawn in answers) < -1e-3:
            raise SkillriseError(
                f"{self.url} reports log-probabilities from before the temperature and the "
                f"restriction are applied. Start it {self._dialect.to_apply_temperature}"
            )

    async def ask(self, route: str, body: dict[str, Any] | None, method: str = "POST") -> Any:
        return await asyncio.wrap_future(self._control.call(route, body, method))

    def interrupt(self) -> None:
        """Ends every draw, now and later. Any thread may call this."""
        with self._replacing:
            self._interrupted = True
        self._sampling.close()

    async def close(self) -> None:
        self.interrupt()
        with suppress(EndpointError, TimeoutError):
            if self.base:
                await asyncio.wait_for(self._unload_adapters(), _SHUTDOWN_SECONDS)
        self._control.close()

    async def _unload_adapters(self) -> None:
        """Unloads all of this run's adapters, including any left behind when it was killed."""
        route = f"{self._dialect.adapter_routes}unload_lora_adapter"
        for model in await self.models():
            if model["id"].startswith(self._prefix):
                await self.ask(route, {"lora_name": model["id"]})

    async def models(self) -> list[dict[str, Any]]:
        """The base model, and then the adapters."""
        listed = await self.ask("/v1/models", None, "GET")
        if not (isinstance(listed, dict) and listed.get("data")):
            raise EndpointError(f"{self.url} lists no model. Check scale.servers")
        return list(listed["data"])
