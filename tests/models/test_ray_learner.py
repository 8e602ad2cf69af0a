"""Two ranks on a real, local Ray cluster."""

import contextlib
import importlib.util
import os
import shutil
import socket
from pathlib import Path

import pytest
from helpers import SMOKE, Notes, contents, metrics, wait_until
from ranks import assert_same_checkpoint, samples, save

import skillrise
from skillrise.common.cluster import ray_cluster
from skillrise.common.scale_config import ScaleConfig
from skillrise.errors import Diverged
from skillrise.models.config import ModelConfig
from skillrise.models.learner.base import PartLost
from skillrise.models.learner.config import LearnerConfig

ray = pytest.importorskip("ray", reason='Ray is not installed: pip install ".[ray]"')
psutil = pytest.importorskip("psutil")  # Ray brings its own
TWO, FIVE = {"scale.learners": 2}, {"train.steps": 5}


def started(title=""):
    """The living processes under this one."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.status() != "zombie" and title in " ".join(process.cmdline()):
                found.append(process)
    return found


def workers():
    return started("ray::RayTrainWorker")


class Killer(Notes):
    """Kills a worker after step 4 and takes that checkpoint away, so one run plays the step both
    unbroken and after a restart. A second run would cost another start of the ranks."""

    def __init__(self, run):
        super().__init__()
        self.run, self.unbroken = run, None

    def advance(self, status=""):
        if (fourth := self.run / "checkpoints/step-000004").exists() and not self.unbroken:
            self.unbroken = contents(self.run)
            sockets = (each for worker in workers() for each in worker.net_connections())
            self.listening = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
            shutil.rmtree(fourth)
            workers()[0].kill()


def test_a_missing_extra_or_cluster_is_an_error_before_any_model_loads(
    tmp_path, no_model, monkeypatch
):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "no port"):
            with pytest.raises(skillrise.InputError, match=r"scale\.ray_address: no Ray cluster"):
                skillrise.train(SMOKE, tmp_path, TWO | {"scale.ray_address": address})
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "ray" and find(name))
    with pytest.raises(skillrise.InputError, match=r"ray is not installed.*\[ray\]"):
        skillrise.train(SMOKE, tmp_path, TWO)


@pytest.mark.slow
class TestOnACluster:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def cluster():
        before = set(started())
        with ray_cluster(None, 600):
            if ray.cluster_resources()["CPU"] < 2:
                pytest.skip("two ranks need two CPUs")
            yield
            ours = set(started()) - before
        assert not psutil.wait_procs(ours, timeout=60)[1]

    @pytest.fixture(scope="class")
    @staticmethod
    def killer(tmp_path_factory):
        killer = Killer(tmp_path_factory.mktemp("ranks") / "run")
        skillrise.train(SMOKE, killer.run, TWO | FIVE | {"scale.restarts": 1}, progress=killer)
        return killer

    def test_ray_cannot_ask_which_cloud_it_is_in_but_workers_keep_their_proxy(self):
        (dashboard,) = started("dashboard.py")
        (logs,) = (each for each in dashboard.cmdline() if each.startswith("--log-dir="))
        log = Path(logs.removeprefix("--log-dir="), "dashboard.log")
        wait_until(lambda: "Usage reporting is disabled" in log.read_text())
        assert log.read_text().count("metadata request: Proxy URL had unsupported scheme") == 3
        in_worker = ray.remote(num_cpus=0)(lambda: __import__("os").environ["http_proxy"])
        assert ray.get(in_worker.remote()) == os.getenv("http_proxy", os.getenv("HTTP_PROXY", ""))

    def test_too_few_processors_are_an_error_before_any_model_loads(self, tmp_path, no_model):
        with pytest.raises(skillrise.InputError, match=r"learners is 4096, but .* has \d+ CPUs"):
            skillrise.train(SMOKE, tmp_path, {"scale.learners": 4096})

    def test_a_run_outlives_a_killed_worker_bit_for_bit(self, killer):
        assert "Restart 1 of 1, from step 3: the learner lost a rank" in killer
        found, unbroken = contents(killer.run), dict(killer.unbroken)
        assert found["metrics"][:-2] == unbroken.pop("metrics")  # all but step 5 and its validation
        redone = [name for name in unbroken if "step-000004" in name]
        assert len(redone) == 6
        assert [name for name in redone if found[name] != unbroken[name]] == []
        wait_until(lambda: not workers())

    def test_the_ranks_listen_on_loopback_alone(self, killer):
        assert {address.removeprefix("::ffff:") for address in killer.listening} == {"127.0.0.1"}

    def test_a_lora_run_equals_one_processs(self, killer, smoke_run):
        rows = metrics(killer.run, "train")[:4], metrics(smoke_run, "train")
        for found, expected in zip(*rows, strict=True):
            assert found["sampler_gap"] < 1e-4  # so the sampler had the new weights
            for name in ("success", "calls", "loss", "grad_norm", "entropy"):
                assert found[name] == pytest.approx(expected[name], rel=1e-3, abs=1e-5)
        ours, theirs = (run / "checkpoints/step-000004" for run in (killer.run, smoke_run))
        assert_same_checkpoint(ours, theirs, 1e-3)
        assert (ours / "state.json").read_text() == (theirs / "state.json").read_text()

    def test_a_sharded_checkpoint_opens_and_resumes_without_ranks(self, killer, tmp_path):
        run, last = shutil.copytree(killer.run, tmp_path / "run"), "checkpoints/step-000005"
        assert "at step 5 of 5" in skillrise.check(run)
        skillrise.evaluate(run, {"eval.sequences": 1}, baselines=False, controls=False)
        skillrise.export(run)
        start = {"model.start_from": str(run / last), "train.steps": 1, "warm_start.steps": 0}
        assert not any(skillrise.train(SMOKE, tmp_path / "next", start).glob("start/*/optim*"))

        shutil.rmtree(run / last)
        skillrise.train(SMOKE, run, FIVE, resume=True)
        assert_same_checkpoint(run / last, killer.run / last)

    def test_full_tuning_for_servers_then_divergence_then_a_silent_rank(self, tmp_path):
        """One group of ranks for all three, because starting one takes most of the time."""
        from skillrise.models.hardware import Hardware
        from skillrise.models.learner.ray_learner import ray_learner
        from skillrise.models.learner.ray_workers import RankSetup
        from skillrise.models.learner.update import Learner
        from skillrise.models.loading import hollow_policy, load_policy

        model = ModelConfig(name="tiny:qwen3", tuning="full", gradient_checkpointing=True)
        config = LearnerConfig(learning_rate=1e-3, minibatch_calls=1)
        scale = ScaleConfig(learners=2, engine="vllm")
        setup = RankSetup(model, config, scale, 2.0, "cpu", "float32", 1, 0, [], tmp_path)
        hollow = hollow_policy(model, "float32")
        alone = Learner(load_policy(model, Hardware("cpu", "float32", 1)), config, 2.0)
        with (
            pytest.raises(PartLost, match=r"waited 1 s \(scale.timeout\) .* to run update"),
            ray_learner(hollow, setup, print) as learner,
        ):
            for step, groups in enumerate(([samples(1)], [samples(9, 1), samples(5, 2)])):
                expected = alone.update(groups)["grad_norm"]
                assert learner.update(groups)["grad_norm"] == pytest.approx(expected, rel=1e-4)
                folders = save(learner, tmp_path / f"a{step}"), save(alone, tmp_path / f"b{step}")
                assert_same_checkpoint(*folders)
                learner.load_optimizer(folders[1])
            assert hollow.version == 3

            with pytest.raises(OSError):
                learner.save_optimizer(tmp_path / "no such folder")
            with pytest.raises(Diverged, match="the loss is not finite"):
                learner.update([samples(1, advantages=[float("nan")])])

            learner.timeout = 1
            workers()[0].suspend()
            learner.update([samples(9)])
        wait_until(lambda: not workers())
