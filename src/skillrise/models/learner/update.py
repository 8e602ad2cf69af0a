"""One optimiser step for each minibatch."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from skillrise.common.cluster import Place
from skillrise.errors import Diverged
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.critic import Critic
from skillrise.models.learner.losses import (
    LOSS_TERMS,
    Tokens,
    aggregation,
    divergence,
    truncated_importance,
)
from skillrise.models.learner.optimizer_files import read_rows, write_shard
from skillrise.models.learner.packing import Pack, minibatches, pack_rows, pack_trees
from skillrise.models.learner.scoring import score
from skillrise.models.out_of_memory import LOADING, UPDATING, explaining_memory
from skillrise.models.policy import Policy
from skillrise.types import Call, Sample, Scored

_REFERENCE = "reference"  # the KL reference weights are saved and sharded as optimiser state


@dataclass
class Tally:
    """Sums over the tokens of one minibatch that went through the model."""

    loss: float = 0.0
    grad_norm: float = 0.0
    computed: int = 0
    rescored: int = 0
    scored: int = 0
    gap: float = 0.0
    entropy: float = 0.0
    clipped: int = 0
    truncated: int = 0
    kl: float = 0.0
    value_error: float = 0.0


@dataclass(frozen=True)
class Pass:
    """One forward and backward pass, and its place in the minibatch's loss."""

    pack: Pack
    denominators: Mapping[str, int]
    """For each loss term, its tokens or calls in the whole minibatch."""
    old_logprobs: torch.Tensor | None = None
    reference_logprobs: torch.Tensor | None = None


