"""`compare` as a user runs it, and its statistics against simulations."""

import csv
import json

import numpy as np
import pytest
from filelock import FileLock
from helpers import SMOKE, Notes, command
from scipy import stats

import skillrise
from skillrise.common.stats import gain_over_seeds, rate_over_seeds
from skillrise.common.storage.folder import Manifest, RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.evaluation.comparison.entries import read_entries
from skillrise.evaluation.comparison.formats import FORMATS
from skillrise.evaluation.comparison.results import Finished, compared
from skillrise.runtime.config_loader import ConfigLoader

SMALL = {"train.steps": 1, "warm_start.steps": 0, "train.validate_every": 0, "eval.sequences": 3}
SECTION = """
[method]
gamma = 0.9

[compare]
methods = ["skillrise", "grpo", "no_curation", "zero-shot"]
seeds = [0, 1]

[compare.settings.no_curation]
method.curate = false
seeds = [1]

[compare.settings.zero-shot]
seeds = [0]
"""


def write(folder, section=SECTION):
    (file := folder / "compare.toml").write_text(SMOKE.read_text() + section)
    return file


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    config = write(folder := tmp_path_factory.mktemp("compare"))
    return config, folder / "out", skillrise.compare(config, folder / "out", SMALL)


@pytest.mark.slow
def test_all_meet_the_same_tasks_on_the_same_budget(done):
    _, out, result = done
    assert {each.name: (each.seeds, each.episodes) for each in result.standings} == {
        "skillrise": ((0, 1), 24),
        "grpo": ((0, 1), 24),
        "no_curation": ((1,), 24),
        "zero-shot": ((0,), 0),
    }

    def tasks(file):
        return [episode.task for record in read_trials(file) for episode in record.trial.episodes]

    first, *others = (tasks(file) for file in out.glob("*/seed-1/trials/*"))
    assert others == [first] * 2
    first, *others = (tasks(file) for file in out.glob("*/*/evaluations/*/document-withheld*"))
    assert others == [first] * 5
    method = RunFolder(out / "no_curation" / "seed-1").manifest().config["method"]
    assert (method["name"], method["curate"], method["gamma"]) == ("skillrise", False, 0.9)
    assert [each.conclusion for each in result.differences] == [
        "cannot tell",
        *["too few seeds"] * 2,
    ]


@pytest.mark.slow
def test_the_table_is_that_of_the_stored_evaluations(done):
    _, out, result = done
    files = sorted(out.glob("grpo/*/evaluations/*/result.json"))
    shares = [json.loads(file.read_text())["rows"][0]["headline"]["value"] for file in files]
    assert result.standing("grpo").by_seed == pytest.approx(shares)
    rows = list(csv.DictReader((out / "comparison.csv").read_text().splitlines()))
    assert float(rows[1]["value"]) == pytest.approx(sum(shares) / 2, abs=1e-6)
    assert (rows[4]["against"], rows[4]["conclusion"]) == ("grpo", "cannot tell")
    assert r"no\_curation & 1 &" in (out / "comparison.tex").read_text()
    assert "| no_curation | 1 |" in (out / "comparison.md").read_text()


@pytest.mark.slow
def test_what_is_finished_is_skipped(done, no_model):
    config, out, result = done
    assert skillrise.compare(config, out, SMALL, progress=(notes := Notes())) == result
    assert notes.lines == []
    flags = [f"--{key}={value}" for key, value in SMALL.items()]
    printed = command("compare", config, "--out", out, "--format", "markdown", *flags)
    assert printed.stdout == (out / "comparison.md").read_text()


def test_other_settings_in_the_same_folder_are_refused(done, no_model):
    config, out, _ = done
    with pytest.raises(skillrise.InputError, match=r"holds another run: its learner\.clip"):
        skillrise.compare(config, out, SMALL | {"learner.clip": 0.3})


def test_a_report_takes_the_whole_comparison(done, tmp_path):
    page = skillrise.report(done[1], tmp_path / "page.html").read_text()
    assert "<td>cannot tell</td>" in page
    assert "<option>no_curation, seed 1</option>" in page


