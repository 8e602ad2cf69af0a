"""What vLLM and SGLang are sent, and how their replies are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from skillrise.common.http.dialect import NEUTRAL_SAMPLING

Post = tuple[str, dict[str, Any] | None]
"""A route and its body."""

_BIAS = 100.0  # in nats, after the temperature: fp32 then gives other tokens no probability


@dataclass(frozen=True)
class Weights:
    """One version of the weights, as sent to the servers. No name is used twice."""

    name: str
    folder: Path
    version: int
    is_adapter: bool


@dataclass(frozen=True)
class Draw:
    """Asks for up to `limit` more tokens. The token or text that stops them is returned too."""

    tokens: list[int]
    limit: int
    temperature: float
    seed: int
    stop_ids: tuple[int, ...] = ()
    stop_text: str = ""
    allowed: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Drawn:
    ids: Sequence[int]
    logprobs: Sequence[float]
    whole_weights: set[str]
    """The versions of the full model's weights that the server says it sampled with."""

    def __post_init__(self) -> None:
        if not 0 < len(self.ids) == len(self.logprobs):
            raise ValueError("each token needs a log-probability")


class Dialect(Protocol):
    adapter_routes: str
    """What precedes load_lora_adapter and unload_lora_adapter."""
    to_load_adapters: str
    to_load_whole: str
    to_apply_temperature: str

    def generate(self, draw: Draw, base: str, weights: Weights) -> Post: ...

    def read(self, reply: Any) -> Drawn: ...

    def load_whole(self, weights: Weights) -> list[Post]: ...


def _sampling(draw: Draw) -> dict[str, Any]:
    return {
        **NEUTRAL_SAMPLING,
        "temperature": draw.temperature,
        "n": 1,
        "stop_token_ids": draw.stop_ids,
        "stop": [draw.stop_text] if draw.stop_text else [],
        "ignore_eos": False,
        "skip_special_tokens": False,  # the stop text may be one
    }


class Vllm:
    adapter_routes = "/v1/"
    to_load_adapters = "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, --enable-lora and --max-lora-rank"
    to_load_whole = "VLLM_SERVER_DEV_MODE=1"
    to_apply_temperature = "with --logprobs-mode processed_logprobs"

    def generate(self, draw: Draw, base: str, weights: Weights) -> Post:
        return "/v1/completions", {
            **_sampling(draw),
            "model": weights.name if weights.is_adapter else base,
            "prompt": draw.tokens,
            "max_tokens": draw.limit,
            "min_tokens": 0,
            "seed": draw.seed,
            "allowed_token_ids": draw.allowed,
            "watermarking": False,
            "logprobs": 0,
            "return_tokens_as_token_ids": True,  # return_token_ids would echo the prompt too
            "return_weight_versions": not weights.is_adapter,
            "cache_salt": weights.name,  # so that no prefix cached under other weights matches
        }

    def read(self, reply: Any) -> Drawn:
        choice = reply["choices"][0]
        ids = "".join(choice["logprobs"]["tokens"]).split("token_id:")[1:]
        logprobs = choice["logprobs"]["token_logprobs"]
        spans = choice.get("weight_versions") or ()
        return Drawn(list(map(int, ids)), logprobs, {span["version"] for span in spans})

    def load_whole(self, weights: Weights) -> list[Post]:
        reload = {"method": "reload_weights", "kwargs": {"weights_path": str(weights.folder)}}
        return [
            ("/collective_rpc", reload),
            ("/update_weight_version", {"new_version": weights.name}),
        ]


class Sglang:
    adapter_routes = "/"
    to_load_whole = "an admin key, which scale.key_variable names"
    to_load_adapters = f"--enable-lora, --max-lora-rank, --lora-target-modules and {to_load_whole}"
    to_apply_temperature = "without SGLANG_RETURN_ORIGINAL_LOGPROB"

    def generate(self, draw: Draw, base: str, weights: Weights) -> Post:
        # SGLang takes no list of allowed tokens. An equal bias on them all keeps their relative
        # odds.
        bias = draw.allowed and dict.fromkeys(map(str, draw.allowed), _BIAS * draw.temperature)
        return "/generate", {
            "input_ids": draw.tokens,
            "sampling_params": {
                **_sampling(draw),
                "max_new_tokens": draw.limit,
                "min_new_tokens": 0,
                "sampling_seed": draw.seed,
                "logit_bias": bias,
                "no_stop_trim": True,
            },
            "lora_path": weights.name if weights.is_adapter else None,
            "return_logprob": True,
            "cache_salt": weights.name,
        }

    def read(self, reply: Any) -> Drawn:
        facts = reply["meta_info"]
        logprobs, ids, *_ = zip(*facts["output_token_logprobs"], strict=True)
        return Drawn(ids, logprobs, {facts["weight_version"]})

    def load_whole(self, weights: Weights) -> list[Post]:
        body = {"model_path": str(weights.folder), "weight_version": weights.name}
        return [("/update_weights_from_disk", body | {"flush_cache": True})]


DIALECTS: dict[str, Dialect] = {"vllm": Vllm(), "sglang": Sglang()}
