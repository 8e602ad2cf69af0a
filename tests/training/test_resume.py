"""However a run is broken off, resuming it gives the unbroken run, bit for bit."""

import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess

import pytest
from helpers import COMMAND, SMOKE, command, contents, metrics, wait_until

import skillrise
from skillrise.common.storage import atomic


def start(run):
    argv = [*COMMAND, "train", SMOKE, "--out", run, "--resume"]
    return subprocess.Popen(
        argv,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.slow
def test_a_run_killed_again_and_again_matches_an_unbroken_one(tmp_path, smoke_run):
    run = tmp_path / "run"
    for sign in ("run.json", "checkpoints/*0*", "trials/step-*2*", "checkpoints/step-*3"):
        with start(run) as process:
            wait_until(lambda sign=sign: any(run.glob(sign)))
            process.kill()
    assert command("train", SMOKE, "--out", run, "--resume").returncode == 0
    assert contents(run) == contents(smoke_run)


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_every_state_that_the_folder_passes_through_resumes(tmp_path, monkeypatch, tuning):
    """A kill leaves the folder as it was at some moment: copy it around each write."""
    settings = {"train.steps": 3, "train.groups": 1, "model.tuning": tuning}
    run, copies = tmp_path / "run", []

    def copying(function):
        def wrapped(*args, **kwargs):
            copies.append(shutil.copytree(run, tmp_path / str(len(copies))))
            return function(*args, **kwargs)

        return wrapped

    with monkeypatch.context() as patch:
        patch.setattr(atomic.os, "replace", copying(os.replace))
        patch.setattr(atomic, "append_line", copying(atomic.append_line))
        patch.setattr(atomic.shutil, "rmtree", copying(shutil.rmtree))
        skillrise.train(SMOKE, run, settings)
    assert len(copies) > 15
    for copy in copies if tuning == "lora" else copies[::4]:
        if (copy / "metrics.jsonl").exists():
            with (copy / "metrics.jsonl").open("a") as file:
                file.write('{"kind": "train", "st')
        skillrise.train(SMOKE, copy, settings, resume=True)
        assert contents(copy) == contents(run), copy
        assert not list(copy.rglob("*.partial"))


@pytest.mark.slow
@pytest.mark.parametrize("writes", [0, 3, 9, 16, 22, 31])
def test_a_full_disk_stops_the_run_and_it_resumes(tmp_path, monkeypatch, smoke_run, writes):
    counter, fsync = itertools.count(), os.fsync

    def filling(descriptor):
        if next(counter) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        with pytest.raises(skillrise.SkillriseError, match=r"No space left.*--resume"):
            skillrise.train(SMOKE, tmp_path)
    assert contents(skillrise.train(SMOKE, tmp_path, resume=True)) == contents(smoke_run)


@pytest.mark.slow
def test_a_checkpoint_that_the_system_cuts_short_is_never_used(tmp_path, smoke_run):
    # Room for the adapter, but not for the optimiser's state.
    limit = (smoke_run / "checkpoints/step-000004/optimizer.safetensors").stat().st_size - 1
    failed = command(
        *("train", SMOKE, "--out", tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert failed.returncode == 1
    assert "checkpoint of step 0 is intact" in failed.stderr and "Traceback" not in failed.stderr
    assert contents(skillrise.train(SMOKE, tmp_path, resume=True)) == contents(smoke_run)


@pytest.mark.slow
def test_ctrl_c_leaves_a_resumable_run_and_a_folder_in_use_is_refused(tmp_path, smoke_run):
    with start(tmp_path) as process:
        wait_until(lambda: any(tmp_path.glob("trials/step-*")))
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(skillrise.InputError, match="in use"):
                skillrise.train(SMOKE, tmp_path, resume=True)
        finally:
            process.send_signal(signal.SIGINT)
            process.send_signal(signal.SIGCONT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "--resume" in errors and "Traceback" not in errors and "Warning" not in errors
    assert contents(skillrise.train(SMOKE, tmp_path, resume=True)) == contents(smoke_run)


@pytest.mark.slow
def test_a_finished_run_can_be_extended_from_its_own_config_after_a_move(tmp_path, smoke_run):
    skillrise.train(SMOKE, tmp_path / "old", {"train.steps": 2})
    run = (tmp_path / "old").rename(tmp_path / "new")
    skillrise.train(run / "config.toml", run, {"train.steps": 4}, resume=True)
    assert contents(run) == contents(smoke_run)


@pytest.mark.slow
def test_weights_are_as_readable_as_the_rest_of_a_run(smoke_run):
    modes = {file.stat().st_mode for file in smoke_run.rglob("*.safetensors")}
    assert modes == {(smoke_run / "config.toml").stat().st_mode}


@pytest.mark.slow
def test_a_run_keeps_its_dtype_when_the_machine_would_choose_another(tmp_path, monkeypatch):
    monkeypatch.setattr("skillrise.models.hardware._bf16_pays", lambda device: True)
    unbroken = skillrise.train(SMOKE, tmp_path / "a", {"model.dtype": "auto"})
    skillrise.train(SMOKE, tmp_path / "b", {"model.dtype": "auto", "train.steps": 2})
    monkeypatch.setattr("skillrise.models.hardware._bf16_pays", lambda device: False)
    resumed = skillrise.train(SMOKE, tmp_path / "b", {"model.dtype": "auto"}, resume=True)
    assert '"dtype": "bfloat16"' in (resumed / "run.json").read_text()
    assert contents(resumed) == contents(unbroken)


@pytest.mark.parametrize(
    ("settings", "resume", "message"),
    [
        ({}, False, "already holds a run"),
        ({"seed": 1}, True, "another run: its seed is 0, not 1"),
        ({"method.gamma": 0.9}, True, "its method.gamma is 0.6, not 0.9"),
        ({"train.steps": 2}, True, "already at step 4"),
    ],
)
def test_another_run_is_never_overwritten(smoke_run, no_model, settings, resume, message):
    before = contents(smoke_run)
    with pytest.raises(skillrise.InputError, match=message):
        skillrise.train(SMOKE, smoke_run, settings, resume=resume)
    assert contents(smoke_run) == before


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_of_other_files_is_left_as_it_is(tmp_path, no_model, resume):
    (tmp_path / "metrics.jsonl").write_text("mine")
    for out in (tmp_path, tmp_path / "metrics.jsonl"):
        with pytest.raises(skillrise.InputError, match="not a run"):
            skillrise.train(SMOKE, out, resume=resume)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("metrics.jsonl", "mine")
    ]


@pytest.mark.slow
def test_a_limit_on_tokens_ends_the_run_as_a_last_step_does_and_can_be_raised(tmp_path):
    def train(limit):
        settings = {"train.max_tokens": limit, "train.checkpoint_every": 9}
        return skillrise.train(SMOKE, tmp_path, settings, resume=True)

    (first,) = metrics(train(1), "train")
    assert [row["step"] for row in metrics(tmp_path, "validation")] == [1]
    spent = first["tokens_sampled"] + first["tokens_trained"]
    assert metrics(train(spent), "train") == [first]
    assert [row["step"] for row in metrics(train(spent + 1), "train")] == [1, 2]
    with pytest.raises(skillrise.InputError, match="already past"):
        train(spent)
