"""Guessed tokens save passes, and never change what is drawn."""

import random

import pytest
from helpers import sample, tiny_policy

from skillrise.models.sampling.engines import TreeEngine
from skillrise.models.sampling.lookup import Lookup
from skillrise.types import Choices, Request


def test_a_copy_is_followed_through_an_edit():
    prompt = [*range(1, 21), *range(1, 9), 31, 32, 33]
    lookup, tokens = Lookup(prompt), list(prompt)

    def after(*more, most=9):
        tokens.extend(more)
        return lookup.draft(tokens, most)

    assert after(*range(1, 8)) == []
    assert after(8) == list(range(9, 17))
    assert after(9, 10, most=2) == [11, 12]
    assert after(99) == []
    assert after(*range(1, 9)) == [31, 32, 33]


@pytest.mark.parametrize("settings", [{}, {"cache_tokens": 150}, {"merge_weights": False}])
@pytest.mark.parametrize("wrong_share", [0.0, 0.15])
def test_right_and_wrong_guesses_give_the_plain_responses(monkeypatch, wrong_share, settings):
    policy, rng = tiny_policy(token_budget=48), random.Random(0)
    prompts = ["shared trunk, then " + end for end in ("one", "two", "two", "three")]
    requests = [Request("solve", p, (n,), 30 + n, 1.0) for n, p in enumerate(prompts)]
    requests += [Request("solve", "cold", (n,), 20, 0.01) for n in (4, 5)]  # these two coincide
    requests += [Request("solve", "pick", (6,), 60, 1.0, Choices(("tea", "salt"), "e", "!"))]
    plain, _ = sample(policy, requests, draft_tokens=0)
    rows, passes, next_logits = [c.prompt_ids + c.ids for c in plain], [], TreeEngine.next_logits

    def draft(self, tokens, most):
        row = rng.choice([each for each in rows if each[: len(tokens)] == tuple(tokens)])
        ahead = row[len(tokens) :][: min(most, rng.randint(0, 12))]
        return [7 if rng.random() < wrong_share else token for token in ahead]

    monkeypatch.setattr(Lookup, "draft", draft)
    monkeypatch.setattr(TreeEngine, "cheap_tokens", 256)
    monkeypatch.setattr(TreeEngine, "next_logits", lambda *a: passes.append(1) or next_logits(*a))
    guessed, _ = sample(policy, requests, **settings)
    for found, expected in zip(guessed, plain, strict=True):
        assert (found.ids, found.allowed, found.stop) == (
            expected.ids,
            expected.allowed,
            expected.stop,
        )
        assert found.logprobs == pytest.approx(expected.logprobs, abs=2e-3)
    assert "cache_tokens" in settings or len(passes) < max(len(c.ids) for c in plain) / 2
