"""Training through the real vLLM and SGLang. docs/guides/scale.md says how to run these."""

import os
import re
import shlex
import signal

import pytest
from helpers import Notes, metrics
from served import assert_sampled_by, calls_of, largest_error, model_at, train

from skillrise.common.storage.folder import RunFolder

pytestmark = pytest.mark.slow

ENGINES = pytest.mark.parametrize("engine", ["vllm", "sglang"])


def given(name):
    if not (value := os.environ.get(f"SKILLRISE_TEST_{name}")):
        pytest.skip(f"no real server: set SKILLRISE_TEST_{name}")
    return value


def train_on(engine, out, settings):
    key = {"scale.key_variable": "SGLANG_ADMIN_API_KEY"} if engine == "sglang" else {}
    urls = [given(f"{engine.upper()}_URL")]
    return train(given("MODEL"), out, engine, urls, key | settings)


def assert_exact(base, run):
    for step in (1, 2):
        assert_sampled_by(base, run, step, step - 1)
    assert all(row["sampler_gap"] < 1e-3 for row in metrics(run, "train"))


@ENGINES
@pytest.mark.parametrize("restricted", [True, False])
def test_adapters(engine, restricted, tmp_path):
    settings = {"agent.restrict_actions": restricted, "agent.solve_thinking_tokens": 3}
    assert_exact(given("MODEL"), train_on(engine, tmp_path, settings))


@ENGINES
def test_whole_weights_and_then_adapters_on_top_of_them(engine, tmp_path):
    whole = {"model.tuning": "full", "learner.learning_rate": 1e-3, "warm_start.steps": 0}
    run = train_on(engine, tmp_path / "whole", whole)
    try:
        assert_exact(given("MODEL"), run)
        start = RunFolder(run).checkpoint(2)
        assert_exact(start, train_on(engine, tmp_path / "top", {"model.start_from": str(start)}))
    finally:  # the last weights that one step sends are the model's own
        train_on(engine, tmp_path / "back", whole | {"train.steps": 1})


def test_train_starts_vllm(tmp_path):
    settings = {"scale.server_command": shlex.split(given("VLLM_COMMAND"))}
    assert_exact(given("MODEL"), train(given("MODEL"), tmp_path, "vllm", [], settings))


def test_a_run_on_ray_with_players_outlives_one_of_its_servers(tmp_path):
    model, command = given("MODEL"), shlex.split(given("VLLM_COMMAND"))

    class Killer(Notes):
        killed = False

        def advance(self, status=""):
            if RunFolder(tmp_path).checkpoint(1).exists() and not self.killed:
                started = re.search(
                    r"server process \[(\d+)", (tmp_path / "vllm-1.log").read_text()
                )
                os.kill(int(started[1]), signal.SIGKILL)
                self.killed = True

    scale = {"server_command": command, "learners": 1, "server_gpus": 2, "players": 2}
    settings = {f"scale.{key}": value for key, value in scale.items()}
    settings |= {"model.tuning": "full", "learner.learning_rate": 1e-3, "train.steps": 3}
    run = train(model, tmp_path, "vllm", [], settings, progress=(notes := Killer()))
    assert "A server is lost" in notes and "is back" in notes and "Restart" not in notes
    assert_exact(model, run)
    assert_sampled_by(model, run, 3, 2)


def test_whole_weights_in_bf16(tmp_path):
    settings = {"scale.server_command": shlex.split(given("VLLM_COMMAND"))}
    settings |= {"model.tuning": "full", "model.dtype": "bfloat16", "learner.learning_rate": 1e-2}
    calls = calls_of(run := train(given("MODEL"), tmp_path, "vllm", [], settings), 2)
    right, stale = (largest_error(model_at(given("MODEL"), run, step), calls) for step in (1, 0))
    assert right < 0.2 and stale > 5 * right