@pytest.mark.slow
def test_a_run_that_another_process_holds_is_left_to_it_and_a_longer_run_is_judged_anew(tmp_path):
    config, out = write(tmp_path, '[compare]\nmethods = ["rloo"]\nseeds = [0]'), tmp_path / "out"
    assert skillrise.compare(config, out, SMALL).standing("rloo").episodes == 24
    longer = SMALL | {"train.steps": 2}
    with FileLock(out / "rloo" / "seed-0" / ".lock"):
        result = skillrise.compare(config, out, longer)
    assert (result.standings, result.unfinished) == ((), ("rloo seed 0",))
    assert "elsewhere: rloo seed 0" in (out / "comparison.txt").read_text()
    assert skillrise.compare(config, out, longer).standing("rloo").episodes == 48


@pytest.mark.slow
def test_an_edited_method_is_not_given_its_old_result(tmp_path):
    code = (SMOKE.parent / "own-method.py").read_text()
    (own := tmp_path / "own.py").write_text(code)
    section = '[compare]\nmethods = ["mine"]\nseeds = [0]\nsettings.mine.method = "own.py"'
    config, out = write(tmp_path, section), tmp_path / "out"
    result = skillrise.compare(config, out, SMALL)
    own.write_text(f"# a remark\n{code}")
    assert skillrise.compare(config, out, SMALL) == result
    own.write_text(code.replace("float(following.won)", "1.0"))
    with pytest.raises(skillrise.InputError, match=r"method file has changed .* delete .*mine"):
        skillrise.compare(config, out, SMALL)


@pytest.mark.slow
def test_a_diverged_row_does_not_hold_up_the_others(tmp_path):
    section = '[compare]\nmethods = ["ppo", "grpo"]\nseeds = [0]\n'
    config = write(tmp_path, f"{section}settings.ppo.learner.learning_rate = 1e30")
    with pytest.raises(skillrise.SkillriseError, match=r"ppo, seed 0: .* Lower its learning rate"):
        skillrise.compare(config, tmp_path / "out", SMALL)
    table = json.loads((tmp_path / "out" / "comparison.json").read_text())
    assert [each["name"] for each in table["standings"]] == ["grpo"]
    assert table["unfinished"] == ["ppo seed 0"]


def test_rows_whose_task_file_would_be_split_in_other_ways_are_refused(tmp_path, no_model):
    rows = (f"What is {n} and one?,{n + 1},kind {n % 10}" for n in range(150))
    (tmp_path / "sums.csv").write_text("\n".join(["question,answer,family", *rows]))
    (config := tmp_path / "compare.toml").write_text(
        'model = "tiny:llama"\nenv = "sums.csv"\neval.tasks = 2\n[compare]\n'
        'methods = ["skillrise", "grpo"]\nsettings.grpo.train = {tasks = 1, trials = 24}'
    )
    with pytest.raises(skillrise.InputError, match="would get different tasks"):
        skillrise.compare(config, tmp_path / "out")


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("", "nothing to compare"),
        ('methods = ["grop"]', r'line \d+: no method "grop". Did you mean "grpo"'),
        ('methods = ["grpo", "GRPO"]', "listed twice"),
        ('methods = ["../up"]', "cannot name a row"),
        ('methods = ["grpo"]\nseeds = [1, 1]', "seed is listed twice"),
        ('methods = ["grpo"]\n[method]\ngamma = 0.5', "none of the compared methods has"),
        ('methods = ["grpo"]\n[compare.settings.ppo]\nseeds = [0]', "not in compare.methods"),
        ('methods = ["grpo"]\n[compare.settings.grpo]\nseeds = "x"', r"line \d+: seeds = 'x'"),
        (
            'methods = ["grpo"]\n[compare.settings.grpo]\neval.seed = 2',
            "all methods share eval.seed",
        ),
        ('methods = ["grpo"]\n[compare.settings.grpo]\ntrain.step = 2', r"line \d+: unknown key"),
        ('methods = ["grpo"]\nsettings.grpo = 3', "must be a table"),
        (
            'methods = ["grpo", "ppo"]\n[compare.settings.ppo]\ntrain.steps = 8',
            "grpo trains on 96 episodes, but ppo trains on 192",
        ),
        (
            'methods = ["grpo", "ppo"]\n[compare.settings.ppo]\ntrain.max_tokens = 96',
            "96 episodes, but ppo trains on 96 tokens. Make train.max_tokens the same",
        ),
        (
            'methods = ["grpo", "ppo"]\n[compare.settings.ppo]\ntrain = {tasks = 1, trials = 12}',
            "Set eval.tasks",
        ),
        ('methods = ["grpo", "skillrise-branch"]\n[method]\nsolvers = 9', "no room for a branch"),
    ],
)
def test_an_unfair_or_faulty_comparison_is_refused_before_any_work(
    tmp_path, no_model, section, message
):
    config = write(tmp_path, f"[compare]\n{section}")
    with pytest.raises(skillrise.InputError, match=message) as refusal:
        skillrise.compare(config, tmp_path / "out")
    assert str(refusal.value).count(", line ") <= 1
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_things_is_refused(tmp_path, no_model):
    with pytest.raises(skillrise.InputError, match="not a comparison"):
        skillrise.compare(write(tmp_path), tmp_path)
    assert "in 6 runs" in skillrise.check(tmp_path / "compare.toml")


