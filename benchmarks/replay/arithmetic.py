"""The matrix products that an update needs, and the rate at which this machine can do them."""

import statistics
import time
from collections.abc import Sequence

import torch

from skillrise.learner.packing import Pack


def update_flops(config, rank: int, packs: Sequence[Pack]) -> float:
    """For a Llama-like model with LoRA. Padded, masked and recomputed work is not counted."""
    width, size = config.hidden_size, config.head_dim
    queries, keys = config.num_attention_heads * size, config.num_key_value_heads * size
    shapes = [(width, queries), (width, keys), (width, keys), (queries, width)]
    shapes += [(width, config.intermediate_size)] * 3
    # A frozen matrix is used twice, forward and backward; a trained one also has a gradient.
    per_token = sum(4 * rows * columns + 6 * rank * (rows + columns) for rows, columns in shapes)
    branches = [branch for pack in packs for branch in pack.branches]
    tokens = sum(len(branch.tokens) for branch in branches)
    pairs = sum(sum(range(branch.start + 1, len(branch.path) + 1)) for branch in branches)
    layer = tokens * per_token + pairs * 12 * queries  # two products forward, four backward
    unused = tokens * 2 * width * (queries + 2 * keys)  # no gradient goes to the embeddings
    scored = sum(len(set(pack.rows)) for pack in packs)
    return config.num_hidden_layers * layer - unused + scored * 4 * width * config.vocab_size


def product_rate(dtype: str, seconds: float = 2.0) -> float:
    """FLOP/s: the median of each large square product, for the size at which that is highest."""
    rates = []
    for size in (1024, 2048, 3072):
        matrix, times = torch.randn(size, size).to(getattr(torch, dtype)), []
        while sum(times) < seconds:
            started = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)
            times.append(time.perf_counter() - started)
        rates.append(2 * size**3 / statistics.median(times))
    return max(rates)
