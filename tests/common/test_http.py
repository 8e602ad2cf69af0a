"""The client, against a mock for faults and against a real server for the protocol."""

import contextlib
import json
import logging
import random
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from helpers import wait_until
from hypothesis import given
from hypothesis import strategies as st
from mock_server import (
    DROP,
    DROP_MIDWAY,
    NULL_CONTENT,
    STALL,
    TRICKLE,
    MockServer,
    Response,
    answer,
    cut_off,
    error,
)
from real_server import CONTEXT_TOKENS, MODEL, real_server
from ticket_router import tickets_in

import skillrise
from skillrise.common.http import (
    Completion,
    ContextOverflow,
    Endpoint,
    EndpointConfig,
    EndpointError,
    FunctionCall,
    PromptFiltered,
    PromptRefused,
    QuotaExhausted,
    Usage,
    backoff,
)
from skillrise.common.http.completion import read_completion
from skillrise.common.http.metering import METER
from skillrise.envs.graders import GraderConfig, GraderError, make_grader
from skillrise.errors import InputError
from skillrise.runtime.config import flatten

KEY = "sk-live/4f9Qx7Lm2Zr8Tb1Vc6Hn"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 0.001)


@contextlib.contextmanager
def metered(settle):
    class Meter:
        async def admit(self, config, most):
            return settle

    before = METER.set(Meter())
    yield
    METER.reset(before)


@contextlib.contextmanager
def served(script, on_billed=None, **settings):
    with MockServer(script) as server:
        config = EndpointConfig(url=server.url, model="m", **settings)
        with metered(on_billed), contextlib.closing(Endpoint(config)) as endpoint:
            yield endpoint, server


def ask(endpoint, text="Hello", **options):
    options = {"max_tokens": 20, "temperature": 0.5} | options
    return endpoint.complete([{"role": "user", "content": text}], **options)


def test_every_sampling_field_is_sent():
    tools = [{"type": "function", "function": {"name": "add"}}]
    with served(["Hi"]) as (endpoint, server):
        assert ask(endpoint, seed=2**31 + 3, tools=tools) == Completion("Hi", usage=Usage(11, 7))
    assert "Authorization" not in server.requests[0].headers
    assert server.requests[0].body == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 20,
        "temperature": 0.5,
        "top_p": 1,
        "top_k": -1,
        "min_p": 0,
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "repetition_penalty": 1,
        "chat_template_kwargs": {"enable_thinking": False},
        "seed": 3,
        "tools": tools,
    }


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/chat/completions", "/chat/completions"),
        ("/openai/v1?api-version=1", "/openai/v1/chat/completions?api-version=1"),
    ],
)
def test_a_url_may_be_written_in_the_usual_ways(written, path):
    with MockServer(["Hi"]) as server:
        config = EndpointConfig(url=server.url.removesuffix("/v1") + written, model="m")
        with contextlib.closing(Endpoint(config)) as endpoint:
            ask(endpoint)
    assert server.requests[0].path == path


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("", "/sleep?level=1"),
        ("/v1/", "/sleep?level=1"),
        ("/team/v1?zone=b", "/team/sleep?zone=b&level=1"),
    ],
)
def test_any_route_is_reached_from_the_root(written, path):
    with MockServer([Response(200, b"Asleep")]) as server:
        config = EndpointConfig(url=server.url.removesuffix("/v1") + written, model="m")
        with contextlib.closing(Endpoint(config)) as endpoint:
            assert endpoint.call("/sleep?level=1", None, "GET").result() == "Asleep"
    assert [(each.method, each.path, each.body) for each in server.requests] == [
        ("GET", path, None)
    ]


def test_any_route_has_the_retries_faults_and_key_of_a_chat(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    echo = Response(200, json.dumps({"ids": [1], "seen": KEY}).encode())
    script = [DROP, error(503), echo, error(400, "over the maximum context length")]
    with served(script, key_variable="TEST_KEY") as (endpoint, server):
        assert endpoint.call("/generate", {"ids": [0]}).result() == {"ids": [1], "seen": "[key]"}
        with pytest.raises(ContextOverflow, match="/generate refused"):
            endpoint.call("/generate", {"ids": [0]}).result()
    assert [each.body for each in server.requests] == [{"ids": [0]}] * 4
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("response", "content", "reasoning", "is_cut"),
    [
        (NULL_CONTENT, "", "", False),
        (cut_off("The ans"), "The ans", "", True),
        (answer("The ans", "content_filter"), "The ans", "", True),
        (answer("4", reasoning="2+2"), "4", "2+2", False),
        (answer("4", reasoning_content="2+2"), "4", "2+2", False),
        (answer("\n<think>\n2+2\n</think>\n\n4"), "4", "2+2", False),
        (answer("2+2</think>4"), "4", "2+2", False),
        (answer("<think>2+"), "", "2+", True),
        (answer("Use <think> and </think>."), "Use <think> and </think>.", "", False),
        (answer([{"type": "text", "text": "4"}, {"type": "image"}]), "4", "", False),
        (answer("a\ud800"), "a?", "", False),
    ],
)
def test_content_and_reasoning_are_told_apart(response, content, reasoning, is_cut):
    read = read_completion(response.body, str)
    assert (read.content, read.reasoning, read.cut_off) == (content, reasoning, is_cut)


