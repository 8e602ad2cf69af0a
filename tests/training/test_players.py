"""Groups that are played in other processes, against the same run in one."""

import json
import os
import subprocess
import sys
import threading
from itertools import accumulate

import pytest
from fake_engine import FakeEngine
from helpers import SMOKE, Notes, metrics, wait_until
from served import assert_sampled_by, save_model, train

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.errors import InputError, SkillriseError

METHOD = """
import os, pathlib
from skillrise import Method, Trial

HERE = pathlib.Path(__file__).parent

class Counting(Method):
    steps = 0

    async def play(self, agent, tasks, key, until_won=False):
        (HERE / f"pid-{os.getpid()}").touch()
        if key[2:4] == (2, 1) and (fault := HERE / "fault").exists():
            code = fault.read_text()
            fault.unlink()
            exec(code)
        return Trial((await agent.solve(tasks[0], f"after {self.steps} steps", key),))

    def credit(self, group):
        return [s for n, trial in enumerate(group) for s in self.solving(trial.episodes[0], n)]

    async def after_step(self, step):
        self.steps += 1

    def save(self, checkpoint):
        (checkpoint / "kept").mkdir()
        (checkpoint / "kept" / "steps").write_text(str(self.steps))

    def restore(self, checkpoint):
        self.steps = int((checkpoint / "kept" / "steps").read_text()) if checkpoint else 0
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("served"))


@pytest.fixture
def method(tmp_path):
    (tmp_path / "counting.py").write_text(METHOD)
    return {"method": str(tmp_path / "counting.py"), "scale.players": 2, "warm_start.steps": 0}


def trials(run, step):
    return [record.trial for record in read_trials(RunFolder(run).trials_file(step))]


def players(folder):
    return [int(file.name.removeprefix("pid-")) for file in folder.glob("pid-*")]


def assert_gone(pids):
    wait_until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in pids))
    assert not any(each.name.startswith("player") for each in threading.enumerate())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["skillrise-opsd", "retroagent"])
def test_players_give_the_trials_of_one_process(model, tmp_path, name):
    settings = {"method": name, "train.groups": 3}
    with FakeEngine(model) as server:
        one, two = (
            train(
                model,
                tmp_path / str(n) / "run",
                "vllm",
                [server.url],
                settings | {"scale.players": n},
            )
            for n in (0, 2)
        )
    for step in (1, 2):
        alone, spread = (RunFolder(run).trials_file(step).read_bytes() for run in (one, two))
        assert alone == spread
    assert [row["tokens_sampled"] for row in metrics(one, "train")] == [
        row["tokens_sampled"] for row in metrics(two, "train")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["here", "ray"])
def test_a_killed_player_costs_a_restart_and_the_method_keeps_its_state(
    model, tmp_path, method, where
):
    if where == "ray":
        pytest.importorskip("ray")
    (tmp_path / "fault").write_text("os._exit(1)")
    settings, notes = method | {"scale.ray_envs": where == "ray", "env.workers": 2}, Notes()
    with FakeEngine(model) as server:
        run = train(model, tmp_path / "run", "vllm", [server.url], settings, progress=notes)
    assert (
        f"Restart 1 of 3, from step 1: a player's {'actor' if where == 'ray' else 'process'}"
        in notes
    )
    for step in (1, 2):
        assert_sampled_by(model, run, step, step - 1)
        assert {e.document for t in trials(run, step) for e in t.episodes} == {
            f"after {step - 1} steps"
        }
    pids = players(tmp_path)
    assert len(pids) == 4 and os.getpid() not in pids
    assert_gone(pids)


@pytest.mark.slow
def test_a_fault_in_the_method_names_its_line_and_is_not_retried(model, tmp_path, method):
    (tmp_path / "fault").write_text("1 / 0")
    with (
        FakeEngine(model) as server,
        pytest.raises(SkillriseError, match=r"ZeroDivisionError.*counting\.py:15"),
    ):
        train(model, tmp_path / "run", "vllm", [server.url], method | {"scale.staleness": 1})
    assert_gone(players(tmp_path))


@pytest.mark.slow
def test_a_server_that_a_player_loses_is_brought_back(model, tmp_path, method):
    notes = Notes()
    with FakeEngine(model) as server, FakeEngine(model) as weak:

        def restarting(body):
            if body["temperature"] == 1.3 and "lost" not in notes:
                weak.adapters = {}
            return FakeEngine.vllm(weak, body)

        weak.vllm = restarting
        run = train(model, tmp_path / "run", "vllm", [server.url, weak.url], method, progress=notes)
    assert "A server is lost" in notes and "is back" in notes
    assert len({body["cache_salt"] for body in weak.bodies("/v1/completions")}) == 2
    assert [row["crashed_trials"] for row in metrics(run, "train")] == [0, 0]


def test_what_players_cannot_do_is_refused_before_a_model_loads(model, tmp_path, method, no_model):
    served = {
        "model.name": str(model),
        "scale.engine": "vllm",
        "scale.servers": ["http://127.0.0.1:9"],
    }
    frozen = {"server.url": "http://127.0.0.1:9", "server.model": "m", "scale.players": 2}
    (tmp_path / "counting.py").write_text(METHOD.partition("    def save")[0])
    for settings, message in [
        ({"scale.players": 2}, "scale.players would go unused"),
        (served | frozen, "counted in one process"),
        (served | method, "never see what .* learns. Give it save and restore"),
    ]:
        with pytest.raises(InputError, match=message):
            skillrise.check(SMOKE, settings)


SCRIPT = """
import json, os, pathlib, sys, threading, time
import skillrise
from skillrise import Environment, Observation, Outcome, Task

LOG, STATE = pathlib.Path(sys.argv[1]), {"n": 0}

class Data:
    def level(self):
        return STATE["n"]

class Counted(Environment):
    is_open = False

    def tasks(self, split):
        extra = {"lock": threading.Lock()} if "lock" in sys.argv else {}
        return [Task(f"{split}{n}", "all", n, {"own": Data()} | extra) for n in range(4)]

    def _log(self, step):
        with LOG.open("a") as file:
            print(step, file=file)

    def reset(self, task):
        if not self.is_open:
            self.is_open = True
            self._log(1)
        return Observation("Say it.", "", max_turns=1)

    def step(self, action):
        return Outcome("", done=True)

    def close(self):
        if self.is_open:
            self._log(-1)

config = json.loads(sys.argv[2]) | {"env": {"name": Counted, "workers": 3}}
skillrise.train(config, LOG.with_name("run"))
STATE["n"] = 5
print(Data().level())
"""


@pytest.mark.slow
def test_a_scripts_environments_are_limited_and_closed_and_its_classes_are_kept(model, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    with FakeEngine(model) as server:
        config = {
            "model": {"name": str(model)},
            "agent": {"prompts": "terse", "max_solve_tokens": 3, "max_curate_tokens": 3},
            "train": {"steps": 2, "groups": 2, "trials": 3, "tasks": 2, "validate_every": 1},
            "scale": {"engine": "vllm", "servers": [server.url], "players": 2},
        }
        argv = [sys.executable, script, tmp_path / "log", json.dumps(config)]
        refused, ran = (
            subprocess.run([*argv, last], capture_output=True, text=True) for last in ("lock", "")
        )
    assert "a task's data cannot be sent to a player" in refused.stderr
    assert ran.stdout == "5\n", ran.stderr
    held = list(accumulate(map(int, (tmp_path / "log").read_text().split())))
    assert (max(held), held[-1]) == (3, 0) and held.count(0) == 4
