"""Sends requests, with retries. It is async inside, so that a stalled one can be cancelled."""

import asyncio
import contextlib
import itertools
import json
import math
import threading
import time
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

import httpx
from pydantic_core import from_json, to_json

from skillrise.common.http import dialect
from skillrise.common.http.backoff import wait_seconds
from skillrise.common.http.completion import Completion, read_completion
from skillrise.common.http.config import EndpointConfig
from skillrise.common.http.faults import (
    ContextOverflow,
    EndpointError,
    PromptRefused,
    ServerFailed,
)
from skillrise.common.http.keys import ApiKey
from skillrise.common.http.loop import background_loop
from skillrise.common.http.metering import METER, UNBILLED, Meter, Settle, most_usage
from skillrise.common.http.notices import NOTICES
from skillrise.common.http.truncation import was_truncated
from skillrise.common.http.wire import Exchange, Failure, Wire, proxy_for
from skillrise.errors import InputError, counted

T = TypeVar("T")

_ROUTE = "/chat/completions"
_CLOSE_SECONDS = 5
_SECONDS_BETWEEN_NOTICES = 30
_THOUGHT_TOO_LONG = "max_tokens or model output limit was reached"  # OpenAI's, with HTTP 400
_ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: give the final URL."),
    401: "Check the API key, and that key_variable names its environment variable.",
    404: "Check the URL and the model's name.",
}


