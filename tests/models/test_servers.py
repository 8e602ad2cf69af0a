"""Training through servers, against a stand-in that really loads weights and samples."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby

import pytest
import torch
from fake_engine import FakeEngine
from helpers import ROOT, SMOKE, Notes, metrics, wait_until
from safetensors.torch import load_file
from served import (
    assert_sampled_by,
    calls_of,
    largest_error,
    save_model,
    train,
    version_at,
)
from test_tools import HERMES, TWO, chat_of

import skillrise
from skillrise.common.scale_config import ScaleConfig
from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, SkillriseError
from skillrise.models.learner.update import Learner
from skillrise.models.policy import Policy
from skillrise.models.sampling.remote.connection import Connection
from skillrise.models.sampling.remote.member import Member
from skillrise.models.sampling.remote.pool import ServerPool
from skillrise.models.sampling.remote.sampler import RemoteSampler
from skillrise.types import Choices, Conversation, Message, Request, Stop

FAKE_VLLM = [sys.executable, str(ROOT / "tests" / "fake_engine.py")]
DRAWS = ("/v1/completions", "/generate")
NO_DEFAULTS = {"top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1, "presence_penalty": 0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("served"))


@pytest.fixture
def server(model):
    with FakeEngine(model) as engine:
        yield engine


@pytest.fixture(autouse=True)
def retry_soon(monkeypatch):
    monkeypatch.setattr("skillrise.common.http.backoff.FIRST_WAIT_SECONDS", 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_each_step_is_sampled_by_the_weights_before_it(model, tmp_path, engine, tuning):
    settings = {"model.tuning": tuning, "scale.weights_folder": str(tmp_path / "shared")}
    with FakeEngine(model) as one, FakeEngine(model) as two:
        run = train(model, tmp_path / "run", engine, [one.url, f"{two.url}/v1"], settings)
    for step in (1, 2):
        assert_sampled_by(model, run, step, step - 1)
    assert all(0 < row["sampler_gap"] < 1e-4 for row in metrics(run, "train"))
    assert not one.adapters and not two.adapters and not any((tmp_path / "shared").iterdir())

    for group, server in enumerate((one, two)):
        bodies = server.bodies(*DRAWS)
        sent = {tuple(body.get("prompt") or body["input_ids"]) for body in bodies}
        calls = calls_of(run, 1)
        theirs = calls[: len(calls) // 2] if group == 0 else calls[len(calls) // 2 :]
        assert {call.prompt_ids for call in theirs if call.role == "curate"} <= sent
        assert len({body["cache_salt"] for body in bodies}) == 2  # one for each step's weights
        assert all(NO_DEFAULTS.items() <= b.get("sampling_params", b).items() for b in bodies)


@pytest.mark.slow
def test_the_gap_shows_a_server_that_ignores_new_weights(model, server, tmp_path):
    server.adapted, notes = lambda folder: server.base, Notes()
    run = train(model, tmp_path, "vllm", [server.url], {"train.steps": 1}, progress=notes)
    assert metrics(run, "train")[0]["sampler_gap"] > 0.2
    assert "far from the learner's" in notes


@pytest.mark.slow
def test_a_server_that_lost_its_whole_weights_stops_the_run(model, server, tmp_path):
    def restarted(body):
        server.label = "default"
        return FakeEngine.vllm(server, body)

    server.vllm = restarted
    with pytest.raises(SkillriseError, match="does not sample with the weights that it was sent"):
        train(model, tmp_path, "vllm", [server.url], {"model.tuning": "full"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raw_logprobs": True}, "Start it with --logprobs-mode processed_logprobs"),
        ({"context": 512}, "takes 512 tokens, but a call may hold 916"),
    ],
)
def test_an_unfit_server_is_refused_before_the_first_step(model, tmp_path, options, message):
    with FakeEngine(model, **options) as server, pytest.raises(SkillriseError, match=message):
        train(model, tmp_path, "vllm", [server.url], {"warm_start.steps": 0})
    assert not server.adapters and not metrics(tmp_path, "train")


@pytest.mark.slow
def test_sampling_overlaps_the_update_and_validation_does_not_lag(
    model, server, tmp_path, monkeypatch
):
    from skillrise.training.collector import Collector

    played, play, update = threading.Semaphore(0), Collector._play, Learner.update
    updates = iter([2, 1, 1, 0])

    def counted_play(*args):
        result = play(*args)
        played.release()
        return result

    def slow_update(*args):  # ends only if the next step is played meanwhile
        assert all(played.acquire(timeout=120) for _ in range(next(updates)))
        return update(*args)

    monkeypatch.setattr(Collector, "_play", counted_play)
    monkeypatch.setattr(Learner, "update", slow_update)
    settings = {"scale.staleness": 1, "train.steps": 4, "train.validate_every": 2}
    run = train(model, tmp_path, "vllm", [server.url], settings | {"train.groups": 1})
    assert [row["staleness"] for row in metrics(run, "train")] == [0, 1, 1, 1]
    for step, weights_step in ((1, 0), (2, 0), (3, 1), (4, 2)):
        assert_sampled_by(model, run, step, weights_step)
    validating = [body["model"] for body in server.bodies(*DRAWS) if body["temperature"] == 0.7]
    versions = {int(name.split("-")[2]) for name in validating}
    assert versions == {version_at(run, 2), version_at(run, 4)}


@pytest.mark.slow
def test_an_interrupted_run_clears_up_and_resumes_from_its_checkpoint(
    model, server, tmp_path, monkeypatch
):
    settings, update = {"scale.staleness": 2, "train.steps": 3, "train.groups": 1}, Learner.update

    def interrupted(*args):
        if first_step.exists():
            raise KeyboardInterrupt
        return update(*args)

    first_step = RunFolder(tmp_path).checkpoint(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "update", interrupted)
        train(model, tmp_path, "vllm", [server.url], settings)
    assert not server.adapters and not any(tmp_path.glob("skillrise-*"))
    assert not any(each.name.startswith("lookahead") for each in threading.enumerate())

    # As if it had been killed.
    left = server.bodies("/v1/load_lora_adapter")[-1]["lora_name"]
    server.adapters |= {left: server.base, "of another run": server.base}
    run = train(model, tmp_path, "vllm", [server.url], settings, resume=True)
    assert [row["step"] for row in metrics(run, "train")] == [1, 2, 3]
    assert_sampled_by(model, run, 2, 1)
    assert list(server.adapters) == ["of another run"]


@pytest.mark.slow
def test_adapters_go_on_top_of_the_model_that_the_run_starts_from(model, server, tmp_path):
    start = save_model(tmp_path / "start", seed=1)
    settings = {"model.start_from": str(start), "train.steps": 1}
    with pytest.raises(
        skillrise.InputError, match=r"--model\.name: model\.start_from already sets"
    ):
        train(model, tmp_path / "run", "vllm", [server.url], settings)
    assert_sampled_by(start, train(start, tmp_path / "run", "vllm", [server.url], settings), 1, 0)


def is_alive(process):
    try:
        os.kill(int(process), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("learners", [0, 1])
def test_train_starts_vllm_takes_turns_with_it_and_ends_it(model, tmp_path, monkeypatch, learners):
    if learners:
        pytest.importorskip("ray")
    monkeypatch.setattr("skillrise.runtime.own_servers.shares_card", lambda *_: True)
    monkeypatch.setattr("skillrise.runtime.serving.shares_card", lambda *_: True)
    settings = {
        "scale.server_command": FAKE_VLLM,
        "model.lora_rank": 12,
        "scale.server_memory": 0.25,
        "scale.learners": learners,
    }
    run = train(model, tmp_path, "vllm", [], settings)
    assert_sampled_by(model, run, 2, 1)

    first, *routes = (run / "vllm.log").read_text().splitlines()
    process, *options = first.split()
    wanted = {"--max-lora-rank=16", "--gpu-memory-utilization=0.25", "--enable-sleep-mode"}
    assert wanted <= set(options) and options[-2:] == ["--host", "127.0.0.1"]
    kinds = {"/v1/completions": "draw", "/v1/load_lora_adapter": "load", "/wake_up": "wake"}
    order = [(kinds | {"/sleep?level=1": "sleep"}).get(route) for route in routes]
    order = [kind for kind, _ in groupby(filter(None, order))]
    assert order == ["load", "draw", "sleep", "wake", "load", "draw", "sleep"]
    assert not is_alive(process)

    skillrise.evaluate(run, {"eval.sequences": 2}, baselines=False, controls=False)
    assert (run / "vllm.log").read_text().splitlines()[1:] == routes  # no server was started


@pytest.mark.slow
def test_its_only_server_is_started_again_from_the_last_checkpoint(model, tmp_path):
    class Killer(Notes):
        def advance(self, status=""):
            if RunFolder(tmp_path).checkpoint(1).exists() and "Restart" not in self:
                os.kill(int((tmp_path / "vllm.log").read_text().split()[0]), 9)

    settings, notes = {"scale.server_command": FAKE_VLLM}, Killer()
    assert_sampled_by(model, train(model, tmp_path, "vllm", [], settings, progress=notes), 2, 1)
    assert "Restart 1 of 3, from step 1: vLLM ended" in notes


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_the_others_take_over_from_a_lost_server_until_it_is_back(model, server, tmp_path, tuning):
    start, notes = save_model(tmp_path / "start", seed=1), Notes()
    with FakeEngine(model) as weak:

        def restarting(body):
            if len(weak.bodies(*DRAWS)) == 12:  # in the first step, it forgets all that it was sent
                weak.adapters, weak.label = {}, "default"
                weak.reload(model)
            return FakeEngine.vllm(weak, body)

        weak.vllm, urls = restarting, [server.url, weak.url]
        settings = {"model.tuning": tuning, "model.start_from": str(start)}
        run = train(start, tmp_path / "run", "vllm", urls, settings, progress=notes)
    assert "A server is lost" in notes and "is back" in notes
    assert len({body["cache_salt"] for body in weak.bodies(*DRAWS)}) == 2
    assert [row["crashed_trials"] for row in metrics(run, "train")] == [0, 0]
    for step in (1, 2):
        assert_sampled_by(start, run, step, step - 1)


@pytest.mark.slow
def test_whole_weights_go_out_in_the_compute_dtype_and_are_kept_in_fp32(tmp_path):
    model, sent = save_model(tmp_path / "model", tie_word_embeddings=True), []
    with FakeEngine(model) as server:
        server.reload = lambda folder: sent.append(load_file(f"{folder}/model.safetensors"))
        settings = {"model.tuning": "full", "model.dtype": "bfloat16"}
        run = train(model, tmp_path / "run", "vllm", [server.url], settings)
    kept = load_file(RunFolder(run).checkpoint(1) / "model.safetensors")
    assert {each.dtype for each in kept.values()} == {torch.float32}
    torch.testing.assert_close(sent[1], {k: v.bfloat16() for k, v in kept.items()}, atol=0, rtol=0)


DIES_WHEN_ASKED = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/health":
            print("out of memory", flush=True)
            os._exit(4)
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "timeout", "message"),
    [
        ("print('no such GPU'); exit(3)", 100, r"(?s)code 3 before it was ready.*no such GPU"),
        ("import time; time.sleep(600)", 0.2, r"not ready in 0.2 s \(scale.timeout\)"),
        (DIES_WHEN_ASKED, 100, r"(?s)vLLM ended with code 4\..*out of memory.*vllm.log"),
    ],
)
def test_the_end_of_its_own_vllm_is_explained(model, tmp_path, script, timeout, message):
    settings = {"scale.server_command": [sys.executable, "-c", script], "scale.timeout": timeout}
    with pytest.raises(SkillriseError, match=message):
        train(model, tmp_path, "vllm", [], settings | {"warm_start.steps": 0})


KILLED_WHILE_SERVING = """
import os, pathlib, sys
from contextlib import nullcontext
from skillrise.common.cluster import ray_cluster
from skillrise.common.process import scratch_folder
from skillrise.models.sampling.remote.own_vllm import ServerCommand, OwnVllm
log = pathlib.Path(sys.argv[2])
argv = [sys.executable, "-c", sys.argv[1]]
command, on_ray = ServerCommand(argv, log, 100), sys.argv[3] == "ray"
with scratch_folder(log.with_name("weights")), ray_cluster(None, 300) if on_ray else nullcontext():
    if on_ray:
        from skillrise.models.sampling.remote.ray_vllm import RayVllm
    server = RayVllm(command, False, None, 0) if on_ray else OwnVllm(command)
    server.start()
    server.url()
    os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
