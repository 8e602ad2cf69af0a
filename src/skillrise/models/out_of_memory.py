"""Turns a GPU's lack of memory into a message that names the settings to change."""

from collections.abc import Iterator
from contextlib import contextmanager

from skillrise.errors import SkillriseError, describe

LOADING = (
    "loading the model",
    'Free the card, or choose a smaller model, model.tuning = "lora" or more scale.learners.',
)
SAMPLING = ("sampling", "Lower sampler.cache_tokens, sampler.max_batch or model.token_budget.")
UPDATING = (
    "updating",
    "Lower model.token_budget, set model.gradient_checkpointing = true, or raise scale.learners.",
)


class OutOfMemory(SkillriseError):
    """The accelerator's memory ran out. Trying again with the same settings would not help."""


@contextmanager
def explaining_memory(doing: str, hint: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Only PyTorch's own allocator has a class for it. The driver and Apple's GPUs have none.
        if "out of memory" not in str(error):
            raise
        message = f"the GPU ran out of memory while {doing} ({describe(error)})."
        raise OutOfMemory(message, hint) from error
