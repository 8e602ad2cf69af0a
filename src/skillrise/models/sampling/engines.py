"""Two ways to get the next token's logits for a batch of growing sequences."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise

import numpy as np
import torch

from skillrise.models.compiled.layer import kernel_for
from skillrise.models.merged import MergedModel, can_merge
from skillrise.models.policy import Policy
from skillrise.models.sampling.base import SamplerConfig
from skillrise.models.sampling.cache import Cache, Lanes, Stream, lane_width
from skillrise.models.sampling.compiled_model import CompiledModel
from skillrise.models.tree import Branch, Tree, shared_length, split_branch

_ROOT = -1
_LANE_CELLS = 4  # attending to this many tokens in lanes costs as much as to one in the tree
_COMPILED_TOKENS = 64  # a larger pass waits on arithmetic, which PyTorch does faster


class TreeEngine:
    """A prefix cache: every distinct (prefix, token) is computed once and kept in one slot."""

    def __init__(self, policy: Policy, config: SamplerConfig) -> None:
        self._policy, self._limit = policy, config.cache_tokens
        self._merges = config.merge_weights and can_merge(policy.model)
        self.tokens_computed = 0
        self.clear()

    def clear(self) -> None:
        self._slot_of: dict[tuple[int, int], int] = {}
        self._free: list[int] = []
        self._evict_at = self._limit
        self._cache = Cache(self._limit, self._policy.products)
        self._merged: MergedModel | None = None
        self._compiled: CompiledModel | None = None

    @property
    def cheap_tokens(self) -> int:
        """A pass with more tokens waits on arithmetic, not on memory, so guesses gain nothing."""
        return 24 if self._compiled else 256

    def next_logits(self, streams: Sequence[Stream]) -> torch.Tensor:
        if self._merges and not self._merged:
            self._merge()
        coming = sum(len(stream.tokens) - len(stream.slots) for stream in streams)
        if len(self._slot_of) + coming > self._evict_at:
            self._evict(streams)
        branches: dict[Stream, list[Branch]] = {}
        decoding, scheduled = [], set[int]()
        for stream in sorted(streams, key=lambda stream: stream.tokens):
            one_more = len(stream.slots) == len(stream.tokens) - 1
            # Logits are not cached, so a token that needs them is computed even if it is cached.
            needed = max(self._place(stream), 1 + stream.guessed)
            if own := _unscheduled(stream, needed, scheduled):
                branches[stream] = own
                scheduled.update(stream.slots[-needed:])
                decoding += [stream] * one_more
        batches, lane_rows = self._passes(branches, decoding)
        wanted = [slot for stream in streams for slot in stream.slots[-1 - stream.guessed :]]
        tips = set(wanted)
        logits: dict[int, torch.Tensor] = {}
        for number, batch in enumerate(batches):
            slots = np.concatenate([branch.path[branch.start :] for branch in batch])
            rows = [row for row, slot in enumerate(slots.tolist()) if slot in tips]
            self._cache.new_slots = torch.from_numpy(slots).to(self._policy.device)
            self._cache.lane_rows = 0 if number else lane_rows
            found = self._logits(self._policy.tree(batch, self._cache), rows)
            logits.update(zip(slots[rows].tolist(), found, strict=True))
            self.tokens_computed += len(slots)
        return torch.stack([logits[slot] for slot in wanted])

    def _merge(self) -> None:
        model, dtype = self._policy.model, self._policy.dtype
        kernel = kernel_for(model, dtype)
        self._merged = MergedModel(model, dtype, self._policy.windows, reorder=not kernel)
        self._compiled = CompiledModel(kernel, self._merged) if kernel else None

    def _passes(
        self, branches: dict[Stream, list[Branch]], decoding: list[Stream]
    ) -> tuple[list[list[Branch]], int]:
        """The branches of each pass, and how many at the start of the first are in lanes."""
        budget, decodes = self._policy.token_budget, set(decoding)
        tips = [branches[stream][0] for stream in decoding]
        rest = [*chain(*(branches[stream] for stream in branches if stream not in decodes))]
        if self._compiled and len(tips) <= _COMPILED_TOKENS:
            self._cache.lanes = None
            parts = [tips + rest] if _is_small(tips + rest) else [tips, rest]
            return [batch for part in parts if part for batch in _within_budget(part, budget)], 0
        if self._seat(decoding, tips):
            return list(_within_budget(tips + rest, budget)), len(tips)
        return list(_within_budget([*chain(*branches.values())], budget)), 0

    def _logits(self, tree: Tree, rows: Sequence[int]) -> torch.Tensor:
        if self._compiled and _is_small(tree.branches):
            return self._compiled.logits(tree, self._cache, rows)
        return (self._merged.logits if self._merged else self._policy.tree_logits)(tree, rows)

    def _seat(self, streams: list[Stream], branches: Sequence[Branch]) -> bool:
        """Give these streams lanes, unless they share so much that the tree is cheaper."""
        if not streams:
            return False
        paths = [branch.path for branch in branches]
        tree = sum(map(len, paths)) - sum(shared_length(*pair) for pair in pairwise(paths))
        cells, cache = len(streams) * lane_width(streams), self._cache
        most = min(_LANE_CELLS * tree, 2 * self._limit)
        if cells > most or len(streams) > self._policy.token_budget:
            cache.lanes = None
            return False
        if not (cache.lanes and cache.lanes.suit(streams)):
            cache.lanes = Lanes(streams, self._policy.device)
        cache.lanes.seat(streams)
        return True

    def _place(self, stream: Stream) -> int:
        """Give each of the stream's tokens a slot, and count those that are new."""
        new = 0
        for token in stream.tokens[len(stream.slots) :]:
            edge = (stream.slots[-1] if stream.slots else _ROOT, token)
            if edge not in self._slot_of:
                self._slot_of[edge] = self._free.pop() if self._free else self._cache.size
                self._cache.size = max(self._cache.size, self._slot_of[edge] + 1)
                new += 1
            stream.slots.append(self._slot_of[edge])
        return new

    def _evict(self, streams: Sequence[Stream]) -> None:
        """Frees every slot that the current batch does not use."""
        live: dict[tuple[int, int], int] = {}
        for stream in streams:
            parent = _ROOT
            for token in stream.tokens:
                if (parent, token) not in self._slot_of:
                    break
                live[parent, token] = slot = self._slot_of[parent, token]
                parent = slot
        self._free += [slot for edge, slot in self._slot_of.items() if edge not in live]
        self._slot_of = live
        # Responses can grow past the limit. Leave slack, or every token would cause a futile
        # eviction.
        self._evict_at = max(self._limit, len(live) + len(live) // 8)


def _is_small(branches: Sequence[Branch]) -> bool:
    return sum(len(branch.tokens) for branch in branches) <= _COMPILED_TOKENS


def _unscheduled(stream: Stream, count: int, scheduled: set[int]) -> list[Branch]:
    """The stream's last `count` tokens, without those that another stream has in this pass."""
    branches, end = [], len(stream.slots) - count
    for is_taken, run in groupby(stream.slots[-count:], scheduled.__contains__):
        start, end = end, end + len(list(run))
        if not is_taken:
            branches.append(Branch(np.array(stream.slots[:end]), stream.tokens[start:end]))
    return branches


def admissible(active: Sequence[Stream], waiting: Sequence[Stream], limit: int) -> int:
    """How many of the waiting streams can join before the batch's tree passes `limit` tokens."""
    held: list[list[int]] = []
    size = 0
    for count, stream in enumerate([*active, *waiting] if waiting else ()):
        place = bisect(held, stream.tokens)
        neighbours = held[max(place - 1, 0) : place + 1]
        shared = max((shared_length(stream.tokens, other) for other in neighbours), default=0)
        size += len(stream.tokens) - shared
        if size > limit and count >= max(len(active), 1):
            return count - len(active)
        held.insert(place, stream.tokens)
    return len(waiting)


def _within_budget(branches: Sequence[Branch], budget: int) -> Iterator[list[Branch]]:
    batch: list[Branch] = []
    size = 0
    for piece in (piece for branch in branches for piece in split_branch(branch, budget)):
        if size + len(piece.tokens) > budget:
            yield batch
            batch, size = [], 0
        batch.append(piece)
        size += len(piece.tokens)
    yield batch


class RowEngine:
    """The reference and the fallback: it runs each sequence alone, on the model's own cache."""

    cheap_tokens = 0

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.tokens_computed = 0
        names = ("cache", "past_key_values", "cache_params")
        self._cache_name = next((name for name in names if name in policy.arguments), None)

    def clear(self) -> None:
        """Each stream holds its own cache, so nothing outlives it."""

    def next_logits(self, streams: Sequence[Stream]) -> torch.Tensor:
        return torch.stack([self._advance(stream) for stream in streams])

    def _advance(self, stream: Stream) -> torch.Tensor:
        # Recurrent layers take one token at a time once they have a state.
        stepwise = [[token] for token in stream.tokens[stream.cached :]]
        for tokens in stepwise if stream.cache is not None else [stream.tokens]:
            output = self._policy.forward(
                input_ids=torch.tensor([tokens], device=self._policy.device),
                use_cache=True,
                **self._policy.only_last_logits(1),
                **({self._cache_name: stream.cache} if self._cache_name else {}),
            )
            stream.cache = output.get(self._cache_name)
            self.tokens_computed += len(tokens)
        stream.cached = len(stream.tokens)
        logits: torch.Tensor = output.logits[0, -1].float().clone()
        return logits