@pytest.mark.parametrize("where", ["here", "ray"])
def test_its_own_vllm_does_not_outlive_a_killed_run(tmp_path, where):
    if where == "ray":
        pytest.importorskip("ray")
    engine = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid, flush=True)"
    script, log = engine + DIES_WHEN_ASKED, tmp_path / "log"
    (weights := tmp_path / "weights").mkdir()
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SERVING, script, log, where], timeout=400
    )
    assert killed.returncode == -9
    wait_until(lambda: not is_alive(log.read_text().split()[0]) and not weights.exists())


async def bring_up(connection, weights):
    await connection.greet(1)
    await connection.load(weights)


def sampled(server, chat, requests, folder):
    policy = Policy(server.base, chat, server.base.dtype, 1)
    sampler = RemoteSampler(policy)
    member = Member(server.url, lambda url: Connection(url, ScaleConfig(engine="vllm"), 8, "ours"))
    sampler.server_pool = server_pool = ServerPool(folder)
    with ExitStack() as stack:
        stack.callback(server_pool.on_all, Connection.close)
        server_pool.offer(server.base.save_pretrained, 7)
        server_pool.begin([member], bring_up)
        return [asyncio.run(sampler.sample(request)) for request in requests]


def test_a_thought_is_closed_at_its_budget_and_a_key_fixes_the_draws(server, tmp_path):
    request = Request("solve", "Well?", (0,), 9, 1.0, Choices(("tea", "salt", "soap")), 5)
    requests = [request, request, replace(request, key=(1,))]
    first, again, other = sampled(server, chat := chat_of("qwen3"), requests, tmp_path)
    assert first == again and first.ids != other.ids
    assert first.allowed.count(None) == 5 and "</think>" in chat.decode(first.ids)
    assert first.stop is Stop.CHOICE and first.text in ("tea", "salt", "soap")
    assert largest_error(server.base, [first, other]) < 1e-4


