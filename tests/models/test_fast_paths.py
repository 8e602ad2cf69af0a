"""Each thing that makes a step cheaper, against a plain way to the same result."""

import itertools
import math
import random

import numpy as np
import pytest
import torch
from helpers import sample, tiny_policy
from test_equivalence import (
    assert_close,
    gradient,
    off_policy_samples,
    plain_gradient,
    plain_logprobs,
    requests,
)
from transformers import AutoModelForCausalLM

from skillrise.agents.fitting import histories
from skillrise.errors import Diverged
from skillrise.models import attention
from skillrise.models.learner import scoring
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.packing import cheapest_cuts
from skillrise.models.learner.update import Learner
from skillrise.models.merged import MergedModel, can_merge, dithered
from skillrise.models.sampling import engines
from skillrise.models.sampling.cache import Lanes
from skillrise.models.sampling.picking import pick
from skillrise.models.tiny import tiny_config, tiny_tokenizer
from skillrise.types import Ending, Episode, Request, Task, Turn


def saved(folder, architecture, change=lambda model: None, **settings):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(tiny_config(architecture, **settings))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:  # fresh gains and biases are all alike, which hides a mix-up
                parameter.add_(0.3 * torch.randn_like(parameter))
        change(model)
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


def counted(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or method(*args))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "changes", "merge", "products"),
    [
        ("llama", {}, True, True),
        ("llama", {}, False, False),  # as on a GPU
        ("qwen2", {}, True, True),
        ("qwen3", {}, True, False),
        ("mistral", {"sliding_window": 9}, True, True),
    ],
)
def test_long_responses_in_lanes_equal_the_naive_ones(
    tmp_path, monkeypatch, architecture, changes, merge, products
):
    name = saved(tmp_path, architecture, **changes)
    policy, naive = tiny_policy(name), tiny_policy(name, layout="rows")
    policy.products, policy.chat.end_ids = products, frozenset()
    monkeypatch.setattr(engines, "kernel_for", lambda *_: None)
    seats, merged = counted(monkeypatch, Lanes, "seat"), counted(monkeypatch, MergedModel, "logits")
    asked = [Request("solve", f"{n % 5} " * 25, (n,), 5 + 13 * (n % 6), 1.0) for n in range(9)]
    calls, _ = sample(policy, asked, max_batch=4, cache_tokens=400, merge_weights=merge)
    assert len({id(lanes) for lanes, _ in seats}) > 2 and bool(merged) == merge
    for call in calls:
        assert call.logprobs == pytest.approx(plain_logprobs(naive, call), abs=2e-4)


def test_an_adapter_that_is_more_than_a_sum_is_not_merged():
    from peft import LoraConfig, get_peft_model

    def adapted(**settings):
        model = AutoModelForCausalLM.from_config(tiny_config("llama"))
        return get_peft_model(model, LoraConfig(target_modules="all-linear", **settings))

    assert can_merge(adapted())
    assert not can_merge(adapted(use_dora=True))
    assert not can_merge(adapted(modules_to_save=["input_layernorm"]))


def test_merging_in_bf16_keeps_a_change_that_rounding_would_erase():
    weight = torch.randn(300, 400, generator=torch.Generator().manual_seed(0)).bfloat16()
    assert torch.equal(dithered(weight.float()), weight)
    nudged = weight.float() * 1.001
    assert torch.equal(nudged.bfloat16(), weight)
    assert (dithered(nudged).float() / weight).mean().item() == pytest.approx(1.001, abs=1e-4)


@pytest.mark.parametrize(
    "settings", [{}, {"tuning": "full"}, {"lora_targets": ["q_proj", "lm_head"]}], ids=str
)
@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
@pytest.mark.parametrize("products", [True, False])
def test_chunked_logits_give_the_naive_gradient(monkeypatch, settings, products):
    naive, policy = tiny_policy(layout="rows", **settings), tiny_policy(**settings)
    samples, policy.products = off_policy_samples(sample(naive, requests(5))[0]), products
    monkeypatch.setitem(scoring.CHUNK_LOGITS, "cpu", 3 * policy.model.config.vocab_size)
    chunks = counted(monkeypatch, scoring, "_logprobs")
    Learner(policy, LearnerConfig(learning_rate=1.0, entropy_bonus=0.05)).backward(samples)
    assert max(len(logits) for logits, _ in chunks) == 3
    assert_close(gradient(policy), plain_gradient(naive, samples, 0.05))


