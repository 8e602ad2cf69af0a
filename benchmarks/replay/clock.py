"""Adds up the time spent in the model and in environments. The rest of a step is overhead."""

import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

from skillrise.envs.instance import Instance
from skillrise.models.merged import MergedModel
from skillrise.models.policy import Policy
from skillrise.models.sampling.compiled_model import CompiledModel
from skillrise.models.sampling.engines import TreeEngine
from skillrise.models.tree import Tree

_MODEL = (
    (Policy, "forward"),
    (TreeEngine, "_merge"),
    (CompiledModel, "logits"),
    (MergedModel, "logits"),
    (torch.Tensor, "backward"),
    (torch.optim.AdamW, "step"),
)


@contextmanager
def clock():
    """Environments run side by side in threads, so each counts its own processor time."""
    seconds = Counter()

    def timed(owner, name, label, now):
        method = getattr(owner, name)

        def run(*args, **kwargs):
            started = now()
            try:
                return method(*args, **kwargs)
            finally:
                seconds[label] += now() - started

        return patch.object(owner, name, run)

    with ExitStack() as stack:
        stack.enter_context(timed(Instance, "call", "environment", time.thread_time))
        stack.enter_context(timed(Tree, "_seen", "masks", time.perf_counter))  # within the model
        for owner, name in _MODEL:
            stack.enter_context(timed(owner, name, "model", time.perf_counter))
        yield seconds