def test_tool_calls_are_read_and_usage_may_be_absent():
    calls = [
        {"id": "a", "function": {"name": "add", "arguments": '{"x": '}},
        {"function": {"name": "add", "arguments": {"x": 1}}},
    ]
    with served([answer(None, "tool_calls", None, tool_calls=calls)]) as (endpoint, _):
        expected = FunctionCall("a", "add", '{"x": '), FunctionCall("call_1", "add", '{"x": 1}')
        assert ask(endpoint) == Completion("", tool_calls=expected)


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"completion_tokens": 424, "total_tokens": 1016}, 996),
        ({"total_tokens": 1016}, 996),
        ({"completion_tokens": 424, "completion_tokens_details": {"reasoning_tokens": 400}}, 424),
        ({"completion_tokens": 424, "completion_tokens_details": {"reasoning_tokens": 572}}, 996),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_thinking_is_counted_once_wherever_it_is_reported(usage, written):
    body = {"choices": [{"message": {"content": "4"}}], "usage": {"prompt_tokens": 20} | usage}
    assert read_completion(json.dumps(body).encode(), str).usage == (written and Usage(20, written))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "text", "function", "name"]), inner)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["content", "reasoning", "tool_calls"]), JSON), JSON)
def test_any_body_is_a_completion_of_text_or_none(message, usage):
    body = json.dumps({"choices": [{"message": message}], "usage": usage}).encode()
    read = read_completion(body, str)
    assert read is None or type(read.content) is type(read.reasoning) is str


PASSING_FAULTS = [
    *map(error, (408, 409, 429, 500, 502, 503, 529)),
    error(429, "Too many tokens, please wait"),
    error(429, "Quota exceeded for requests per minute"),
    error(429, "Resource has been exhausted (e.g. check quota)."),
    error(429, "You exceeded your current quota", code="RESOURCE_EXHAUSTED"),
    error(200, "The upstream model is overloaded"),
    DROP,
    DROP_MIDWAY,
    Response(200, b""),
    Response(200, b"<html>Gateway</html>"),
    Response(200, b'{"choices": []}'),
    Response(200, b'{"choices": [{"message": {"content": "The context length of'),
    Response(200, b"not gzip", {"Content-Encoding": "gzip"}),
    answer("Half an ans", "error"),
]


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_is_retried_with_the_same_request(fault):
    with served([fault, "Hi"]) as (endpoint, server):
        assert ask(endpoint).content == "Hi"
    first, second = server.requests
    assert first.body == second.body


@pytest.mark.parametrize("fault", [STALL, TRICKLE])
def test_an_answer_that_never_ends_meets_the_deadline(fault):
    billed = []
    with (
        served([fault], billed.append, timeout=0.2, retries=1) as (endpoint, _),
        pytest.raises(EndpointError, match=r"failed 2 times: no whole answer in 0\.2 s"),
    ):
        ask(endpoint)
    assert billed == [None, None]


def test_a_huge_response_is_refused():
    with (
        served([answer("x" * 2**24)], retries=0) as (endpoint, _),
        pytest.raises(EndpointError, match="more than 16 MiB"),
    ):
        ask(endpoint)


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (error(400, "This model's maximum context length is 4096 tokens"), ContextOverflow),
        (error(400, "max_completion_tokens is too large: context length 9"), ContextOverflow),
        (error(400, "Too long", code="context_length_exceeded"), ContextOverflow),
        (error(400, "prompt is too long: 250000 tokens > 200000 maximum"), ContextOverflow),
        (error(500, "the request exceeds the available context size"), ContextOverflow),
        (error(413), ContextOverflow),
        (error(429, "Check your plan", code="insufficient_quota"), QuotaExhausted),
        (error(200, "Add more credits", code=402), QuotaExhausted),
        (error(403, "Flagged by moderation: 'my credit balance'"), PromptFiltered),
        (error(400, "API key not valid"), EndpointError),
        (error(400, "x is not a valid model ID"), EndpointError),
        *((error(status), PromptRefused) for status in (400, 422)),
        (error(402), QuotaExhausted),
        (error(400, "temperature must be at most 2"), EndpointError),
        *((error(status), EndpointError) for status in (401, 403, 404)),
    ],
)
def test_a_lasting_fault_is_not_retried(response, kind):
    with served([response, "Hi"]) as (endpoint, server), pytest.raises(EndpointError) as raised:
        ask(endpoint)
    assert (raised.type, len(server.requests)) == (kind, 1)


