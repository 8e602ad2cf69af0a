"""The keys of [learner] that shape the loss, against the formulas written out."""

import pytest
import torch
from helpers import sample, tiny_policy
from test_equivalence import (
    assert_close,
    gradient,
    off_policy_samples,
    plain_distributions,
    requests,
)

from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.update import Learner
from skillrise.types import Sample

AVERAGES = {
    "token-mean": lambda calls: torch.cat(calls).mean(),
    "seq-mean-token-mean": lambda calls: torch.stack([each.mean() for each in calls]).mean(),
    "seq-mean-token-sum": lambda calls: torch.stack([each.sum() for each in calls]).mean(),
}


def plain_losses(policy, each, highest):
    losses = []
    for index, row, drawn in plain_distributions(policy, each.call):
        ratio, advantage = (row[drawn] - each.call.logprobs[index]).exp(), each.targets[index]
        gain = min(ratio * advantage, ratio.clamp(0.8, highest) * advantage)
        losses.append(-(gain.clamp(min=3 * advantage) if advantage < 0 else gain))
    return torch.stack(losses)


@pytest.mark.parametrize("aggregation", AVERAGES)
@pytest.mark.parametrize("clip_high", [None, 4.0])
def test_the_gradient_is_the_formulas(aggregation, clip_high):
    naive, policy = tiny_policy(layout="rows"), tiny_policy(token_budget=40)
    samples = off_policy_samples(sample(naive, requests(5))[0])
    config = LearnerConfig(learning_rate=1.0, aggregation=aggregation, clip_high=clip_high)
    Learner(policy, config).backward(samples)
    highest = 5.0 if clip_high else 1.2  # some ratios are e^1.5, which lies between
    AVERAGES[aggregation]([plain_losses(naive, each, highest) for each in samples]).backward()
    assert_close(gradient(policy), gradient(naive))


def test_groups_without_signal_dilute_the_gradient_unless_they_are_dropped():
    calls = sample(tiny_policy(), requests(4))[0]
    live, flat = ([Sample.uniform(call, advantage) for call in calls] for advantage in (1.0, 0.0))

    def norm(groups, drop):
        config = LearnerConfig(learning_rate=1e-3, drop_groups_without_signal=drop)
        return Learner(tiny_policy(), config).update(groups)["grad_norm"]

    alone = norm([live], False)
    assert norm([flat, live], False) == pytest.approx(alone / 2)
    assert norm([flat, live], True) == pytest.approx(alone)
    assert norm([flat], True) == 0 < alone


def test_the_rate_scales_the_step():
    def moved(scale):
        policy = tiny_policy()
        samples = [Sample.uniform(call, 1.0) for call in sample(policy, requests(3))[0]]
        before = torch.cat([p.detach().flatten() for p in policy.trained_parameters().values()])
        Learner(policy, LearnerConfig(learning_rate=1e-2)).update([samples], scale)
        after = torch.cat([p.detach().flatten() for p in policy.trained_parameters().values()])
        return float((after - before).norm())

    assert moved(0.25) == pytest.approx(moved(1.0) / 4, rel=1e-3)
