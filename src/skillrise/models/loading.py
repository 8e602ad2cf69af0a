"""Builds a policy from a config, and from stored weights if there are any."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from skillrise.common.progress import Progress
from skillrise.common.seeds import seed_for
from skillrise.errors import InputError, describe, suggest
from skillrise.models.chat import Chat
from skillrise.models.config import TINY_MODELS, ModelConfig
from skillrise.models.hardware import Hardware, prepare_process
from skillrise.models.lean import make_lean
from skillrise.models.neuron_adapter import fix_rows, with_neuron_adapter
from skillrise.models.neuron_file import tuned_neurons
from skillrise.models.out_of_memory import LOADING, explaining_memory
from skillrise.models.policy import Policy
from skillrise.models.sources import cached_revision, model_and_adapter
from skillrise.models.tiny import tiny_config, tiny_tokenizer

# Mamba layers use these weights without calling their modules, so an adapter there does nothing.
_MAMBA_TYPES = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")
_READ_DIRECTLY = ["out_proj", "dt_proj"]


def load_policy(
    config: ModelConfig,
    hardware: Hardware,
    seed: int = 0,
    weights: Sequence[Path] = (),
    progress: Progress | None = None,
    frozen: bool = False,
    on_host: bool = False,
) -> Policy:
    """A `frozen` policy only samples, so it gets no new adapter, and a stored one is merged.

    With `on_host`, the weights stay in main memory, for the caller to move.
    """
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    source, adapter = model_and_adapter(config.name, weights)
    if progress and cached_revision(source) and not cached_revision(source, "tokenizer.json"):
        progress.note(f"Fetching {source} from Hugging Face.")
    dtype = getattr(torch, hardware.dtype)
    prepare_process(hardware.device)
    try:
        with torch.random.fork_rng(devices=[]):
            # Whatever is trained stays in fp32: bf16 would round a small update away.
            is_trained = config.tuning == "full" and not frozen
            model, tokenizer = _base(source, torch.float32 if is_trained else dtype)
            torch.manual_seed(seed_for(seed, "adapter"))
            whole = config.model_copy(update={"tuning": "full"})
            model = _trainable(model, whole if frozen else config, adapter)
    except InputError:
        raise
    except Exception as error:  # the libraries raise many kinds for a damaged or unfitting file
        what = f"{source} with the adapter {adapter}" if adapter else source
        raise InputError(
            f"cannot load {what} ({describe(error)}). Check the [model] section and those files."
        ) from error
    with explaining_memory(*LOADING):
        # Always in eval mode: with dropout, the learner could not reproduce the sampler.
        model.to("cpu" if on_host else hardware.device).eval()
    policy = Policy(model, _chat(model, tokenizer), dtype, config.token_budget)
    if config.layout == "tree" and (obstacle := policy.enable_tree()) and progress:
        progress.note(f"This model runs one row per call, which is slower: {obstacle}.")
    make_lean(policy, config.gradient_checkpointing)
    return policy


def hollow_policy(config: ModelConfig, dtype: str, weights: Sequence[Path] = ()) -> Policy:
    """A policy with the tokeniser and the model's shapes (on the meta device), but no weights."""
    source, _ = model_and_adapter(config.name, weights)
    if source in TINY_MODELS:
        shape, tokenizer = tiny_config(source.removeprefix("tiny:")), tiny_tokenizer()
    else:
        shape = AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(shape)  # type: ignore[no-untyped-call]
        model = _trainable(model, config, None)
    with suppress(OSError):  # many models have none
        if source not in TINY_MODELS:
            model.generation_config = GenerationConfig.from_pretrained(source)
    return Policy(model, _chat(model, tokenizer), getattr(torch, dtype), config.token_budget)


def _chat(model: Any, tokenizer: Any) -> Chat:
    ends = model.generation_config.eos_token_id
    return Chat(tokenizer, ends if isinstance(ends, list) else [ends])


def _base(source: str, dtype: torch.dtype) -> tuple[Any, Any]:
    if source in TINY_MODELS:
        torch.manual_seed(0)
        config = tiny_config(source.removeprefix("tiny:"), name_or_path=source)
        model = AutoModelForCausalLM.from_config(config, dtype=dtype)  # type: ignore[no-untyped-call]
        return model, tiny_tokenizer()
    options: dict[str, Any] = {"trust_remote_code": False}
    model = AutoModelForCausalLM.from_pretrained(source, dtype=dtype, **options)
    return model, AutoTokenizer.from_pretrained(source, **options)


def _trainable(model: Any, config: ModelConfig, adapter: Path | None) -> Any:
    if config.tuning == "full" and adapter is None:
        return model
    from peft import PeftModel

    if adapter is None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT sets it right by itself
            if config.tuning == "neurons":
                return with_neuron_adapter(model, tuned_neurons(config))
            return _with_lora(model, config)
    adapted: Any = PeftModel.from_pretrained(model, adapter, is_trainable=True, torch_device="cpu")
    if config.tuning == "full":
        return adapted.merge_and_unload().requires_grad_()
    return fix_rows(adapted) if config.tuning == "neurons" else adapted


def _with_lora(model: Any, config: ModelConfig) -> Any:
    from peft import LoraConfig, get_peft_model

    _check_targets(model, config.lora_targets)
    lora = LoraConfig(
        r=config.lora_rank,
        lora_alpha=config.lora_alpha,  # type: ignore[arg-type]
        target_modules=config.lora_targets or "all-linear",
        exclude_modules=_READ_DIRECTLY if model.config.model_type in _MAMBA_TYPES else None,
        task_type="CAUSAL_LM",
    )
    return get_peft_model(model, lora)


def _check_targets(model: Any, targets: Sequence[str]) -> None:
    """Checks that every target exists. PEFT complains only if none does."""
    names = [f".{name}" for name, _ in model.named_modules()]
    for target in targets:
        if not any(name.endswith(f".{target}") for name in names):
            known = {name.rpartition(".")[2] for name in names}
            raise InputError(f'model.lora_targets: no module "{target}". {suggest(target, known)}')