def finished(wins):
    return Finished("", 1, tuple(None if w is None else tuple(w) for w in wins), 0, 0, 0.0)


def test_a_crash_in_one_run_takes_the_sequence_out_of_all():
    runs = {"a": {0: finished([[True], None])}, "b": {0: finished([[False], [True]])}}
    result = compared(runs, "", all_pairs=False)
    assert (result.crashed, result.standing("b").success.value) == (1, 0)
    runs["b"] = {0: finished([None, [True]])}
    assert "no trials" in FORMATS["text"].write(compared(runs, "", all_pairs=False))


def test_a_clear_lead_is_called_one_but_never_from_one_seed():
    always, never = finished([[True]] * 40), finished([[False]] * 40)
    runs = {"a": {0: always, 1: always}, "b": {0: never, 1: never}, "c": {0: never}}
    found = compared(runs, "", all_pairs=True)
    assert [each.conclusion for each in found.differences] == ["better", *["too few seeds"] * 2]
    assert compared(dict(reversed(runs.items())), "", True).differences[2].conclusion == "worse"


def test_the_correction_for_several_leads_is_explained():
    run = finished([(True,), (False,)])
    runs = {"a": {0: run, 1: run}, "b": {0: run, 1: run}, "c": {0: run, 1: run}, "d": {0: run}}
    remarks = " ".join(compared(runs, "", all_pairs=False).remarks())
    assert "The intervals of the 2 leads with more than one seed are widened" in remarks


def test_a_command_that_wants_a_run_is_pointed_to_one(tmp_path, no_model):
    out = tmp_path / "out"
    (out / "grpo" / "seed-0" / "trials").mkdir(parents=True)
    (out / "compare.json").write_text('{"methods": ["base", "grpo"], "format": 1}')
    with pytest.raises(skillrise.InputError, match=r"holds a comparison.*no run yet"):
        skillrise.show(out)
    (out / "base" / "seed-0").mkdir(parents=True)
    for name in ("base/seed-0/run.json", "grpo/seed-0/run.json", "grpo/seed-0/trials/step-000001"):
        (out / name).touch()

    def remember(folder):
        with skillrise.open_memory(folder):
            pass

    def start_from(folder):
        skillrise.check(SMOKE, {"model.start_from": folder})

    calls = (skillrise.show, skillrise.evaluate, skillrise.export, skillrise.check)
    for call in (*calls, skillrise.open_library, remember, start_from):
        for folder in (out, out / "grpo"):
            with pytest.raises(skillrise.InputError) as raised:
                call(folder)
            assert f"such as {out / 'grpo' / 'seed-0'}." in str(raised.value)