def test_waits_double_with_jitter_and_heed_the_server_up_to_a_cap(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 1.0)
    state = random.getstate()
    for failures, low, high in [(1, 0.5, 1), (3, 2, 4), (100, 30, 60)]:
        waits = {backoff.wait_seconds(failures, {}) for _ in range(20)}
        assert len(waits) > 1 and low <= min(waits) and max(waits) <= high
    assert random.getstate() == state
    assert 7 <= backoff.wait_seconds(1, {"retry-after": "7"}) <= 7.5
    assert 7 <= backoff.wait_seconds(1, {"retry-after-ms": "7000"}) <= 7.5
    for long in ("86400", "inf", formatdate(time.time() + 3600, usegmt=True)):
        assert backoff.wait_seconds(1, {"retry-after": long}) == 60
    for nonsense in ("soon", "-5", "nan", ""):
        assert 0.5 <= backoff.wait_seconds(1, {"retry-after": nonsense}) <= 1


def test_the_client_learns_once_what_a_server_refuses():
    def strict(body):
        for name in ("top_k", "min_p", "repetition_penalty", "chat_template_kwargs"):
            if name in body:
                return error(400, f"Unknown parameter: '{name}'.")
        if "max_tokens" in body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return error(400, "'temperature' does not support 0.5") if "temperature" in body else "Hi"

    with served(strict, retries=0) as (endpoint, server):
        assert [ask(endpoint).content for _ in range(3)] == ["Hi"] * 3
    assert len(server.requests) == 6 + 3
    assert server.requests[-1].body["max_completion_tokens"] == 20
    assert "temperature" in endpoint.refused and "top_p" in server.requests[-1].body


def test_a_field_of_a_later_turn_is_negotiated_once_and_a_missing_one_is_not_dropped():
    def picky(body):
        past = body["messages"][0]
        if past["content"] == "lacking":
            return error(400, "Missing `reasoning_content` in another message")
        unknown = sorted(past.keys() - {"role", "content"})
        return error(400, f"messages.0.{unknown[0]}: not permitted") if unknown else "Hi"

    past = {"role": "assistant", "content": "", "reasoning_content": "Hm", "name": "n"}
    options = {"max_tokens": 5, "temperature": 1}
    with served(picky, concurrency=2) as (endpoint, server), ThreadPoolExecutor(9) as pool:
        with pytest.raises(PromptRefused, match="Missing"):
            endpoint.complete([past | {"content": "lacking"}], **options)
        replies = pool.map(lambda _: endpoint.complete([past], **options).content, range(9))
        assert list(replies) == ["Hi"] * 9
    # Each may be refused once, but only one goes on to find the second field.
    assert sum(len(each.body["messages"][0]) == 3 for each in server.requests) == 1


def test_a_refusal_that_quotes_the_request_teaches_nothing():
    def quoting(body):
        return error(400, f"Unknown role in {body}") if body["messages"][0]["content"] else "Hi"

    with served(quoting) as (endpoint, server):
        with pytest.raises(EndpointError, match="Unknown role"):
            ask(endpoint)
        ask(endpoint, "")
    assert server.requests[-1].body.keys() == server.requests[0].body.keys()


def test_a_fifth_of_requests_failing_changes_no_result():
    rng, failed = random.Random(0), []

    def flaky(body):
        if rng.random() < 0.2:
            failed.append(body)
            return rng.choice(PASSING_FAULTS)
        return body["messages"][0]["content"]

    texts = [str(number) for number in range(100)]
    with served(flaky, retries=20) as (endpoint, _), ThreadPoolExecutor(32) as pool:
        assert list(pool.map(lambda text: ask(endpoint, text).content, texts)) == texts
    assert len(failed) > 10