def test_a_confident_token_keeps_its_gradient_in_bf16():
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(50, 32, generator=generator).bfloat16()
    hidden = (weight[:1] * 0.5).requires_grad_()
    draws = [(scoring._Distribution(0, 1.0, None), [0])]
    values = scoring._with_slopes(weight, lambda rows: rows @ weight.T, False, hidden, draws)
    values[0, 0].backward()
    probabilities = (hidden.detach() @ weight.T).double().softmax(-1)
    assert probabilities[0, 0] > 0.998
    expected = weight[:1].double() - probabilities @ weight.double()
    assert (hidden.grad - expected).norm() < 0.02 * expected.norm()


def test_logits_that_are_scaled_after_the_head_are_not_chunked(tmp_path):
    name = saved(tmp_path, "granite", logits_scaling=4.0)
    naive, policy = tiny_policy(name, layout="rows"), tiny_policy(name)
    assert policy.uses_tree and not policy.has_plain_head
    samples = off_policy_samples(sample(policy, requests(4))[0])
    Learner(policy, LearnerConfig(learning_rate=1.0)).backward(samples)
    assert_close(gradient(policy), plain_gradient(naive, samples, 0.0))


def test_attention_scores_that_are_too_big_for_bf16_stay_in_fp32(tmp_path):
    def offset(model):
        for layer in model.model.layers:
            for projection in (layer.self_attn.q_proj, layer.self_attn.k_proj):
                projection.bias.view(-1, layer.self_attn.head_dim)[:, -1] = 60

    plain, big = saved(tmp_path / "plain", "qwen2"), saved(tmp_path / "big", "qwen2", offset)
    assert tiny_policy(plain, "bfloat16").products and tiny_policy(big).products
    assert not tiny_policy(big, "bfloat16").products


@pytest.mark.parametrize("size", [1, 5, 512, 1500])
def test_a_pick_is_where_the_running_sum_passes_the_chance(size):
    rng = np.random.default_rng(size)
    weights = (rng.random(size) ** 8 * (rng.random(size) < 0.7)).astype(np.float32)
    weights[size // 2] = 1
    weights /= weights.sum()
    running = np.cumsum(weights, dtype=np.float64)
    for chance in (0.0, *rng.random(200)):
        index = int(np.searchsorted(running, chance * running[-1], "right"))
        assert pick(weights, chance) == (index, math.log(weights[index]))
    assert weights[pick(weights, 1 - 2**-53)[0]] > 0
    with pytest.raises(Diverged):
        pick(weights * np.nan, 0.5)


def test_trees_are_cut_where_that_repeats_least():
    rng = random.Random(0)
    for _ in range(200):
        lengths = [rng.randint(50, 400) for _ in range(rng.randint(1, 8))]
        common = [0] + [rng.randint(0, min(pair)) for pair in itertools.pairwise(lengths)]

        def cost(starts, lengths=lengths, common=common):
            spans = list(itertools.pairwise([*sorted(starts), len(lengths)]))
            sizes = [sum(lengths[a:b]) - sum(common[a + 1 : b]) for a, b in spans]
            fits = all(n <= max(350, lengths[a]) for n, (a, _) in zip(sizes, spans, strict=True))
            return sum(sizes) + 32 * len(sizes) if fits else math.inf

        places = range(1, len(lengths))
        every = (cuts for n in range(len(lengths)) for cuts in itertools.combinations(places, n))
        assert cost(cheapest_cuts(lengths, common, 350)) == min(cost({0, *cuts}) for cuts in every)


def test_old_turns_go_in_blocks_so_that_a_history_mostly_just_grows():
    def seen(played, block):
        turns = tuple(Turn(None, f"act{n}", f"saw{n}") for n in range(played))
        episode = Episode(Task("t"), "", "goal", "start", turns, Ending.OUT_OF_TURNS)
        return next(histories(episode, 4, block=block))

    assert [seen(n, 3).count("> ") for n in range(11)] == [0, 1, 2, 3, 4, 5, 6, 4, 5, 6, 4]
    assert [seen(n, 1).count("> ") for n in range(7)] == [0, 1, 2, 3, 4, 4, 4]
    assert [n for n in range(1, 11) if not seen(n, 3).startswith(seen(n - 1, 3))] == [7, 10]


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_attention_is_the_same_however_heads_are_shared_among_threads(monkeypatch, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)
    states = [torch.randn(5, 6, 8, requires_grad=True) for _ in range(3)]
    view = attention.View(slice(0, 6), torch.arange(6), torch.full((6, 6), -torch.inf).triu(1))
    found = attention.by_blocks(*states, [view], 0.3, as_products=True)
    expected = torch.nn.functional.scaled_dot_product_attention(*states, is_causal=True, scale=0.3)
    ours, plain = ([y, *torch.autograd.grad(y.square().sum(), states)] for y in (found, expected))
    torch.testing.assert_close(ours, plain)