class Learner:
    places: Sequence[Place] = ()

    def __init__(
        self, policy: Policy, config: LearnerConfig, importance_cap: float | None = None
    ) -> None:
        """`importance_cap` says that the calls' log-probabilities are a server's, not ours."""
        self._cap, self._rescored = importance_cap, 0
        self._policy, self._parameters = policy, policy.trained_parameters()
        self.restart(config)

    def restart(self, config: LearnerConfig) -> None:
        assert config.learning_rate is not None
        self._config, self._rate = config, config.learning_rate
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(), lr=config.learning_rate, weight_decay=config.weight_decay
        )
        width = self._policy.model.get_output_embeddings().weight.shape[1]
        self._critic = Critic(width, self._policy.device, config)
        anchored = self._parameters if config.kl_weight else {}
        self._reference = {name: each.detach().clone() for name, each in anchored.items()}

    @explaining_memory(*UPDATING)
    def update(
        self, groups: Sequence[Sequence[Sample]], rate_scale: float = 1.0
    ) -> dict[str, float]:
        """One epoch over a step's samples."""
        if self._config.drop_groups_without_signal:
            groups = [group for group in groups if any(map(_has_signal, group))]
        plans = [self._plan(batch) for batch in minibatches(groups, self._config.minibatch_calls)]
        # The first minibatch runs before any step, so its own pass gives its old log-probabilities.
        if self._cap:
            plans[1:] = [
                [replace(work, old_logprobs=self._logprobs(work)) for work in plan]
                for plan in plans[1:]
            ]
        if self._reference:
            with self._as_reference():
                plans = [
                    [replace(work, reference_logprobs=self._logprobs(work)) for work in plan]
                    for plan in plans
                ]
        tallies = [self._descend(self._backward(plan), rate_scale) for plan in plans] or [Tally()]
        first, scored = tallies[0], max(sum(tally.scored for tally in tallies), 1)
        return {
            "loss": statistics.fmean(tally.loss for tally in tallies),
            "grad_norm": statistics.fmean(tally.grad_norm for tally in tallies),
            "entropy": sum(tally.entropy for tally in tallies) / scored,
            "clipped_share": sum(tally.clipped for tally in tallies) / scored,
            "truncated_share": sum(tally.truncated for tally in tallies) / scored,
            "kl": sum(tally.kl for tally in tallies) / scored,
            "value_error": sum(tally.value_error for tally in tallies) / scored,
            # Only the first minibatch runs with the weights from before the update.
            "sampler_gap": first.gap / max(first.scored, 1),
            "tokens_trained": sum(tally.computed for tally in tallies),
            "tokens_rescored": sum(tally.rescored for tally in tallies),
        }

    @explaining_memory(*UPDATING)
    @torch.no_grad()
    def score(self, calls: Sequence[Call]) -> list[Scored]:
        samples = [Sample.uniform(call, 0.0) for call in calls]
        number_of = {id(sample): number for number, sample in enumerate(samples)}
        found: dict[int, list[list[float]]] = {}
        for pack in self._pack([sample for sample in samples if sample.call.chosen]):
            scores = score(self._policy, pack, hidden=True)
            self._rescored += pack.tokens
            assert scores.hidden is not None
            pairs = iter(torch.stack([scores.logprobs, self._critic(scores.hidden)], 1).tolist())
            for sample in (each for each in pack.samples if id(each) in number_of):
                found[number_of[id(sample)]] = [next(pairs) for _ in sample.call.chosen]
        found = self._from_all_ranks(found)
        return [_scored(call, found.get(number, [])) for number, call in enumerate(calls)]

    @explaining_memory(*UPDATING)
    def imitate(self, samples: Sequence[Sample], rate_scale: float) -> float:
        return self.step(samples, rate_scale).loss

    def step(self, samples: Sequence[Sample], rate_scale: float = 1.0) -> Tally:
        return self._descend(self.backward(samples), rate_scale)

    def backward(self, samples: Sequence[Sample]) -> Tally:
        """Leave the gradient of the minibatch's loss on the parameters."""
        return self._backward(self._plan(samples))

    def output_is_finite(self) -> bool:
        return self._policy.output_is_finite()

    def save_weights(self, folder: Path, rounded: bool = False) -> None:
        self._policy.save(folder, rounded)

    def save_for_servers(self, folder: Path) -> None:
        self.save_weights(folder, rounded=True)
        torch.cuda.empty_cache()

    def save_optimizer(self, folder: Path) -> None:
        write_shard(folder, 0, 1, self._optimizer_state())
        self._critic.save(folder)

    @explaining_memory(*LOADING)
    def load_optimizer(self, folder: Path) -> None:
        rows = {name: range(len(parameter)) for name, parameter in self._parameters.items()}
        self._set_optimizer_state(read_rows(folder, rows))
        self._critic.load(folder)

    def _optimizer_state(self) -> dict[str, torch.Tensor]:
        return {
            f"{name}/{entry}": value
            for name, parameter in self._parameters.items()
            for entry, value in self._optimizer.state.get(parameter, {}).items()
        } | {f"{name}/{_REFERENCE}": weights for name, weights in self._reference.items()}

    def _set_optimizer_state(self, state: dict[str, dict[str, torch.Tensor]]) -> None:
        for name, weights in self._reference.items():
            weights.copy_(state[name].pop(_REFERENCE))
        index_of = {name: index for index, name in enumerate(self._parameters)}
        numbered = {index_of[name]: entries for name, entries in state.items() if entries}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": numbered})

    def _plan(self, samples: Sequence[Sample]) -> list[Pass]:
        # Counted before skipping and packing, so that neither can change the objective.
        denominators = Counter[str]()
        for sample in samples:
            _, count = aggregation(sample.term, len(sample.call.chosen), self._config)
            denominators[sample.term] += count
        samples = [sample for sample in samples if sample.call.chosen]
        if not (self._config.entropy_bonus or self._config.kl_weight):  # these need every call
            samples = list(filter(_has_signal, samples))
        return [Pass(pack, denominators) for pack in self._pack(samples)]

    def _pack(self, samples: Sequence[Sample]) -> list[Pack]:
        if self._policy.uses_tree:
            return pack_trees(samples, self._policy.token_budget)
        return pack_rows(samples)

    @torch.no_grad()
    def _logprobs(self, work: Pass) -> torch.Tensor:
        self._rescored += work.pack.tokens
        return score(self._policy, work.pack).logprobs

    @contextmanager
    def _as_reference(self) -> Iterator[None]:
        self._swap_reference()
        try:
            yield
        finally:
            self._swap_reference()

    @torch.no_grad()
    def _swap_reference(self) -> None:
        for name, parameter in self._parameters.items():
            other, self._reference[name] = self._reference[name], parameter.detach().clone()
            parameter.copy_(other)

    def _from_all_ranks(self, found: dict[int, Any]) -> dict[int, Any]:
        return found

    def _backward(self, plan: Sequence[Pass]) -> Tally:
        # Zeros, not None, so that AdamW still steps when every call of a minibatch is skipped.
        for parameter in self._parameters.values():
            parameter.grad = torch.zeros_like(parameter)
        tally, self._rescored = Tally(rescored=self._rescored), 0
        for work in plan:
            self._run(work, tally)
        return tally

    def _run(self, work: Pass, tally: Tally) -> None:
        config, has_values = self._config, "value" in work.denominators
        scores = score(self._policy, work.pack, bool(config.entropy_bonus), hidden=has_values)
        draws = [(sample, index) for sample in work.pack.samples for index in sample.call.chosen]
        as_tensor = scores.logprobs.new_tensor
        sampled = as_tensor([sample.call.logprobs[index] for sample, index in draws])
        targets = as_tensor([sample.targets[index] for sample, index in draws])
        tokens = Tokens(scores.logprobs, sampled, scores.entropy, targets)
        tokens = replace(tokens, reference_logprobs=work.reference_logprobs)
        if scores.hidden is not None:
            before = [each.old_values[index] if each.old_values else 0 for each, index in draws]
            tokens = replace(
                tokens, values=self._critic(scores.hidden), old_values=as_tensor(before)
            )
        if self._cap:
            old = scores.logprobs.detach() if work.old_logprobs is None else work.old_logprobs
            importance = truncated_importance(old, sampled, self._cap)
            tokens = replace(tokens, old_logprobs=old, importance=importance)
        loss, weights = scores.logprobs.new_zeros(()), as_tensor(_token_weights(work.pack, config))
        for term, denominator in work.denominators.items():
            if own := [number for number, (sample, _) in enumerate(draws) if sample.term == term]:
                part = tokens.only(indices := torch.tensor(own, device=sampled.device))
                losses = LOSS_TERMS[term](part, config) * weights[indices]
                loss = loss + losses.sum() / denominator
                self._count(tally, term, part, sampled[indices])
        if has_values:  # sharded weights are gathered again only if the output is in the graph
            loss = loss + 0 * scores.logprobs.sum()
        loss.backward()  # type: ignore[no-untyped-call]
        tally.loss += float(loss.detach())
        tally.computed += work.pack.tokens

    @torch.no_grad()
    def _count(self, tally: Tally, term: str, tokens: Tokens, sampled: torch.Tensor) -> None:
        if term == "value" and tokens.values is not None:
            tally.value_error += float((tokens.values - tokens.targets).abs().sum())
        if term in ("value", "distillation"):  # these tokens are counted under another term
            return
        ratio = (tokens.logprobs - tokens.old_logprobs).exp()
        tally.scored += len(sampled)
        tally.gap += float((tokens.logprobs - sampled).abs().sum())
        tally.entropy += float(tokens.entropy.sum())
        tally.clipped += int((ratio != ratio.clamp(*self._config.ratio_range)).sum())
        if self._cap:
            tally.truncated += int((tokens.old_logprobs - sampled > math.log(self._cap)).sum())
        if tokens.reference_logprobs is not None:
            tally.kl += float(divergence(tokens.logprobs, tokens.reference_logprobs).sum())

    def _descend(self, tally: Tally, rate_scale: float = 1.0) -> Tally:
        tally.grad_norm = float(self._clip_gradient())
        if not (math.isfinite(tally.loss) and math.isfinite(tally.grad_norm)):
            raise Diverged(
                f"the loss is not finite (loss {tally.loss:g}, gradient norm {tally.grad_norm:g})"
            )
        self._optimizer.param_groups[0]["lr"] = self._rate * rate_scale
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._critic.descend()
        self._policy.version += 1
        if not self._weights_are_finite():
            raise Diverged("the updated weights are not finite")
        return tally

    def _clip_gradient(self) -> torch.Tensor:
        return torch.nn.utils.clip_grad_norm_(self._parameters.values(), self._config.max_grad_norm)

    def _weights_are_finite(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self._parameters.values())


def _token_weights(pack: Pack, config: LearnerConfig) -> list[float]:
    weights = []
    for sample in pack.samples:
        count = len(sample.call.chosen)
        weights += [aggregation(sample.term, count, config)[0]] * count
    return weights


def _has_signal(sample: Sample) -> bool:
    return not sample.is_credit or any(sample.targets)


def _scored(call: Call, pairs: Sequence[Sequence[float]]) -> Scored:
    logprobs, values = [0.0] * len(call.ids), [0.0] * len(call.ids)
    for index, pair in zip(call.chosen, pairs, strict=True):
        logprobs[index], values[index] = pair
    return Scored(tuple(logprobs), tuple(values))
