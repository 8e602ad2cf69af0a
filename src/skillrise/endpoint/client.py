"""Sends a request until it is answered. Async inside, since only that can cut a stall short."""

import asyncio
import contextlib
import itertools
import json
import logging
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from skillrise.endpoint.completion import Completion, Usage, read_completion
from skillrise.endpoint.config import EndpointConfig
from skillrise.endpoint.dialect import NEUTRAL_SAMPLING, refused_fields, without
from skillrise.endpoint.faults import EndpointError, lasting_fault, wait_seconds
from skillrise.endpoint.keys import ApiKey
from skillrise.endpoint.loop import background_loop
from skillrise.endpoint.metering import METER, Meter, Settle, most_usage
from skillrise.errors import InputError, counted

T = TypeVar("T")

_ROUTE = "/chat/completions"
_BODY_LIMIT_MIB = 16
_CLOSE_SECONDS = 5
_LOGGERS = ("httpx", "httpcore.http11")  # they quote the status line and headers of a response
_ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: give the final URL."),
    401: "Check the key, and that its variable is named.",
    404: "Check the URL and the model's name.",
}


@dataclass(frozen=True)
class _Failure:
    text: str
    status: int = 0
    """0 where no whole response came."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def fault(self) -> type[EndpointError] | None:
        return lasting_fault(self.status, self.text) if self.status else None


class Endpoint:
    """Safe to share between threads. The caller's `METER` sees every attempt."""

    def __init__(self, config: EndpointConfig) -> None:
        self.config = config
        self.refused: frozenset[str] = frozenset()
        """The fields that this server turned out not to take."""
        self._key, self._url = ApiKey(config.key_variable), _route(config.url)
        self._slots = asyncio.Semaphore(config.concurrency)
        self._client: httpx.AsyncClient | None = None
        self._requests: set[asyncio.Task[Any]] = set()
        self._closing, self._is_closed = threading.Lock(), False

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
    ) -> Future[Completion]:
        body = {
            "model": self.config.model,
            "messages": list(messages),
            "max_tokens": max_tokens,
            "temperature": temperature,
            **NEUTRAL_SAMPLING,
            "chat_template_kwargs": {"enable_thinking": thinking},
            **({} if seed is None else {"seed": seed % 2**31}),  # some servers keep 32 bits
            **({"tools": list(tools)} if tools else {}),
        }
        return self._start(self._chat(body, METER.get()))

    def call(self, route: str, body: dict[str, Any] | None, method: str = "POST") -> Future[Any]:
        """Any route from the server's root, unmetered. Gives the JSON, or else the text."""
        url = _from_root(self._url, route)
        return self._start(self._plain(method, url, body))

    def close(self) -> None:
        """Ends every request, whether queued, in flight or waiting to be retried."""
        with self._closing:
            self._is_closed = True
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
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)

    async def _chat(self, body: dict[str, Any], meter: Meter | None) -> Completion:
        self._track()
        refused: set[str] = set()
        failures = 0
        while True:
            async with self._slots:
                sent = without(body, self.refused | refused)
                settle = await meter.admit(self.config, most_usage(body)) if meter else None
                result = await self._attempt("POST", self._url, sent, self._completion, settle)
            if not isinstance(result, _Failure):
                self.refused |= refused  # only now is it known that they were the cause
                return result
            is_complaint = result.status in (400, 422) and result.fault is EndpointError
            if is_complaint and (fields := refused_fields(sent, result.text)):
                refused |= fields
                continue
            failures += 1
            await self._wait_or_give_up(self._url, result, failures)

    async def _plain(self, method: str, url: httpx.URL, body: dict[str, Any] | None) -> Any:
        self._track()
        for failures in itertools.count(1):
            async with self._slots:
                result = await self._attempt(method, url, body, self._json_or_text)
            if not isinstance(result, _Failure):
                return result
            await self._wait_or_give_up(url, result, failures)

    async def _wait_or_give_up(self, url: httpx.URL, failure: _Failure, failures: int) -> None:
        if fault := failure.fault:
            raise self._error(fault, "refused the request", failure, url)
        if failures > self.config.retries:
            raise self._error(EndpointError, f"failed {counted(failures, 'time')}", failure, url)
        await asyncio.sleep(wait_seconds(failures, failure.headers))

    def _completion(self, raw: bytes) -> Completion | _Failure:
        if completion := read_completion(raw, self._key.hidden_in_answer):
            return completion
        if b'"choices"' in raw:
            return _Failure("a broken completion")  # the model's words are no error message
        return _Failure(_opening(raw), 200)

    def _json_or_text(self, raw: bytes) -> Any:
        text = self._key.hidden_in_answer(raw.decode(errors="replace"))
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text

    async def _attempt(
        self,
        method: str,
        url: httpx.URL,
        body: dict[str, Any] | None,
        read: Callable[[bytes], T | _Failure],
        settle: Settle | None = None,
    ) -> T | _Failure:
        text = "" if body is None else json.dumps(body, ensure_ascii=False)
        request = self._connected().stream(method, url, content=text.encode(errors="replace"))
        is_billed, usage, raw = True, None, bytearray()
        try:
            async with asyncio.timeout(self.config.timeout), request as response:
                # A gateway that gave up may leave the model working.
                is_billed = response.is_success or response.status_code == 504
                async for chunk in response.aiter_bytes():
                    raw += chunk
                    if len(raw) > _BODY_LIMIT_MIB * 2**20:
                        return _Failure(f"a response of more than {_BODY_LIMIT_MIB} MiB")
            if not response.is_success:
                return _Failure(_opening(bytes(raw)), response.status_code, response.headers)
            result = read(bytes(raw))
            usage = result.usage if isinstance(result, Completion) else None
            return result
        except TimeoutError:
            return _Failure(f"no whole answer in {self.config.timeout:g} s")
        except (httpx.HTTPError, OSError) as error:
            is_billed = is_billed and not isinstance(error, httpx.ConnectError)
            return _Failure(f"{type(error).__name__} {error}")
        finally:
            if settle:
                settle(usage if is_billed else Usage(0, 0))

    def _connected(self) -> httpx.AsyncClient:
        if self._client is None:
            self._client = httpx.AsyncClient(
                headers={"Content-Type": "application/json", **self._key.headers()},
                verify=httpx.create_ssl_context(),  # obeys SSL_CERT_FILE, whatever trust_env is
                trust_env=self.config.use_proxy,
                follow_redirects=False,
                timeout=None,
                limits=httpx.Limits(max_connections=None),
            )
            for name in _LOGGERS:
                logging.getLogger(name).addFilter(self._key)
        return self._client

    async def _shut_down(self) -> None:
        await asyncio.sleep(0)  # a request that was sent just before has now started
        for request in self._requests:
            request.cancel()
        await asyncio.gather(*self._requests, return_exceptions=True)
        if self._client is not None:
            await self._client.aclose()
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(self._key)

    def _error(
        self,
        kind: type[EndpointError],
        what: str,
        cause: _Failure | None = None,
        url: httpx.URL | None = None,
    ) -> EndpointError:
        message = f"{(url or self._url).copy_with(query=None)} {what}"
        if cause is None:
            return kind(f"{message}.")
        said = " ".join(self._key.hidden_in_error(cause.text).split())[:400]
        shown = "".join(filter(str.isprintable, said))
        status = f"HTTP {cause.status} " if cause.status else ""
        detail = f"{status}{shown}".strip().rstrip(".")
        return kind(f"{message}: {detail}. {_ADVICE.get(cause.status, '')}".strip())


def _opening(raw: bytes) -> str:
    return raw[:20_000].decode(errors="replace")


def _from_root(chat: httpx.URL, route: str) -> httpx.URL:
    path, _, query = route.partition("?")
    root = chat.path.removesuffix(_ROUTE).removesuffix("/v1")
    both = b"&".join(filter(None, (chat.query, query.encode())))
    return chat.copy_with(path=f"{root}/{path.lstrip('/')}", query=both or None)


def _route(base: str) -> httpx.URL:
    try:
        url = httpx.URL(base)
        path = url.path.rstrip("/").removesuffix(_ROUTE) if url.path != "/" else "/v1"
        return url.copy_with(path=path + _ROUTE, fragment=None)
    except (httpx.InvalidURL, UnicodeError):
        raise InputError("the endpoint's URL is not valid. Check its host name.") from None
