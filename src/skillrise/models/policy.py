"""A loaded model, shared by the sampler and the learner."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skillrise.errors import describe
from skillrise.models.chat import Chat
from skillrise.models.tree import TREE_ATTENTION, Branch, KeyValueStore, Tree

_UNLIMITED_CONTEXT = 1_000_000
_PROBE = "One, two, three: the quick brown fox jumps over the lazy dog, and then it sleeps."
_TOP_BF16_SCORE = 32  # larger attention scores lose too much precision in bf16 products


@dataclass(frozen=True)
class Heads:
    """What an attention kernel must handle for a layer."""

    shapes: tuple[tuple[int, ...], ...]
    """The number of heads and their width, for queries, keys and values."""
    scale: float
    window: int | None


@dataclass
class Policy:
    model: Any
    chat: Chat
    dtype: torch.dtype
    token_budget: int
    uses_tree: bool = False
    version: int = 0
    """Rises with every change of the weights. Nothing cached may outlive it."""
    flex: bool = False
    products: bool = False
    has_plain_head: bool = False
    """The output layer's result is the logits, with no cap or scale after it."""
    windows: Sequence[int | None] = ()
    heads: frozenset[Heads] = frozenset()
    top_score: float = 0.0

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    @property
    def context_tokens(self) -> int:
        return context_tokens(self.model.config)

    @cached_property
    def arguments(self) -> frozenset[str]:
        """What the model's forward pass takes by name."""
        model = getattr(self.model, "get_base_model", lambda: self.model)()
        return frozenset(inspect.signature(model.forward).parameters)

    def only_last_logits(self, count: int) -> dict[str, int]:
        return {"logits_to_keep": count} if "logits_to_keep" in self.arguments else {}

    def trained_parameters(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32)

    def forward(self, **inputs: Any) -> Any:
        with self.autocast():
            return self.model(**inputs)

    def tree(self, branches: Sequence[Branch], memory: KeyValueStore | None = None) -> Tree:
        return Tree(branches, self.device, memory, self.products, self.flex)

    @contextmanager
    def head_replaced(self, by: Callable[..., torch.Tensor]) -> Iterator[None]:
        """Replaces the output head's forward pass by `by(head, forward, hidden)`.

        It runs inside the model's pass, because only there are sharded weights gathered.
        """
        head = self.model.get_output_embeddings()
        forward = head.forward
        head.forward = partial(by, head, forward)
        try:
            yield
        finally:
            head.forward = forward

    def tree_logits(self, tree: Tree, rows: Sequence[int]) -> torch.Tensor:
        """Logits at just these indices of the flat sequence."""
        keep = torch.tensor(rows, dtype=torch.long, device=self.device)
        output = self.forward(**tree.inputs(), logits_to_keep=keep, use_cache=False)
        logits: torch.Tensor = output.logits[0].float()
        return logits

    def row_logits(self, tokens: Sequence[int], rows: Sequence[int]) -> torch.Tensor:
        """The same for one plain sequence, through nothing but the stock model."""
        from_end = [row % len(tokens) - len(tokens) for row in rows]
        output = self.forward(
            input_ids=torch.tensor([tokens], device=self.device),
            use_cache=False,
            **self.only_last_logits(-min(from_end)),
        )
        logits: torch.Tensor = output.logits[0, from_end].float()
        return logits

    @torch.no_grad()
    def output_is_finite(self) -> bool:
        tokens = self.chat.prompt_ids("")[-4:]
        if not self.uses_tree:
            return bool(self.row_logits(tokens, [-1]).isfinite().all())
        tree = self.tree([Branch(np.arange(len(tokens)), tokens)])
        return bool(self.tree_logits(tree, [len(tokens) - 1]).isfinite().all())

    def save(self, folder: Path, rounded: bool = False) -> None:
        """An adapter in PEFT's layout, or a whole model that plain transformers loads.

        A `rounded` whole model is in the compute dtype, which is all that a server uses.
        """
        if hasattr(self.model, "peft_config"):
            for lora in self.model.peft_config.values():
                if isinstance(
                    lora.target_modules, set
                ):  # would be saved in a different order each time
                    lora.target_modules = sorted(lora.target_modules)
            self.model.save_pretrained(folder, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        else:
            self.model.save_pretrained(folder, state_dict=self._rounded() if rounded else None)
            self.chat.tokenizer.save_pretrained(folder)

    def _rounded(self) -> dict[str, torch.Tensor]:
        """Tied weights stay one tensor, so that they are saved once."""
        copies = {id(each): each.detach().to("cpu", self.dtype) for each in self.model.parameters()}
        state = self.model.state_dict(keep_vars=True)
        return {name: copies.get(id(each), each) for name, each in state.items()}

    def enable_tree(self) -> str | None:
        """Switch to tree attention if that is exact for this model; otherwise say why not."""
        config = self.model.config.get_text_config()
        if obstacle := _obstacle_in(config):
            return obstacle
        if not self.model.is_backend_compatible():
            return "its attention cannot be replaced"
        stock = config._attn_implementation
        try:
            self._compare_tree_with_rows(config)
        except Exception as error:  # an unknown architecture can fail in any way
            self.model.set_attn_implementation(stock)
            return str(error) if isinstance(error, NotImplementedError) else describe(error)
        self.uses_tree = True
        self._probe()
        self.choose_kernels(self.device.type)
        return None

    def choose_kernels(self, device: str) -> None:
        on_cpu, rounds_little = device == "cpu", self.top_score <= _TOP_BF16_SCORE
        self.products = on_cpu and (self.dtype == torch.float32 or rounds_little)

    @torch.no_grad()
    def _probe(self) -> None:
        tokens = self.chat.text_ids(_PROBE)[: self.context_tokens]
        tree = _Probe([Branch(np.arange(len(tokens)), tokens)], self.device)
        marker = torch.tensor([[[-1000.1, 0.5, 1000.1]]], device=self.device)
        # Probe without the adapter. If trained weights chose the kernel, a resume could choose
        # another.
        base = getattr(self.model, "disable_adapter", nullcontext)
        trained = self.trained_parameters()
        with base(), suppress(Exception), self.head_replaced(lambda *_: marker.clone()):
            self.has_plain_head = torch.equal(self.tree_logits(tree, [0]), marker[0])
        # PEFT has just unfrozen all its weights.
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(name in trained)
        self.windows, self.heads = tuple(tree.windows_seen), tree.heads
        self.top_score = math.inf if base is nullcontext else tree.top_score

    @torch.no_grad()
    def _compare_tree_with_rows(self, config: Any) -> None:
        trunk, side, tip = (
            list(self.chat.text_ids(text)) for text in ("One, two,", " a b c d e f g", " three")
        )
        expected = self.row_logits(trunk + tip, [-1])
        slots, fork = np.arange(len(trunk + side + tip)), len(trunk + side)
        tip_path = np.concatenate([slots[: len(trunk)], slots[fork:]])

        def tip_logits(beside: list[int]) -> tuple[Tree, torch.Tensor]:
            tree = Tree([Branch(slots[:fork], trunk + beside), Branch(tip_path, tip)], self.device)
            return tree, self.tree_logits(tree, [len(slots) - 1])

        self.model.set_attn_implementation(TREE_ATTENTION)
        tree, found = tip_logits(side)
        if len(tree.windows_seen) != config.num_hidden_layers:
            raise NotImplementedError("some of its layers are not attention layers")
        if _has_window(config) and not any(tree.windows_seen):
            raise NotImplementedError("it keeps its sliding window in the mask")
        tolerance = (1e-3 if self.dtype == torch.float32 else 0.2) * expected.std()
        for other in (expected, tip_logits(side[::-1])[1]):
            if found.shape != other.shape or not (found - other).abs().mean() <= tolerance:
                raise NotImplementedError("a tree gave other logits than a plain sequence")


class _Probe(Tree):
    """A tree of one sequence, which records its heads and the highest attention score."""

    top_score = 0.0
    heads = frozenset[Heads]()

    def attend(self, layer: Any, *arguments: Any) -> torch.Tensor:
        query, key, value, scale, window = arguments
        self.heads |= {Heads(tuple(each.shape[1:] for each in (query, key, value)), scale, window)}
        key = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
        scores = torch.einsum("qhd,khd->hqk", query, key) * scale
        best = scores.cummax(-1).values.diagonal(dim1=1, dim2=2)
        self.top_score = max(self.top_score, float(best.abs().max()))
        return super().attend(layer, *arguments)


def context_tokens(config: Any) -> int:
    limit = getattr(config.get_text_config(), "max_position_embeddings", None)
    return int(limit) if limit and limit > 0 else _UNLIMITED_CONTEXT


def _obstacle_in(config: Any) -> str | None:
    layers = set(getattr(config, "layer_types", None) or ())
    if others := sorted(layers - {"full_attention", "sliding_attention"}):
        return f"it has {others[0]} layers"
    rope = str(getattr(config, "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:
        return "its position encoding depends on the longest sequence in a batch"
    return None


def _has_window(config: Any) -> bool:
    layers = getattr(config, "layer_types", None) or ["sliding_attention"]
    return bool(getattr(config, "sliding_window", None)) and "sliding_attention" in layers
