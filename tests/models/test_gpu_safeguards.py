"""What only a GPU would show, brought about on a CPU."""

import pytest
import torch
from helpers import SMOKE, tiny_policy

import skillrise
from skillrise.models import hardware, llama
from skillrise.models.config import ModelConfig
from skillrise.models.flex import FlexMask
from skillrise.models.flex_probe import switch_to_flex
from skillrise.models.loading import load_policy

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def dense(mask_of):
    """A kernel that has a backward pass on a CPU."""

    def attend(self, query, key, value, scale, window):
        places = torch.arange(query.shape[2])
        mask = mask_of(self.block_mask(window).mask_mod, places[:, None], places)
        sdpa = torch.nn.functional.scaled_dot_product_attention
        return sdpa(query, key, value, mask, scale=scale, enable_gqa=True).transpose(1, 2)

    return attend


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("kernel", "notice"),
    [
        (dense(lambda visible, query, key: visible(0, 0, query, key)), ""),
        (dense(lambda visible, query, key: key <= query), "it gave other results"),
        (FlexMask.attend, "NotImplementedError"),  # the real one has no backward pass here
    ],
)
def test_flex_attention_is_used_only_if_it_runs_and_is_right(monkeypatch, kernel, notice, dtype):
    monkeypatch.setattr(FlexMask, "attend", kernel)
    policy = tiny_policy(dtype=dtype, token_budget=300)
    said = switch_to_flex(policy)
    assert notice in said and policy.flex == (not said) == (not notice)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("learner.update.score", "while updating .* model.token_budget.* --resume"),
        ("sampling.engines.TreeEngine.next_logits", "while sampling .* sampler.cache_tokens"),
    ],
)
def test_running_out_of_memory_names_what_to_change(tmp_path, monkeypatch, where, message):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    settings = {"warm_start.steps": 0, "train.steps": 1, "learner.entropy_bonus": 0.01}
    with monkeypatch.context() as patch, pytest.raises(skillrise.SkillriseError, match=message):
        patch.setattr(f"skillrise.models.{where}", full)
        skillrise.train(SMOKE, tmp_path, settings)
    skillrise.train(SMOKE, tmp_path, settings | {"model.token_budget": 512}, resume=True)


@pytest.mark.slow
def test_no_room_for_the_optimiser_is_not_blamed_on_the_checkpoint(tmp_path, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    skillrise.train(SMOKE, tmp_path, {"train.steps": 1})
    monkeypatch.setattr(torch.optim.AdamW, "load_state_dict", full)
    with pytest.raises(skillrise.SkillriseError, match=r"ran out of memory .* is intact"):
        skillrise.train(SMOKE, tmp_path, resume=True)


def test_a_rank_for_a_gpu_avoids_cudnn_and_gives_host_memory_back(monkeypatch):
    monkeypatch.setattr(hardware.ctypes, "CDLL", lambda _: pytest.fail("malloc was changed"))
    try:
        on_gpu = hardware.Hardware("cuda", "bfloat16", 1)
        assert load_policy(ModelConfig(name="tiny:llama"), on_gpu, on_host=True).uses_tree
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    finally:
        torch.backends.cuda.enable_cudnn_sdp(True)


def test_a_norm_is_the_same_with_and_without_gradient_if_autocast_widens_it(monkeypatch):
    narrow = llama.rms_norm
    monkeypatch.setattr(llama, "rms_norm", lambda states, *rest: narrow(states.float(), *rest))
    norm = tiny_policy(dtype="bfloat16").model.get_decoder().norm
    states = torch.randn(9, len(norm.weight), generator=torch.Generator().manual_seed(0)).bfloat16()
    learned = llama._normed(norm, states)
    with torch.no_grad():
        torch.testing.assert_close(llama._normed(norm, states), learned)