class Endpoint:
    """Safe to share between threads. The caller's `METER` sees every attempt."""

    def __init__(self, config: EndpointConfig) -> None:
        self.config = config
        self.refused: frozenset[str] = frozenset()
        """The fields that this server turned out not to take."""
        self._key, self._url = ApiKey(config.key_variable), _route(config.url)
        self._proxy = proxy_for(config.url) if config.use_proxy else None
        self._slots = asyncio.Semaphore(config.concurrency)
        self._probe_lock, self._is_new = asyncio.Lock(), True
        """New requests wait while one holds this lock to find out which fields the server takes."""
        self._noticed_at = -math.inf
        self._wire: Wire | None = None
        self._requests: set[asyncio.Task[Any]] = set()
        self._closing, self._is_closed = threading.Lock(), False
        self._keeper: asyncio.Task[None] | None = None

    def complete(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> Completion:
        answer = self.submit(messages, **options)
        try:
            return answer.result()
        except CancelledError:
            raise self._error(EndpointError, "was closed") from None
        finally:
            answer.cancel()  # after Ctrl-C, nothing must go on spending

    def submit(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_tokens: int,
        temperature: float,
        seed: int | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        thinking: bool = False,
        retries: int | None = None,
    ) -> Future[Completion]:
        body = {
            "model": self.config.model,
            "messages": list(messages),
            "max_tokens": max_tokens,
            "temperature": temperature,
            **dialect.NEUTRAL_SAMPLING,
            "chat_template_kwargs": {"enable_thinking": thinking},
            **({} if seed is None else {"seed": seed % 2**31}),  # some servers keep 32 bits
            **({"tools": list(tools)} if tools else {}),
        }
        body = dialect.with_extras(body, self.config.extra_body)
        retries = self.config.retries if retries is None else retries
        return self._start(self._chat(body, METER.get(), retries))

    def call(self, route: str, body: dict[str, Any] | None, method: str = "POST") -> Future[Any]:
        """Any route from the server's root, unmetered. Gives the JSON, or else the text."""
        return self._start(self._plain(method, route, body))

    async def fetch(self, route: str, body: dict[str, Any] | None) -> Any:
        """Like `call`, on the caller's event loop, which spares two hand-overs between threads.

        The endpoint then serves that loop alone, and ends with it.
        """
        with self._closing:
            if self._is_closed:
                raise self._error(EndpointError, "was closed")
            self._keeper = self._keeper or asyncio.create_task(self._until_cancelled())
        return await self._plain("POST", route, body)

    def close(self) -> None:
        """Ends every request, whether queued, in flight or waiting to be retried."""
        with self._closing:
            self._is_closed = True
        if self._keeper:
            with contextlib.suppress(RuntimeError):  # its loop has ended
                self._keeper.get_loop().call_soon_threadsafe(self._keeper.cancel)
            return
        closed = asyncio.run_coroutine_threadsafe(self._shut_down(), background_loop("http"))
        with contextlib.suppress(TimeoutError):
            closed.result(_CLOSE_SECONDS)

    def _start(self, request: Coroutine[Any, Any, T]) -> Future[T]:
        with self._closing:
            if self._is_closed:
                request.close()
                raise self._error(EndpointError, "was closed")
            return asyncio.run_coroutine_threadsafe(request, background_loop("http"))

    def _track(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        if task not in self._requests:
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)

    async def _until_cancelled(self) -> None:
        try:
            await asyncio.Future()
        finally:
            await self._shut_down()

    async def _chat(self, body: dict[str, Any], meter: Meter | None, retries: int) -> Completion:
        """The first request goes alone: it shows what the server refuses, and how it bills."""
        self._track()
        refused: set[str] = set()
        failures = 0
        async with contextlib.AsyncExitStack() as probing:
            await probing.enter_async_context(self._probe_lock)
            is_alone, self._is_new = self._is_new, False
            while True:
                if not is_alone:
                    await probing.aclose()
                async with self._slots:
                    settle = await meter.admit(self.config, most_usage(body)) if meter else None
                    sent = dialect.without(body, self.refused | refused)
                    result = await self._attempt(sent, settle)
                if isinstance(result, Completion):
                    self._remember(refused)  # only now is it known that they were the cause
                    return self._whole(sent, result)
                if fields := self._refused_fields(sent, result):
                    if not is_alone:
                        await probing.enter_async_context(self._probe_lock)
                    refused |= fields - self.refused  # another request may have been quicker
                    is_alone = bool(refused)
                    continue
                if not (is_alone := bool(refused)):
                    await probing.aclose()
                failures += 1
                await self._wait_or_give_up(self._url, result, failures, retries)

    def _refused_fields(self, sent: dict[str, Any], failure: Failure) -> set[str]:
        """The fields to drop before retrying. Raises if one of the user's settings was refused."""
        extras = self.config.extra_body
        if failure.status not in (400, 422) or failure.fault not in (EndpointError, PromptRefused):
            return set()
        if fields := dialect.refused_fields(sent, failure.text, extras):
            return fields
        if blamed := dialect.blamed_settings(sent, failure.text, extras):
            names = (f"extra_body.{name}" if name in extras else name for name in sorted(blamed))
            raise self._error(EndpointError, f"refused {' and '.join(names)}", failure)
        return set()

    def _remember(self, refused: set[str]) -> None:
        self.refused |= refused
        for name in filter(refused.__contains__, dialect.REPORTED_FIELDS):
            NOTICES.get()(f"{self.config.model} does not accept {name}, so its default applies.")

    def _whole(self, sent: dict[str, Any], completion: Completion) -> Completion:
        if completion.usage and was_truncated(sent["messages"], completion):
            read = f"read only {completion.usage.prompt_tokens:,} tokens of the prompt"
            fix = "Give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            raise self._error(ContextOverflow, f"{read}. {fix}")
        return completion

    async def _attempt(self, body: dict[str, Any], settle: Settle | None) -> Completion | Failure:
        exchange, usage = Exchange("POST", self._url, _encoded(body)), None
        try:
            if isinstance(raw := await self._send(exchange), Failure):
                if _THOUGHT_TOO_LONG not in raw.text:
                    return raw
                exchange.is_billed = True
                return Completion("", cut_off=True)
            if completion := read_completion(raw, self._key.hidden_in_answer):
                usage = completion.usage
                return completion
            return exchange.hidden_refusal(raw)
        finally:
            if settle:
                settle(usage if exchange.is_billed else UNBILLED)

    async def _plain(self, method: str, route: str, body: dict[str, Any] | None) -> Any:
        self._track()
        url = _from_root(self._url, route)
        content = None if body is None else _encoded(body)
        for failures in itertools.count(1):
            async with self._slots:
                result = await self._send(Exchange(method, url, content))
            if isinstance(result, bytes):
                return _json_or_text(self._key.hidden_in_answer(result.decode(errors="replace")))
            await self._wait_or_give_up(url, result, failures, self.config.retries)

    async def _send(self, exchange: Exchange) -> bytes | Failure:
        self._wire = self._wire or Wire(self.config, self._key.headers(self._url), self._proxy)
        return await self._wire.send(exchange)

    async def _wait_or_give_up(
        self, url: str, failure: Failure, failures: int, retries: int
    ) -> None:
        if fault := failure.fault:
            raise self._error(fault, "refused the request", failure, url)
        if failures > retries:
            kind = ServerFailed if failure.status == 500 else EndpointError
            raise self._error(kind, f"failed {counted(failures, 'time')}", failure, url)
        if time.monotonic() - self._noticed_at > _SECONDS_BETWEEN_NOTICES:
            self._noticed_at = time.monotonic()
            cause = self._error(EndpointError, "failed", failure, url)
            NOTICES.get()(f"{cause} Trying again (retry {failures} of {retries}).")
        await asyncio.sleep(wait_seconds(failures, failure.headers))

    async def _shut_down(self) -> None:
        await asyncio.sleep(0)  # a request that was sent just before has now started
        for request in self._requests:
            request.cancel()
        try:
            await asyncio.gather(*self._requests, return_exceptions=True)
        finally:  # the end of a caller's loop cancels this wait too
            if self._wire:
                await self._wire.close()

    def _error(
        self, kind: type[EndpointError], what: str, cause: Failure | None = None, url: str = ""
    ) -> EndpointError:
        message = f"{(url or self._url).partition('?')[0]} {what}"
        if cause is None:
            return kind(f"{message}.")
        said = " ".join(self._key.hidden_in_error(cause.text).split())[:400]
        shown = "".join(filter(str.isprintable, said))
        status = f"HTTP {cause.status} " if cause.status else ""
        detail = f"{status}{shown}".strip().rstrip(".")
        return kind(f"{message}: {detail}. {_ADVICE.get(cause.status, '')}".strip())


def _encoded(body: dict[str, Any]) -> bytes:
    try:
        return to_json(body)  # several times as fast as json, on token ids
    except ValueError:  # a lone surrogate
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def _json_or_text(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return text


def _from_root(chat_url: str, route: str) -> str:
    (base, _, fixed), (path, _, query) = chat_url.partition("?"), route.partition("?")
    root, both = (
        base.removesuffix(_ROUTE).removesuffix("/v1"),
        "&".join(filter(None, (fixed, query))),
    )
    return f"{root}/{path.lstrip('/')}?{both}".removesuffix("?")


def _route(base: str) -> str:
    try:
        url = httpx.URL(base)
        path = url.path.rstrip("/").removesuffix(_ROUTE) if url.path != "/" else "/v1"
        return str(url.copy_with(path=path + _ROUTE, fragment=None))
    except (httpx.InvalidURL, UnicodeError):
        raise InputError("the endpoint's URL is not valid. Check its host name.") from None
