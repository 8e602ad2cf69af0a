"""benchmarks/gpu.py, at its tiny size on the CPU."""

import json
import runpy

import pytest
from helpers import ROOT

from skillrise.models.flex import FlexMask
from skillrise.models.learner.update import Learner

pytestmark = [pytest.mark.filterwarnings("ignore:flex_attention called without"), pytest.mark.slow]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "gpu.json"


@pytest.fixture
def run(out, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    main = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))["main"]
    flags = ["--tiny", "--out", str(out), "--skip", "trl", "rank", "vllm"]
    return lambda: (main(flags), json.loads(out.read_text()))


def test_every_path_agrees_and_the_resume_is_exact(run):
    code, result = run()
    assert (code, result["failures"], result["not_run"]) == (0, [], [])
    stages = result["stages"]
    assert stages["float32 blocks"]["tokens"] < stages["float32 rows"]["tokens"]
    assert stages["training"]["moved"] > 0
    assert stages["resume"]["weights"] == 0
    assert stages["kernels"]["norm_dtypes"] == ["torch.bfloat16"]


def test_a_wrong_mask_and_a_lost_optimiser_fail(run, monkeypatch):
    sound = FlexMask.block_mask
    monkeypatch.setattr(FlexMask, "block_mask", lambda self, window: sound(self, 100))
    monkeypatch.setattr(Learner, "load_optimizer", lambda self, folder: None)
    code, result = run()
    failed = {failure.partition(": the")[0] for failure in result["failures"]}
    assert (code, failed) == (1, {"float32 flex", "bfloat16 flex", "resume"})


def test_an_interrupted_command_leaves_the_finished_stages(run, out, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(FlexMask, "block_mask", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run()
    result = json.loads(out.read_text())
    assert list(result["stages"]) == ["model", "float32 rows", "bfloat16 rows"]
    assert result["not_run"][0] == "bfloat16 flex"


@pytest.mark.parametrize(
    "row",
    [
        {"rank_host_gib": 135.0, "rank_host_limit_gib": 23.0},
        {"rank_host_gib": 0.0, "rank_host_limit_gib": 23.0},
        {"norm_gap": float("nan")},
        {"attention": []},
    ],
)
def test_a_finding_that_only_a_gpu_can_give_fails(run, row):
    from on_gpu.checks import failures

    assert len(list(failures({"stage": row}, "cuda"))) == 1
