"""Bytes of tensors in each process, from the model's shape alone."""

from dataclasses import dataclass

import torch

from skillrise.config import RunConfig
from skillrise.models.hardware import choose_hardware
from skillrise.models.policy import Policy
from skillrise.planning.rehearsal import Step
from skillrise.scale import ScaleConfig

_FP32 = 4


@dataclass(frozen=True)
class Shape:
    trained: int
    frozen: int
    layers: int
    hidden: int
    inner: int
    queries: int
    keys: int
    """Widths, over all heads."""
    vocabulary: int
    number_bytes: int
    """Of the compute dtype."""

    @classmethod
    def of(cls, policy: Policy) -> "Shape":
        config = policy.model.config.get_text_config()
        hidden, heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
        head = getattr(config, "head_dim", None) or hidden // heads
        inner = getattr(config, "intermediate_size", None)
        trained = sum(each.numel() for each in policy.trained_parameters().values())
        return cls(
            trained=trained,
            frozen=sum(each.numel() for each in policy.model.parameters()) - trained,
            layers=config.num_hidden_layers,
            hidden=hidden,
            inner=inner if isinstance(inner, int) else 4 * hidden,
            queries=heads * head,
            keys=(getattr(config, "num_key_value_heads", None) or heads) * head,
            vocabulary=config.vocab_size,
            number_bytes=policy.dtype.itemsize,
        )


@dataclass(frozen=True)
class Process:
    name: str
    weights: float
    gradients: float = 0
    optimiser: float = 0
    activations: float = 0
    cache: float = 0

    @property
    def peak(self) -> float:
        """The cache is dropped before the update, and the gradients after it."""
        return self.weights + self.optimiser + max(self.gradients + self.activations, self.cache)


def compute_dtype(config: RunConfig) -> str:
    """A config that names GPUs, ranks or servers is taken to be meant for GPUs."""
    model, scale = config.model, config.scale
    scaled = model.device == "auto" and (scale.learners or scale.samples_remotely)
    if model.dtype != "auto":
        return model.dtype
    if model.device == "cuda" or scaled or (model.device == "auto" and torch.cuda.is_available()):
        return "bfloat16"
    return choose_hardware(model.model_copy(update={"device": "cpu"})).dtype


def tokens_in_a_pass(config: RunConfig, step: Step | None) -> int:
    """A call that is longer than the budget gets a pass to itself."""
    agent, model = config.agent, config.model
    longest = step.longest_call if step else agent.max_prompt_tokens + agent.max_solve_tokens
    return max(longest, model.token_budget if model.layout == "tree" else 0)


def activation_bytes(shape: Shape, tokens: int, scored: float, checkpointing: bool) -> float:
    """What one pass keeps for its backward pass, and its logits. For gated, Llama-like layers."""
    widths = 6 * shape.hidden + 4 * shape.inner + 3 * shape.queries + 4 * shape.keys
    layer = tokens * (widths * shape.number_bytes + 2 * shape.hidden * _FP32)
    inputs = tokens * shape.hidden * _FP32
    kept = shape.layers * inputs + layer if checkpointing else shape.layers * layer
    return kept + 4 * scored * shape.vocabulary * _FP32


def processes(config: RunConfig, shape: Shape, step: Step | None) -> list[Process]:
    """The learner first, then whatever samples apart from it."""
    scale, train, narrow = config.scale, config.train, shape.number_bytes
    tokens, ranks = tokens_in_a_pass(config, step), max(scale.learners, 1)
    scored = tokens * (min(step.response_tokens / max(step.tree_tokens, 1), 1) if step else 0.25)
    activations = activation_bytes(shape, tokens, scored, config.model.gradient_checkpointing)
    weights, total = shape.trained * _FP32 + shape.frozen * narrow, shape.trained + shape.frozen
    if scale.learners:  # gathered whole: the embedding, a layer and the next, and their gradients
        gathered = shape.vocabulary * shape.hidden + 2 * total / shape.layers
        activations += gathered * (narrow + _FP32 * shape.trained / total)
    elif narrow < _FP32:  # autocast's copy of the trained weights
        activations += shape.trained * narrow

    per_token = 2 * shape.layers * shape.keys * narrow
    at_once = min(config.env.workers, train.groups * train.trials)
    call = step.row_tokens / max(step.calls, 1) if step else config.agent.max_prompt_tokens
    cache = per_token * min(config.sampler.cache_tokens, step.row_tokens if step else float("inf"))
    apart = scale.learners or scale.samples_remotely
    learner = Process(
        "each learner" if scale.learners else "learner" if apart else "this process",
        weights=weights / ranks,
        gradients=shape.trained * _FP32 / ranks,
        optimiser=2 * shape.trained * _FP32 / ranks,
        activations=activations,
        cache=0 if apart else cache,
    )
    if scale.samples_remotely:
        wanted = per_token * call * at_once / max(len(scale.servers), 1)
        return [learner, Process("each server", total * narrow, cache=wanted)]
    return [learner, Process("sampler", weights, cache=cache)] if apart else [learner]


def shared_card_bytes(scale: ScaleConfig, learner: Process, server: Process) -> float:
    """The smallest GPU for both. Without staleness, the server sleeps through the update."""
    beside = learner.peak if scale.staleness else learner.weights + learner.optimiser
    share = scale.server_memory
    return max(learner.peak, beside / (1 - share), (server.weights + server.cache) / share)
