"""What the tests of fake and of real servers share: a small run, and the oracle for it."""

import json

import torch
from helpers import SMOKE
from transformers import AutoModelForCausalLM

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.models.tiny import tiny_config, tiny_tokenizer

SMALL_RUN = {
    "env.max_turns": 1,
    "agent.max_prompt_tokens": 900,
    "agent.max_curate_tokens": 6,
    "warm_start.steps": 1,
    "warm_start.batch_calls": 2,
    "learner.learning_rate": 1e-2,
    "learner.entropy_bonus": 0.1,  # so that every step changes the weights
    "train.temperature": 1.3,
    "train.steps": 2,
    "train.keep_every": 1,
    "train.groups": 2,
    "train.trials": 2,
    "train.tasks": 2,
    "train.validate_every": 0,
    "train.validation_sequences": 1,
}


def save_model(folder, seed=0, **shape):
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(tiny_config("llama", **shape)).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def train(model, out, engine, urls, settings=(), **options):
    scale = {"scale.engine": engine, "scale.servers": urls, "model.name": str(model)}
    return skillrise.train(SMOKE, out, SMALL_RUN | scale | dict(settings), **options)


def calls_of(run, step):
    records = read_trials(RunFolder(run).trials_file(step))
    return [call for record in records for call in record.trial.calls()]


def version_at(run, step):
    return json.loads((RunFolder(run).checkpoint(step) / "state.json").read_text())[
        "policy_version"
    ]


@torch.no_grad()
def largest_error(model, calls):
    """Between the stored log-probabilities and those of plain transformers."""
    errors = []
    for call in calls:
        logits = model(torch.tensor([call.prompt_ids + call.ids])).logits[0]
        rows = logits[len(call.prompt_ids) - 1 : -1] / call.temperature
        for row, token, allowed, stored in zip(
            rows, call.ids, call.allowed, call.logprobs, strict=True
        ):
            assert allowed is None or token in allowed
            total = (row if allowed is None else row[list(allowed)]).logsumexp(0)
            errors.append(abs(float(row[token] - total) - stored))
    return max(errors)


def model_at(base, run, step):
    from peft import PeftModel

    folder = RunFolder(run).checkpoint(step)
    if not (folder / "adapter_config.json").exists():
        return AutoModelForCausalLM.from_pretrained(folder)
    return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), folder)


def assert_sampled_by(base, run, step, weights_step):
    """The calls of a step carry the version of one checkpoint, and fit it and not the next."""
    calls = calls_of(run, step)
    assert {call.policy_version for call in calls} == {version_at(run, weights_step)}
    assert largest_error(model_at(base, run, weights_step), calls) < 2e-3
    assert largest_error(model_at(base, run, weights_step + 1), calls) > 2e-2
