"""Attention for blocks of queries, each over just the keys that it gathers.

Queries are [key heads, rows, dim]: heads that share keys are stacked as extra rows, so the keys
need no copy for each. Keys and values are [key heads, slots, dim].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from skillrise.models.compiled.softmax import softmax_in_place


@dataclass(frozen=True)
class View:
    """What one block of queries sees."""

    rows: slice
    slots: torch.Tensor
    mask: torch.Tensor
    """An additive mask for the last slots only. Every row sees all the slots before those."""


def fused(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """PyTorch's own kernel, which keeps scores in fp32."""
    mask = torch.nn.functional.pad(mask, (key.shape[1] - mask.shape[-1], 0))
    mask = mask[None] if mask.dim() == 3 else mask
    return scaled_dot_product_attention(query[None], key[None], value[None], mask, scale=scale)[0]


def products(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """Attention by plain matrix products, which use a CPU's bf16 instructions better."""
    weights = (query * scale) @ key.mT
    softmax_in_place(weights, mask)
    return weights @ value


def by_blocks(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    views: Sequence[View],
    scale: float,
    as_products: bool,
) -> torch.Tensor:
    if as_products:
        sizes = _heads_at_once(key)
        parts = zip(*(torch.split(each, sizes) for each in (query, key, value)), strict=True)
        return torch.cat([_Products.apply(*part, views, scale) for part in parts])  # type: ignore[no-untyped-call]
    queries = torch.split(query, [view.rows.stop - view.rows.start for view in views], dim=1)
    outputs = [
        fused(rows, *_gathered(key, value, view), view.mask, scale)
        for rows, view in zip(queries, views, strict=True)
    ]
    return torch.cat(outputs, dim=1)


def _heads_at_once(key: torch.Tensor) -> list[int]:
    """How to split the heads. In fp32 a thread takes whole heads, so any remainder goes singly."""
    over = len(key) % torch.get_num_threads() if key.dtype == torch.float32 else 0
    return [size for size in (len(key) - over, *[1] * over) if size]


def _gathered(
    key: torch.Tensor, value: torch.Tensor, view: View
) -> tuple[torch.Tensor, torch.Tensor]:
    return key.index_select(1, view.slots), value.index_select(1, view.slots)


class _Products(torch.autograd.Function):
    """Recomputes gathered keys and attention weights in the backward pass, to save memory."""

    @staticmethod
    def forward(
        context: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        views: Sequence[View],
        scale: float,
    ) -> torch.Tensor:
        context.save_for_backward(query, key, value)
        context.views, context.scale = views, scale
        outputs = [
            products(query[:, view.rows], *_gathered(key, value, view), view.mask, scale)
            for view in views
        ]
        return torch.cat(outputs, dim=1)

    @staticmethod
    def backward(context: Any, *of_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (query, key, value), scale = context.saved_tensors, context.scale
        of_query = torch.empty_like(query)
        # Sum in fp32, because a shared prefix gets gradients from many blocks. Putting the slot
        # dimension first is faster.
        of_key, of_value = (
            torch.zeros(each.transpose(0, 1).shape, device=each.device) for each in (key, value)
        )
        for view in context.views:
            rows, of_rows = (
                query[:, view.rows].contiguous(),
                of_outputs[0][:, view.rows].contiguous(),
            )
            keys, values = _gathered(key, value, view)
            weights, of_scores = (rows * scale) @ keys.mT, of_rows @ values.mT
            softmax_in_place(weights, view.mask, of_scores)
            of_query[:, view.rows] = of_scores @ keys
            for total, part in ((of_key, of_scores.mT @ rows), (of_value, weights.mT @ of_rows)):
                part = part.transpose(0, 1).to(total.dtype, memory_format=torch.contiguous_format)
                total.index_add_(0, view.slots, part)
        of_key, of_value = (of_key * scale).to(key.dtype), of_value.to(value.dtype)
        return of_query * scale, of_key.transpose(0, 1), of_value.transpose(0, 1), None, None
