"""The sampler's key-value cache.

Each token of the prefix tree is stored once, in a "slot". While a sequence is being decoded, its
keys and values are also copied into a "lane", which is one contiguous row of a padded batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from skillrise.models import attention

_LANE_STEP = 64  # lanes grow by this many tokens, so that their shape seldom changes
_REFILL_PASSES = 6  # filling lanes anew costs about as much as this many passes over them


@dataclass(eq=False)
class Stream:
    """A sequence being sampled, and what an engine has already computed of it."""

    tokens: list[int]
    slots: list[int] = field(default_factory=list)
    guessed: int = 0
    """So many of the last tokens are a guess. Logits are wanted before each, and after all."""
    cache: Any = None
    cached: int = 0


def lane_width(streams: Sequence[Stream]) -> int:
    return (max(len(stream.tokens) for stream in streams) // _LANE_STEP + 1) * _LANE_STEP


class Lanes:
    """One row of keys and values for each stream, so that they are not gathered for every token."""

    def __init__(self, streams: Sequence[Stream], device: torch.device) -> None:
        self._count, self._width = len(streams), lane_width(streams) + _LANE_STEP
        self._device, self._wasted = device, 0
        self._seats: dict[Stream, tuple[int, int]] = {}
        """A stream's lane, and how many of its tokens that holds."""
        self._layers: dict[Any, list[torch.Tensor]] = {}

    def suit(self, streams: Sequence[Stream]) -> bool:
        """Whether to keep these lanes: they are big enough, and have wasted less than a refill."""
        count, width = len(streams), lane_width(streams)
        self._wasted += self._count * self._width - count * (width + _LANE_STEP)
        self._wasted = max(self._wasted, 0)
        fit = count <= self._count and width <= self._width
        return fit and self._wasted <= _REFILL_PASSES * count * width

    def seat(self, streams: Sequence[Stream]) -> None:
        """Gives each stream a lane, before a pass that computes the last token of each."""
        taken = {self._seats[stream][0] for stream in streams if stream in self._seats}
        free = (lane for lane in range(self._count) if lane not in taken)
        seats, lengths = {}, [1] * self._count
        missing: list[list[int]] = [[], [], []]
        for stream in streams:
            lane, held = self._seats.get(stream) or (next(free), 0)
            seats[stream] = lane, lengths[lane] = lane, len(stream.slots)
            missing[0] += [lane] * (lengths[lane] - held)
            missing[1] += range(held, lengths[lane])
            missing[2] += stream.slots[held:]
        self._seats, self._missing = seats, torch.tensor(missing, device=self._device).unbind()
        self._used = torch.tensor([lane for lane, _ in seats.values()], device=self._device)
        self._lengths = torch.tensor(lengths, device=self._device)
        self._masks: dict[int | None, torch.Tensor] = {}

    def attend(
        self,
        layer: Any,
        query: torch.Tensor,
        by_slot: Sequence[torch.Tensor],
        scale: float,
        window: int | None,
        as_products: bool,
    ) -> torch.Tensor:
        """`query` is [streams, key heads, heads that share each, dim]."""
        if layer not in self._layers:
            self._layers[layer] = [
                each.new_zeros(self._count, len(each), self._width, each.shape[2])
                for each in by_slot
            ]
        lanes, places, slots = self._missing
        for held, source in zip(self._layers[layer], by_slot, strict=True):
            held[lanes, :, places] = source.index_select(1, slots).transpose(0, 1)
        queries = query.new_zeros(self._count, *query.shape[1:]).index_copy_(0, self._used, query)
        key, value = self._layers[layer]
        kernel = attention.products if as_products else attention.fused
        rows, key, value = (each.flatten(0, 1) for each in (queries, key, value))
        output = kernel(rows, key, value, self._mask(window, query), scale)
        return output.view(*queries.shape[:3], -1).index_select(0, self._used)

    def _mask(self, window: int | None, query: torch.Tensor) -> torch.Tensor:
        if window not in self._masks:
            distance = self._lengths[:, None] - 1 - torch.arange(self._width, device=self._device)
            visible = (distance >= 0) & (distance < (window or self._width))
            mask = torch.where(visible, 0.0, -torch.inf).to(query.dtype)
            self._masks[window] = mask.repeat_interleave(query.shape[1], 0)[:, None]
        return self._masks[window]


class Cache:
    """The `KeyValueStore` of the sampler's trees. The engine sets its fields before each pass."""

    def __init__(self, limit: int, as_products: bool) -> None:
        self._limit, self._as_products = limit, as_products
        self._layers: dict[Any, list[torch.Tensor]] = {}
        self.size = self.lane_rows = 0
        self.new_slots = torch.empty(0)
        self.lanes: Lanes | None = None

    def store(
        self, layer: Any, key: torch.Tensor, value: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        held = self.with_room(layer, key, value)
        for old, new in zip(held, (key, value), strict=True):
            old.index_copy_(1, self.new_slots, new)
        return held

    def with_room(
        self, layer: Any, key: torch.Tensor, value: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A layer's keys and values, with room for every slot. The arguments give their shape."""
        held = self._layers.get(layer) or self._layers.setdefault(layer, [key[:, :0], value[:, :0]])
        if (room := held[0].shape[1]) < self.size:
            wanted = max(min(2 * self.size, self._limit), self.size + self.size // 8)
            for index, old in enumerate(held):
                held[index] = old.new_empty(len(old), wanted, old.shape[2])
                held[index][:, :room] = old
        return held[0], held[1]

    def in_lanes(
        self, layer: Any, query: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        assert self.lanes is not None
        by_slot = self._layers[layer]
        return self.lanes.attend(layer, query, by_slot, scale, window, self._as_products)
