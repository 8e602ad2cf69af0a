"""Trains chosen neurons, as a LoRA adapter whose second matrix is fixed and only picks rows.

The first matrix is then the change of those rows, and nothing else can move. Whatever stores,
shards or merges an adapter works on it as it is.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from skillrise.errors import InputError


def neuron_layers(model: Any) -> dict[str, tuple[Any, int]]:
    """Each linear layer but the head, with its number of outputs."""
    return {
        name: (layer, layer.nf if isinstance(layer, Conv1D) else layer.out_features)
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D)
        and layer is not model.get_output_embeddings()
    }


def with_neuron_adapter(model: Any, chosen: Mapping[str, Sequence[int]]) -> Any:
    from peft import LoraConfig, get_peft_model

    layers = neuron_layers(model)
    for name, indices in chosen.items():
        if name not in layers or max(indices) >= layers[name][1]:
            raise InputError(
                f"model.neurons: this model has no neuron {max(indices)} in {name!r:.80}. Write "
                "the file for this model, with: skillrise neurons"
            )
    ranks = {re.escape(name): len(indices) for name, indices in chosen.items()}
    lora = LoraConfig(
        r=max(ranks.values()),
        lora_alpha=max(ranks.values()),
        target_modules=list(chosen),
        rank_pattern=ranks,
        alpha_pattern=ranks,
        task_type="CAUSAL_LM",
    )
    adapted = get_peft_model(model, lora)
    for name, indices in chosen.items():
        layer = model.get_submodule(name)
        layer.lora_A["default"].weight.data.zero_()
        layer.lora_B["default"].weight.data[indices, range(len(indices))] = 1
    return fix_rows(adapted)


def fix_rows(adapted: Any) -> Any:
    for name, weight in adapted.named_parameters():
        if ".lora_B." in name:
            weight.requires_grad_(False)
    return adapted
