"""benchmarks/gpu.py, at its tiny size on the CPU."""

import json
import runpy

import pytest
from helpers import ROOT

from skillrise.models.flex import FlexMask

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def run(capsys):
    code = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))["main"](["--tiny"])
    return code, json.loads(capsys.readouterr().out.splitlines()[-1])


def test_every_path_agrees(capsys):
    code, result = run(capsys)
    assert (code, result["failures"], len(result["paths"])) == (0, [], 6)


def test_a_wrong_mask_fails_in_both_dtypes(capsys, monkeypatch):
    sound = FlexMask.block_mask
    monkeypatch.setattr(FlexMask, "block_mask", lambda self, window: sound(self, 100))
    code, result = run(capsys)
    failed = {failure.partition(": the")[0] for failure in result["failures"]}
    assert (code, failed) == (1, {"float32 flex", "bfloat16 flex"})
