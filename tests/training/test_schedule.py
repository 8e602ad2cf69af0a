"""The learning rate over a run, and the checkpoints that it keeps."""

import pytest
from helpers import SMOKE, metrics

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.training.schedule import rate_scale


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 1, 1, 1]),
        ({"warmup_steps": 2}, [0.5, 1, 1, 1]),
        ({"warmup_steps": 8}, [0.125, 0.25, 0.375, 0.5]),
        ({"schedule": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "linear", "warmup_steps": 2, "final_rate_share": 0.2}, [0.5, 1, 1, 0.6]),
        ({"schedule": "cosine"}, [1, 0.85355, 0.5, 0.14645]),
    ],
)
def test_the_rates_of_four_steps(settings, expected):
    config = ConfigLoader().override({"train.steps": 4, "learner": settings}).load()
    assert [rate_scale(config, [9] * n) for n in range(4)] == pytest.approx(expected, abs=1e-5)


def test_a_budget_of_tokens_that_runs_out_first_sets_the_pace():
    learner = {"schedule": "linear", "warmup_steps": 2}
    config = ConfigLoader().override({"train.max_tokens": 600, "learner": learner}).load()
    rates = [rate_scale(config, [100] * n) for n in range(6)]
    assert rates == pytest.approx([0.5, 1, 1, 0.75, 0.5, 0.25])


@pytest.mark.slow
def test_a_run_follows_its_schedule_and_keeps_the_chosen_checkpoints(tmp_path):
    train = {"steps": 5, "keep_checkpoints": 1, "keep_every": 3, "checkpoint_every": 2}
    learner = {"schedule": "linear", "learning_rate": 0.01}
    settings = {"train": train | {"validate_every": 0}, "learner": learner}
    run = skillrise.train(SMOKE, tmp_path, settings)
    rates = [row["learning_rate"] for row in metrics(run, "train")]
    assert rates == pytest.approx([0.01, 0.008, 0.006, 0.004, 0.002])
    assert RunFolder(run).checkpoint_steps() == [0, 3, 5]
    with pytest.raises(skillrise.InputError, match=r"its train\.steps is 5, not 6"):
        skillrise.train(run / "config.toml", run, {"train.steps": 6}, resume=True)