def test_what_a_server_drew_past_a_turning_point_is_dropped(server, tmp_path):
    chat, calls = chat_of("qwen3"), "\n".join(map(HERMES.format, ("tea", "salt")))
    replies = iter(["Hm.</think>void", calls, "I say <a>void", "t", "Too long"])

    def scripted(model, prompt, limit, *_):
        return [(token, -1.0) for token in (*chat.text_ids(next(replies)), chat.end_id)[:limit]]

    server.draw = scripted
    requests = [
        Request("solve", Conversation((Message("user", "Which?"),)), (0,), 400, 1.0, None, 50),
        Request("solve", "Which?", (0,), 40, 1.0, Choices(("tea", "salt"), "<a>", "</a>")),
        Request("solve", "Which?", (0,), 3, 1.0),
    ]
    tools, action, cut = sampled(server, chat, requests, tmp_path)
    assert (tools.reasoning, tools.tool_calls, tools.stop) == ("Hm.", TWO, Stop.END)
    assert (action.text, action.stop) == ("I say <a>tea</a>", Stop.CHOICE)
    assert (cut.text, cut.stop) == ("Too", Stop.LENGTH)


URL = ["http://127.0.0.1:9"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"servers": URL}, "scale.servers .*Set scale.engine"),
        ({"staleness": 1}, "scale.staleness .*Set scale.engine"),
        ({"ray_address": "auto"}, "nothing would run on Ray"),
        ({"engine": "sglang"}, "train does not start SGLang"),
        ({"engine": "vllm", "servers": [*URL, f"{URL[0]}/v1"]}, "names a server twice"),
        ({"engine": "vllm", "server_gpus": 2}, "scale.server_gpus needs .* scale.learners"),
        ({"engine": "vllm", "server_command": ["no-vllm"]}, 'cannot run "no-vllm"'),
        ({"engine": "vllm", "servers": URL, "key_variable": "NO_KEY"}, "NO_KEY is not set"),
    ],
)
def test_contradictions_are_errors_before_a_model_loads(
    model, tmp_path, no_model, settings, message
):
    flags = {f"scale.{key}": value for key, value in settings.items()} | {"model.name": str(model)}
    with pytest.raises(InputError, match=message):
        skillrise.check(SMOKE, flags)
    with pytest.raises(InputError, match=message):
        skillrise.train(SMOKE, tmp_path / "run", flags)
