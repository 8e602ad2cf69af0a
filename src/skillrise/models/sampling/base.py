"""What the agent needs of a model."""

from contextvars import ContextVar
from typing import Protocol

from pydantic import Field

from skillrise.common.config_base import Count, Section
from skillrise.common.http.config import (
    Concurrency,
    EndpointConfig,
    EndpointKeyVariable,
    EndpointModel,
    EndpointUrl,
    ExtraBody,
    InputPrice,
    OutputPrice,
    Retries,
    Timeout,
    UseProxy,
)
from skillrise.types import Call, Prompt, Request

GROUP: ContextVar[int | None] = ContextVar("group", default=None)
"""The number of the current trial's group. A group shares a prefix, so it goes to one server."""


class SamplerConfig(Section):
    """How the local model samples its responses."""

    max_batch: Count = Field(
        default=128, description="The most responses that are sampled at once."
    )
    cache_tokens: Count = Field(
        default=32768,
        description="The size of the prefix cache, in tokens. A response joins the batch only "
        "while the batch's tokens fit, but responses under way may grow past the limit. Long "
        "responses are decoded from a copy of up to twice this size.",
    )
    draft_tokens: int = Field(
        default=32,
        ge=0,
        le=256,
        description="Where a response copies its prompt, guess up to this many of its next tokens, "
        "and check them in one pass. The response stays the same, up to rounding. With 0 nothing "
        "is guessed.",
    )
    merge_weights: bool = Field(
        default=True,
        description="On a CPU, sample Llama, Mistral and Qwen models from a second copy of the "
        "weights, which is faster and takes more memory.",
    )


class ServerConfig(Section):
    """A frozen model behind an OpenAI-compatible API, which solves in `learn` or in training.

    If you set any of these keys, `url` and `model` are both required.
    """

    url: EndpointUrl = None
    model: EndpointModel = None
    key_variable: EndpointKeyVariable = None
    input_price: InputPrice = None
    output_price: OutputPrice = None
    context_tokens: int = Field(
        default=128_000,
        ge=1,
        le=100_000_000,
        description="The model's context length. A prompt may fill it, less the response. The "
        "tokeniser is unknown, so three bytes count as one token.",
    )
    concurrency: Concurrency = 8
    timeout: Timeout = 120.0
    retries: Retries = 8
    use_proxy: UseProxy = False
    extra_body: ExtraBody = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.url, self.model))  # extra_body is a dict, which has no hash

    def endpoint(self) -> EndpointConfig:
        return EndpointConfig.of(self)


class Sampler(Protocol):
    @property
    def context_tokens(self) -> int: ...

    def count_tokens(self, prompt: Prompt) -> int: ...

    async def sample(self, request: Request) -> Call: ...


class FrozenSampler(Sampler, Protocol):
    """A model that is never trained, and whose calls count against the spending limits."""

    @property
    def model(self) -> str: ...

    @property
    def refused_fields(self) -> frozenset[str]: ...
