"""The compiled kernels, against the stock model of transformers and plain PyTorch."""

import math
import platform
import random
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest
import torch
from helpers import sample, tiny_policy
from test_equivalence import plain_logprobs
from test_fast_paths import counted, saved

from skillrise.errors import Diverged
from skillrise.models.compiled import build, layer, softmax
from skillrise.models.sampling import engines
from skillrise.models.sampling.base import SamplerConfig
from skillrise.models.sampling.cache import Lanes, Stream
from skillrise.models.sampling.compiled_model import CompiledModel
from skillrise.types import Request

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="the kernel needs GCC"
)
WIDE = {"hidden_size": 80, "intermediate_size": 48, "head_dim": 32, "num_attention_heads": 10}


def varied(count):
    return [Request("solve", f"{n % 5} " * 25, (n,), 5 + 13 * (n % 6), 1.0) for n in range(count)]


@pytest.fixture
def compiler(monkeypatch):
    """Compiles with this command instead."""

    def use(*command):
        monkeypatch.setattr(build, "_COMPILE", command)
        for module in (layer, softmax):
            monkeypatch.setattr(module, "built", cache(build.built.__wrapped__))

    return use


def assert_like_the_stock_model(name, monkeypatch, dtype="float32", tolerance=2e-4, **settings):
    policy, naive = tiny_policy(name, dtype=dtype), tiny_policy(name, layout="rows")
    policy.chat.end_ids = frozenset()
    passes = counted(monkeypatch, CompiledModel, "logits")
    calls, _ = sample(policy, varied(9), **settings)
    assert len(passes) > 60
    for call in calls:
        assert call.logprobs == pytest.approx(plain_logprobs(naive, call), abs=tolerance)


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("llama", WIDE | {"attention_bias": True, "mlp_bias": True}),
        ("qwen2", {"head_dim": 12, "hidden_size": 48, "num_key_value_heads": 4}),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e4}}),
        ("mistral", {"sliding_window": 9}),
    ],
)
def test_responses_have_the_stock_models_log_probabilities(
    tmp_path, monkeypatch, architecture, changes
):
    name = saved(tmp_path, architecture, **changes)
    assert_like_the_stock_model(name, monkeypatch, max_batch=7, cache_tokens=400)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instruction sets")
@pytest.mark.parametrize("processor", ["native", "x86-64-v3", "x86-64"])
def test_bf16_is_right_on_each_instruction_set(tmp_path, monkeypatch, compiler, processor):
    if processor.endswith("v3") and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    compiler(*(part.replace("native", processor) for part in build._COMPILE))
    name = saved(tmp_path, "qwen3", initializer_range=0.1, **WIDE)
    assert_like_the_stock_model(name, monkeypatch, "bfloat16", tolerance=0.06)


def test_a_batch_passes_from_lanes_to_the_kernel_as_it_shrinks(monkeypatch):
    monkeypatch.setattr(engines, "_COMPILED_TOKENS", 4)
    seats = counted(monkeypatch, Lanes, "seat")
    policy, naive = tiny_policy(), tiny_policy(layout="rows")
    policy.chat.end_ids = frozenset()
    passes = counted(monkeypatch, CompiledModel, "logits")
    for call in sample(policy, varied(14), max_batch=6)[0]:
        assert call.logprobs == pytest.approx(plain_logprobs(naive, call), abs=2e-4)
    assert seats and passes


def test_logits_depend_neither_on_the_batch_nor_on_the_threads(monkeypatch):
    monkeypatch.setattr(build, "_NUMBERS_FOR_A_THREAD", 1)
    policy, rng = tiny_policy(), random.Random(0)
    texts = [[rng.randrange(2, 258) for _ in range(rng.randint(1, 9))] for _ in range(7)]

    def logits(texts, threads):
        torch.set_num_threads(threads)
        streams = [Stream(list(text)) for text in texts]
        return engines.TreeEngine(policy, SamplerConfig()).next_logits(streams)

    before = torch.get_num_threads()
    try:
        assert torch.equal(logits(texts, 3), torch.cat([logits([text], 1) for text in texts]))
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["k_proj", "v_proj", "gate_proj"])
def test_a_nan_in_the_weights_is_not_lost(monkeypatch, dtype, name):
    policy = tiny_policy(dtype=dtype)
    weight = next(each for key, each in policy.model.named_parameters() if f"{name}.base" in key)
    weight.data[0, 0] = math.nan
    passes = counted(monkeypatch, CompiledModel, "logits")
    with pytest.raises(Diverged):
        sample(policy, [Request("solve", "hi", (0,), 5, 1.0)])
    assert passes


@pytest.mark.parametrize("command", ["no-such-compiler", "false"])
def test_without_a_compiler_pytorch_draws_the_same_tokens(monkeypatch, compiler, command):
    policy = tiny_policy()
    expected = [call.ids for call in sample(policy, varied(3))[0]]
    compiler(command)
    passes = counted(monkeypatch, CompiledModel, "logits")
    assert [call.ids for call in sample(policy, varied(3))[0]] == expected
    assert not passes


@pytest.mark.parametrize("has_compiler", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.bfloat16, 0.02)])
def test_the_softmax_and_its_gradient_are_autograds(compiler, has_compiler, dtype, tolerance):
    if not has_compiler:
        compiler("no-such-compiler")
    assert bool(softmax.built("softmax.c", NARROW=int(dtype == torch.bfloat16))) == has_compiler
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    for width in [*range(1, 50), 1000]:
        scores, slopes = torch.randn(2, 3, 5, width, generator=generator).to(dtype)
        scores = scores * rng.choice([1, 4, 64])
        hidden = torch.rand(5, masked := rng.randrange(width), generator=generator) < 0.5
        mask = torch.where(hidden, -math.inf, 0.0).to(dtype)
        exact = scores.double().requires_grad_()
        weights = (exact + torch.nn.functional.pad(mask, (width - masked, 0))).softmax(-1)
        weights.backward(slopes.double())
        softmax.softmax_in_place(scores, mask, slopes)
        assert (scores - weights).abs().max() < tolerance
        assert (slopes - exact.grad).abs().max() < tolerance
        assert not scores[..., width - masked :][:, hidden].any()


def test_the_default_dtype_changes_nothing():
    policy = tiny_policy()
    expected = [call.ids for call in sample(policy, varied(3))[0]]
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert [call.ids for call in sample(policy, varied(3))[0]] == expected
    finally:
        torch.set_default_dtype(torch.float32)
