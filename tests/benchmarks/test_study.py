"""benchmarks/study: the estimate of gradient noise, and the page that it fills."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

from skillrise.evaluation.comparison.entries import read_entries
from skillrise.runtime.checks import check_training_flags
from skillrise.runtime.config_loader import ConfigLoader


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return lambda name: importlib.import_module(f"study.{name}")


def test_noise_on_a_worked_case(study):
    steps = np.array([[1.0, 0.0], [3.0, 0.0], [2.0, 3.0]])
    # The sample variances are 1 and 3. The squared mean is 5, less a third of them.
    expected = (5 - 4 / 3) / 4
    assert study("variance").signal_to_noise(steps @ steps.T, range(3)) == pytest.approx(expected)


def test_the_interval_of_the_noise_holds_the_truth(study):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        steps = rng.normal(1, 2, (16, 30))
        value, half = study("variance").with_margin((steps @ steps.T).tolist(), range(16))
        held.append(abs(value - 1 / 4) <= half)
    assert 0.9 <= np.mean(held) < 1


def test_noise_that_two_rules_share_does_not_make_them_agree(study):
    noise = np.random.default_rng(0).normal(0, 0.1, (16, 400))
    means = np.eye(400)[0], 3 * (0.6 * np.eye(400)[0] + 0.8 * np.eye(400)[1])
    steps = np.concatenate([mean + noise for mean in means])
    found = study("variance").cosine((steps @ steps.T).tolist(), range(16), range(16, 32))
    assert found == pytest.approx(0.6, abs=0.04)


@pytest.mark.slow
def test_the_page_shows_the_stored_results(study):
    page = study("page")
    texts = [each.read_text() for each in page.pages()]
    assert texts and list(map(page.filled, texts)) == texts


def test_the_control_of_agentopsd_has_its_settings(study):
    plans = study("plans")
    ours, control = (
        ConfigLoader.from_file(each.config).override(settings).load().stored()
        for each in (plans.TURNS, plans.OUTSIDE)
        for settings in [each.overrides(next(iter(each.rows)), 0) | {"method.name": "grpo"}]
    )
    assert ours == control


def test_each_tuning_has_the_rate_that_was_best_on_validation(study):
    plans, best = study("plans"), study("system_tables").best_rate
    assert [plans.BEST_RATE[kind] for kind in plans.RATES] == list(map(best, plans.RATES))


def test_a_result_is_reused_only_for_the_same_settings(study):
    plan, read = study("plans").HINDSIGHT, study("stored").read
    default_stated = replace(plan, settings=plan.settings | {"train.tasks": 3})
    assert read(default_stated, "skillrise", 0) == read(plan, "skillrise", 0)
    for other in ({"train.tasks": 2}, {"compare.split": "validation"}):
        with pytest.raises(SystemExit, match="another recipe"):
            read(replace(plan, settings=plan.settings | other), "skillrise", 0)


def test_no_study_passes_a_flag_that_is_refused(study):
    plans = study("plans")
    for each in (each for each in vars(plans).values() if isinstance(each, plans.Study)):
        read_entries(
            ConfigLoader.of(each.config).override(each.comparison(dict.fromkeys(each.rows, (0,))))
        )
        if each in (plans.TUNING, plans.SMALL_STEPS, plans.DECISIVE):
            for name in each.rows:
                check_training_flags(
                    ConfigLoader.of(each.config).override(each.overrides(name, 0)).load()
                )


def test_tokens_to_the_target_are_read_between_two_checkpoints(study):
    curve = [{"tokens": n, "won": won} for n, won in ((0, 0.1), (400, 0.2), (600, 0.6), (900, 0.2))]
    needed = study("note_worth").tokens_to_target
    assert needed({"curve": curve, "target": 0.3}) == pytest.approx(450)
    assert needed({"curve": curve, "target": 0.7}) is None


def test_a_ratio_on_a_worked_case(study):
    # In doublings the ratios are -2, -1 and 0, so the margin is 4.303 / sqrt(3) = 2.484 of them.
    assert study("cells").ratio([1, 5, 3], [4, 10, 3]) == "0.50 [0.09, 2.80]"


@pytest.mark.slow
def test_every_study_on_real_tasks_is_whole(study):
    plans = [each for each in vars(study("real_plans")).values() if hasattr(each, "recipe")]
    studies = [each for each in plans if not isinstance(each, type)]
    assert len(studies) == 6 and all(map(study("stored").is_whole, studies))
