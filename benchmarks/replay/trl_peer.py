"""Replays a workload through TRL's GRPOTrainer, set up to be as fast as we could make it.

TRL has no notion of a trial, so a `rollout_func` samples the step turn by turn. It then hands the
calls over sorted by length, a few at a time, so that the update computes almost no padding.
"""

import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
from transformers.generation import ContinuousBatchingConfig
from trl import GRPOConfig, GRPOTrainer

from replay.work import Setup, calls_of, peak_gib
from replay.workloads import Workload
from skillrise.models.hardware import prepare_process


@dataclass(frozen=True)
class Tuning:
    micro_batch: int
    engine: str
    """"generate" is TRL's default; "continuous" is `use_transformers_continuous_batching`."""
    attention: str = "sdpa"
    """While it samples. The update always uses "sdpa"."""


Row = tuple[list[int], list[int]]


class _Replay(TrainerCallback):
    def __init__(self, workload: Workload, tuning: Tuning) -> None:
        self._turns, self._tuning = defaultdict(list), tuning
        for call in calls_of(workload):
            self._turns[call.turn].append(call)
        self.rows: list[Row] = []
        self.figures = {"tokens_sampled": 0, "tokens_trained": 0}
        self._handed = 0

    def on_step_begin(self, *args, **kwargs) -> None:
        self._started = time.perf_counter()

    def on_step_end(self, *args, **kwargs) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        step = time.perf_counter() - self._started
        self.figures["update_seconds"] = step - self.figures["sampling_seconds"]

    def rollout(self, prompts: list, trainer: GRPOTrainer) -> dict:
        if not self.rows:
            started = time.perf_counter()
            self._sample(trainer)
            self.figures["sampling_seconds"] = time.perf_counter() - started
        # The step must be whole batches. What fills the last one is two tokens a row.
        rows = (self.rows[self._handed :] + [([1], [1])] * len(prompts))[: len(prompts)]
        self._handed += len(prompts)
        prompt_ids, completion_ids = map(list, zip(*rows, strict=True))
        return {"prompt_ids": prompt_ids, "completion_ids": completion_ids, "logprobs": None}

    def _sample(self, trainer: GRPOTrainer) -> None:
        model, tokenizer = trainer.accelerator.unwrap_model(trainer.model), trainer.processing_class
        self._phase = "tokens_sampled"
        model.get_input_embeddings().register_forward_pre_hook(self._count)
        turns = [
            [(self._prompt_ids(tokenizer, call.prompt), call.tokens) for call in calls]
            for _, calls in sorted(self._turns.items())
        ]
        model.eval()
        model.set_attn_implementation(self._tuning.attention)
        with torch.no_grad():
            engine = self._continuous if self._tuning.engine == "continuous" else self._generate
            self.rows = sorted(engine(model, trainer, turns), key=lambda row: tuple(map(len, row)))
        model.train()
        model.set_attn_implementation("sdpa")
        self._phase = "tokens_trained"

    def _generate(self, model, trainer: GRPOTrainer, turns: list):
        """As TRL's own: one padded batch, until its longest response ends."""
        config = trainer.generation_config
        for turn in turns:
            prompts, config.max_new_tokens = [ids for ids, _ in turn], max(n for _, n in turn)
            config.min_new_tokens = config.max_new_tokens
            padded = trainer.processing_class.pad(
                {"input_ids": prompts}, padding_side="left", return_tensors="pt"
            ).to(model.device)
            rows = model.generate(**padded, generation_config=config)
            for (ids, tokens), row in zip(turn, rows, strict=True):
                yield ids, row[padded["input_ids"].shape[1] :][:tokens].tolist()

    def _continuous(self, model, trainer: GRPOTrainer, turns: list):
        """Better than TRL's own: its prefix cache lasts from turn to turn."""
        settings = ContinuousBatchingConfig(page_size=32, num_blocks=1024, max_batch_tokens=256)
        with model.continuous_batching_context_manager(
            trainer.generation_config, continuous_batching_config=settings, warmup=False
        ) as manager:
            for turn in turns:
                for ids, tokens in turn:
                    manager.add_request(ids, max_new_tokens=tokens, eos_token_id=-1)
                for _ in turn:
                    done = manager.get_result(timeout=3600)
                    yield done.prompt_ids, done.generated_tokens

    def _count(self, module, inputs) -> None:
        self.figures[self._phase] += inputs[0].numel()

    @staticmethod
    def _prompt_ids(tokenizer, prompt: str) -> list[int]:
        messages = [{"role": "user", "content": prompt}]
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def replay(workload: Workload, setup: Setup, tuning: Tuning, device: str = "cpu") -> dict:
    torch.set_num_threads(setup.threads)
    prepare_process(device)  # as skillrise does
    handed = max(tuning.micro_batch, 2)  # a group is two rows, with advantages 1 and -1
    batches = -(-len(calls_of(workload)) // handed)
    replayed = _Replay(workload, tuning)
    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            output_dir=folder,
            use_cpu=device == "cpu",
            bf16=setup.dtype == "bfloat16",
            activation_checkpointing=setup.gradient_checkpointing,
            learning_rate=setup.learning_rate,
            per_device_train_batch_size=tuning.micro_batch,
            generation_batch_size=handed,
            gradient_accumulation_steps=batches * handed // tuning.micro_batch,
            num_generations=2,
            scale_rewards="none",
            beta=0.0,
            max_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = GRPOTrainer(
            model=AutoModelForCausalLM.from_pretrained(setup.model, dtype=setup.dtype),
            processing_class=AutoTokenizer.from_pretrained(setup.model),
            args=config,
            train_dataset=Dataset.from_dict({"prompt": [""] * (batches * handed // 2)}),
            reward_funcs=lambda prompts, **_: [(-1.0) ** n for n in range(len(prompts))],
            rollout_func=replayed.rollout,
            peft_config=LoraConfig(
                r=setup.lora_rank,
                lora_alpha=setup.lora_alpha,
                target_modules="all-linear",
                task_type="CAUSAL_LM",
            ),
            callbacks=[replayed],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    trained = (p for name, p in trainer.model.named_parameters() if "lora_B" in name)
    assert all(parameter.any() for parameter in trained), "TRL did not update the adapter"
    return replayed.figures | {
        "peak_gib": peak_gib(),
        "prompt_tokens": sum(len(prompt) for prompt, _ in replayed.rows),
        "response_tokens": sum(len(response) for _, response in replayed.rows),
    }