def test_concurrency_is_reached_and_never_passed():
    inside, counts, together = [], [], threading.Barrier(3, timeout=60)

    def counting(body):
        if len(server.requests) == 1:  # it goes alone
            return "Hi"
        inside.append(body)
        counts.append(len(inside))
        together.wait()
        time.sleep(0.02)
        inside.pop()
        return "Hi"

    with served(counting, concurrency=3) as (endpoint, server), ThreadPoolExecutor(13) as pool:
        list(pool.map(lambda _: ask(endpoint), range(13)))
    assert max(counts) == 3


def test_attempts_that_may_have_cost_money_are_reported():
    billed = []
    with served([error(429), error(500), error(504), DROP, "Hi"], billed.append) as (endpoint, _):
        ask(endpoint)
    assert billed == [Usage(0, 0), Usage(0, 0), None, None, Usage(11, 7)]


def test_a_budget_can_stop_the_retries():
    def spent(usage):
        raise OverflowError

    with served([error(500)], spent) as (endpoint, server), pytest.raises(OverflowError):
        ask(endpoint)
    assert len(server.requests) == 1


def test_a_server_that_is_down_costs_nothing():
    billed = []
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        endpoint = Endpoint(EndpointConfig(url=url, model="m", retries=2))
        with (
            metered(billed.append),
            contextlib.closing(endpoint),
            pytest.raises(EndpointError, match="3 times: Cannot connect"),
        ):
            ask(endpoint)
    assert billed == [Usage(0, 0)] * 3


def test_closing_ends_requests_that_wait_fly_or_queue():
    script = [error(429, headers={"Retry-After": "60"}), STALL]
    with served(script, concurrency=1) as (endpoint, server), ThreadPoolExecutor(3) as pool:
        pending = [pool.submit(ask, endpoint) for _ in range(3)]
        wait_until(lambda: len(server.requests) == 2)
        endpoint.close()
        for each in [*pending, pool.submit(ask, endpoint)]:
            assert "was closed" in str(each.exception(timeout=30))
    assert len(server.requests) == 2