def test_where_only_seeds_differ_it_is_students_interval():
    shares = [0.4, 0.5, 0.6, 0.45]
    wins = [[[n < 20 * share for n in range(20)]] * 500 for share in shares]
    expected = stats.ttest_1samp(shares, 0).confidence_interval()
    found = rate_over_seeds(wins)
    assert (found.low, found.high) == pytest.approx(expected)


def simulated(rng, level, seeds, spread, ease):
    """Wins at two tasks a sequence. A seed and a sequence each shift the log-odds."""
    odds = level + spread * rng.normal(size=(seeds, 1, 1)) + ease[None, :, None]
    return (rng.random((seeds, len(ease), 2)) < 1 / (1 + np.exp(-odds))).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "sequences", "level", "spread"), [(3, 48, 0, 0), (3, 48, 0, 0.6), (5, 32, 1.5, 0.4)]
)
def test_intervals_cover_the_truth_over_seeds_and_sequences(seeds, sequences, level, spread):
    rng, rounds = np.random.default_rng(0), 1000
    shifts = np.hypot(spread, 1) * rng.normal(size=1_000_000)
    ours, theirs = (np.mean(1 / (1 + np.exp(-at - shifts))) for at in (level, level - 0.5))
    rates = gains = 0
    for _ in range(rounds):
        ease = rng.normal(size=sequences)
        first, second = (simulated(rng, at, seeds, spread, ease) for at in (level, level - 0.5))
        found, gain = rate_over_seeds(first), gain_over_seeds(first, second)
        rates += found.low <= ours <= found.high
        gains += gain.low <= ours - theirs <= gain.high
    print(f"covered: {rates / rounds:.1%} of rates, {gains / rounds:.1%} of leads")
    assert min(rates, gains) / rounds > 0.935
    if spread:  # where seeds do not differ at all, three cannot show it, and the interval is wide
        assert max(rates, gains) / rounds < 0.99


@pytest.mark.slow
def test_equal_methods_are_seldom_told_apart_however_many_pairs():
    rng, false_alarms = np.random.default_rng(0), 0
    for _ in range(200):
        ease = rng.normal(size=24)
        runs = {
            name: dict(enumerate(map(finished, simulated(rng, 0, 4, 1, ease)))) for name in "abcde"
        }
        found = compared(runs, "", all_pairs=True).differences
        false_alarms += any(each.conclusion != "cannot tell" for each in found)
    assert false_alarms <= 16  # 5% is 10. Uncorrected, ten pairs give about 50.


@pytest.mark.parametrize("listed", [["a", "b", "new"], ["a", "new"]])
def test_one_rows_setting_never_becomes_anothers_default(listed, tmp_path):
    own = {"a": {}, "b": {"warm_start": {"documents": "none"}}, "new": {}}

    def rows(names, begun=()):
        settings = {name: own[name] | {"method": "grpo"} for name in names}
        loader = ConfigLoader.of({"compare": {"methods": names, "settings": settings}})
        return {entry.name: entry.config(0) for entry in read_entries(loader, begun)[1]}

    begun = []
    for name, config in rows(["a", "b"]).items():
        begun.append(RunFolder(tmp_path / name / "seed-0"))
        begun[-1].write_manifest(Manifest(1, config.stored(), "cpu", "float32", 1, {}, ""))
    assert rows(listed, begun) == rows(listed)


@pytest.mark.slow
def test_on_a_budget_of_tokens_rows_may_differ_in_episodes_but_must_spend_it(tmp_path):
    section = '[compare]\nmethods = ["grpo", "rloo"]\nseeds = [0]\nsettings.rloo.train.groups = 1'
    config, settings = write(tmp_path, section), SMALL | {"train.max_tokens": 3000}
    with pytest.raises(skillrise.InputError, match=r"1 step ended before .* Raise train.steps"):
        skillrise.compare(config, tmp_path / "out", settings)
    result = skillrise.compare(config, tmp_path / "out", settings | {"train.steps": 50})
    assert all(3000 <= each.tokens < 6000 for each in result.standings)
