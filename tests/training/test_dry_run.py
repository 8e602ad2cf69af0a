"""The dry run against a real run, and against values worked by hand."""

import re
from dataclasses import replace

import pytest
import toy_envs
from helpers import ROOT, SMOKE, metrics, toy_env
from safetensors import safe_open

import skillrise
from skillrise.commands.main import main
from skillrise.models.tiny import tiny_config, tiny_tokenizer


class Fork(toy_envs.Corridor):
    """So few ways that eight trials take them all, whoever plays."""

    def reset(self, task):
        return replace(super().reset(task), actions=["a", "b"], max_turns=2)


def row(text, name):
    """The numbers of the first row with this name."""
    cells = re.search(rf"^{name}  +(.*)", text, re.MULTILINE)[1]
    return [float(number.replace(",", "")) for number in re.findall(r"[\d,.]+", cells)]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    """The shape of Qwen3-1.7B, with weights that cannot be loaded."""
    folder = tmp_path_factory.mktemp("qwen")
    sizes = {"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "head_dim": 128}
    counts = {"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8}
    tiny_config("qwen3", **sizes, **counts, tie_word_embeddings=True).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    (folder / "model.safetensors").touch()
    return str(folder)


@pytest.mark.slow
def test_the_counts_are_those_of_a_real_run(tmp_path):
    """Every episode here has one turn, so that the calls are known too."""
    settings = {"env.name": toy_env("Unrated"), "train.steps": 3, "warm_start.steps": 0}
    text = skillrise.forecast_training(SMOKE, settings)
    run = skillrise.train(SMOKE, tmp_path, settings)
    steps = metrics(run, "train")
    assert row(text, "one step") == [2 * 4 * 3, steps[0]["calls"]]
    assert row(text, "training")[1] == sum(step["calls"] for step in steps)
    assert row(text, "measuring difficulty, at most")[0] == steps[0]["measuring_episodes"] == 12
    # The three validation tasks fill one sequence, though four are asked for.
    assert row(text, "validation")[0] == 3 * len(metrics(run, "validation")) == 6
    assert row(text, "in all") == [72 + 12 + 6, 120 + 12 + 10]
    with safe_open(next(run.glob("checkpoints/*/adapter_model.safetensors")), "np") as saved:
        trained = sum(saved.get_tensor(name).size for name in saved.keys())  # noqa: SIM118
    assert f"of which {trained:,} are trained" in text
    (disk,) = re.findall(r"Disk.*?up to ([\d.]+) MiB", text)
    sizes = [sum(f.stat().st_size for f in each.iterdir()) for each in run.glob("checkpoints/*")]
    assert sum(sizes) <= 1.15 * float(disk) * 2**20 and float(disk) * 2**20 < 1.5 * sum(sizes)


@pytest.mark.slow
def test_the_tokens_are_those_of_a_real_run(tmp_path):
    """Without documents or reasoning, nothing is assumed. The entropy bonus keeps every call."""
    settings = {"env.name": f"{__file__}:Fork", "learner.entropy_bonus": 0.01}
    settings |= {"train.tasks": 1, "train.steps": 1, "train.trials": 8, "warm_start.steps": 0}
    settings |= {"learner.minibatch_calls": 1, "train.validate_every": 0}
    settings |= {"train.temperature": 100}  # the model acts at random, as the rehearsal does
    text = skillrise.forecast_training(SMOKE, settings)
    (step,) = metrics(skillrise.train(SMOKE, tmp_path, settings), "train")
    assert row(text, "a row per call")[0] == pytest.approx(step["tokens_in_calls"], rel=0.01)
    assert row(text, "as trees")[0] == pytest.approx(step["tokens_trained"], rel=0.01)


def test_memory_on_eight_gpus_without_the_data(qwen):
    text = skillrise.forecast_training(ROOT / "examples" / "webshop.toml", {"model.name": qwen})
    layer = 2048 * (2 * 2048 + 2 * 1024 + 3 * 6144) + 2 * 2048 + 2 * 128
    assert f"{151936 * 2048 + 28 * layer + 2048:,} parameters" in text  # 1,720,574,976
    # In MiB, an eighth at 4 bytes each; then in GiB, all at 2 bytes.
    assert row(text, "weights") == [820.4, 3.2]
    assert (row(text, "gradients"), row(text, "optimiser")) == ([820.4], [1.6])
    assert row(text, "cache") == [21.0]  # 16 episodes of 12,288 tokens, at 112 KiB a token
    # The whole in fp32 is 6.4 GiB. Twice that, and half for eight servers and two versions.
    assert "Main memory: up to 44.9 GiB" in text
    assert "Disk, without the trials: up to 83.3 GiB" in text  # 1 + 4 x 3 times
    assert row(text, "one step") == [384, 384 * 12 + 256]
    assert "Tokens are not calculated" in text and "skillrise data webshop" in text


@pytest.mark.slow
def test_one_gpu_needs_neither_the_gpu_nor_vllm_and_writes_nothing(
    qwen, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    config = str(ROOT / "examples" / "one-gpu.toml")
    flags = [f"--model={qwen}", "--model.device=cuda", "--env=house", "--scale.server_memory=0.1"]
    assert main(["train", config, "--dry-run", "--out", "run", *flags]) == 0
    text = capsys.readouterr().out
    adapters = 28 * 16 * (2 * 4096 + 2 * 3072 + 3 * 8192)
    assert f"of which {adapters:,} are trained" in text and "calculated, not measured" in text
    card = float(re.search(r"GPU of ([\d.]+) GiB", text)[1])
    assert card == pytest.approx(10 * row(text, "peak")[1], abs=0.6)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_episode_with_tools_is_rehearsed():
    text = skillrise.forecast_training(ROOT / "examples" / "tools.toml", {"model": "tiny:llama"})
    assert row(text, "a row per call")[0] > row(text, "as trees")[0] > row(text, "in responses")[0]


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ([], 2, "Add --out DIR, or --dry-run"),
        (["--dry-run", "--env=webshop", "--env.data=nowhere"], 2, "skillrise data webshop"),
        (["--dry-run", "--scale.staleness=1"], 2, "scale.staleness"),
        (["--dry-run", f"--env={toy_env('Faulty')}", "--env.on=all", "--warm_start.steps=0"], 1,
         "the lever broke"),
    ],
)  # fmt: skip
def test_what_would_stop_training_stops_the_dry_run(capsys, flags, code, message):
    assert main(["train", str(SMOKE), *flags]) == code
    assert message in capsys.readouterr().err