def test_no_other_host_is_contacted_unless_a_proxy_is_asked_for(monkeypatch):
    with MockServer(["From elsewhere"]) as other:
        for name in ("no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        moved = Response(307, b"", {"Location": f"{other.url}/chat/completions"})
        with served([moved]) as (endpoint, _), pytest.raises(EndpointError, match="Redirects"):
            ask(endpoint)
        assert other.requests == []
        with served([moved], use_proxy=True) as (endpoint, _):
            assert ask(endpoint).content == "From elsewhere"


def test_a_proxy_is_shown_no_key_and_its_password_is_not_repeated(monkeypatch):
    with MockServer([Response(407, b"")]) as proxy, MockServer(["Direct"]) as server:
        monkeypatch.setenv("TEST_KEY", KEY)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("https_proxy", f"me:hunter2@127.0.0.1:{proxy.server_port}")
        url = server.url.replace("http", "https")
        settings = {"key_variable": "TEST_KEY", "use_proxy": True, "retries": 0}
        with (
            contextlib.closing(Endpoint(EndpointConfig(url=url, model="m", **settings))) as end,
            pytest.raises(EndpointError, match="Proxy Authentication Required") as raised,
        ):
            ask(end)
        (tunnel,) = proxy.requests
        assert tunnel.headers["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="
        assert KEY not in str(tunnel) and "hunter2" not in str(raised.value)
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with served(["Direct"], use_proxy=True) as (end, _):
            assert ask(end).content == "Direct"


@pytest.mark.parametrize("proxy", ["socks5://me:hunter2@127.0.0.1:1", "me:hunter2@127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_refused_and_not_repeated(proxy, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(InputError, match="proxy's URL") as raised, served([], use_proxy=True):
        pass
    assert "hunter2" not in str(raised.value)


def garbled(handler):
    handler.wfile.write(f"Bearer {KEY}\r\n\r\n".encode())
    handler.close_connection = True


@pytest.mark.parametrize(
    "echo",
    [
        error(401, f"Wrong key: {KEY}", {"X-Seen": KEY, "Set-Cookie": f"{KEY}=1; {KEY}"}),
        error(401, f"Wrong key: {KEY[:12]}****{KEY[-4:]}"),
        error(500, "x " * 180 + KEY),
        Response(403, KEY.replace("/", "\\/").encode()),
        Response(200, f"Authorization: Bearer {KEY}".encode()),
        garbled,
    ],
)
def test_an_echoed_key_reaches_no_message_or_log(echo, monkeypatch, caplog):
    monkeypatch.setenv("TEST_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    with served([f"Your key is {KEY}", echo], key_variable="TEST_KEY", retries=0) as (end, server):
        assert ask(end).content == "Your key is [key]"
        with pytest.raises(EndpointError) as raised:
            ask(end)
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    seen = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "[key]" in str(raised.value)
    assert "sk-live" not in seen and KEY[-8:] not in seen


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://me:hunter2@127.0.0.1/v1"},
        {"url": "http://me:hunter2/x@127.0.0.1/v1"},
        {"url": "http://me:12/hunter2@127.0.0.1/v1"},
        {"url": "me:hunter2@127.0.0.1"},
        {"url": "http://127.0.0.1/v1?api_key=hunter2"},
        {"key_variable": "sk_hunter2"},
    ],
)
def test_a_secret_in_a_config_is_refused_and_not_repeated(settings):
    with pytest.raises(InputError) as raised:
        EndpointConfig.from_plain({"url": "http://127.0.0.1", "model": "m"} | settings)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("value", "problem"), [(" ", "is not set"), ("a\nb", "no key has")])
def test_a_bad_key_is_found_before_any_request(value, problem, monkeypatch):
    monkeypatch.setenv("TEST_KEY", value)
    with pytest.raises(InputError, match=problem), served([], key_variable="TEST_KEY"):
        pass


@pytest.mark.slow
class TestRealServer:
    @pytest.fixture(scope="class")
    @staticmethod
    def endpoint():
        with real_server() as url:
            config = EndpointConfig(url=url, model=MODEL, retries=0)
            with contextlib.closing(Endpoint(config)) as endpoint:
                yield endpoint

    def test_it_answers_once_the_fields_it_refuses_are_left_out(self, endpoint):
        reply = ask(endpoint, "What is the capital of France?", temperature=0, max_tokens=30)
        assert "Paris" in reply.content and not reply.cut_off
        assert reply.usage.prompt_tokens > 8 and 0 < reply.usage.completion_tokens < 30
        assert endpoint.refused == {"top_k", "min_p", "repetition_penalty"}

    def test_a_cut_off_answer_is_flagged_and_a_seed_repeats_it(self, endpoint):
        first, again = (ask(endpoint, "Tell a long story.", max_tokens=4, seed=1) for _ in "12")
        assert first == again and first.cut_off and first.usage.completion_tokens == 4

    def test_a_skill_is_learned_and_measured_through_it(self, endpoint, tmp_path):
        config = tickets_in(tmp_path)
        settings = {
            "server": {"url": endpoint.config.url, "model": MODEL},
            "agent": {"prompts": "terse", "max_solve_tokens": 6},
            "learn": {
                "rounds": 1,
                "batch": 1,
                "attempts": 1,
                "validation_tasks": 1,
                "test_tasks": 2,
            },
        }
        logs = tmp_path / "logs.json"
        logs.write_text(
            '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "K7"}]'
        )
        with MockServer(["Billing is K7."]) as writer:  # so small a model may never stop writing
            written = settings | {"curator": {"url": writer.url, "model": "m"}}
            learned = skillrise.learn(config, tmp_path / "out", written, from_logs=logs)
        assert [each.number for each in learned.skills[0].rounds] == [0, 1]
        (tmp_path / "mine").mkdir()
        (tmp_path / "mine" / "SKILL.md").write_text("Billing is K7.")
        of_search = ("learn.rounds", "learn.batch", "learn.validation", "agent.max_curate")
        settings = {k: v for k, v in flatten(settings).items() if not k.startswith(of_search)}
        (skill,) = skillrise.evaluate_skill(config, tmp_path / "mine", settings).skills
        assert (skill.conclusion, skill.test_tasks, skill.over_no_skill.crashed) == (
            "no evidence",
            2,
            0,
        )
        journal = (tmp_path / "out" / "journal.jsonl").read_text()
        assert '"role": "curate"' in journal and learned.spent.tokens > 40 * 4

    def test_its_wording_of_an_overflow_is_known(self, endpoint):
        with pytest.raises(ContextOverflow):
            ask(endpoint, "word " * CONTEXT_TOKENS)

    def test_a_judge_that_is_always_cut_off_is_a_crash(self, endpoint, tmp_path):
        config = GraderConfig(
            grader="model",
            grader_url=endpoint.config.url,
            grader_model=MODEL,
            grader_max_tokens=1,
            rubric="It is polite.",
        )
        with (
            contextlib.closing(make_grader(config, tmp_path)) as grader,
            pytest.raises(GraderError, match=r"raise env\.grader_max_tokens"),
        ):
            grader.grade("Good morning.", {"question": "Greet me."})
