"""A grid, labels, and rows that train in another environment than the test's."""

import csv
import json
import shutil
import statistics
import tarfile

import pytest
from family_tables import table, written
from helpers import ROOT, SMOKE, Notes
from store_formats import FOLDER, move
from store_formats import SMALL as STORED

import skillrise
from skillrise.common.storage.records import read_trials
from skillrise.evaluation.comparison.entries import read_entries
from skillrise.runtime.config_loader import ConfigLoader

SMALL = {"train.steps": 1, "warm_start.steps": 0, "train.validate_every": 0, "eval.sequences": 4}
SMALL |= {"train.groups": 1, "train.trials": 2}
ABLATION = """
[compare]
seeds = [0, 1]
[compare.grid]
env.first_turns = [{value = 1, label = "=short | *start*"}]
model.name = ["tiny:llama", {value = "tiny:qwen3", label = "Qwen 3.0"}]
"""


def write(folder, section):
    (file := folder / "compare.toml").write_text(f"{SMOKE.read_text()}\n{section}", "utf-8")
    return file


def rows(folder, section, flags=None):
    return read_entries(ConfigLoader.of(write(folder, section)).override(flags))[1]


def test_a_grid_is_crossed_with_the_rows_that_have_a_use_for_its_keys(tmp_path):
    section = """
    [compare]
    methods = ["skillrise", "plain", "grpo", "zero-shot"]
    settings.plain = {label = "w/o curation", method.curate = false, method.gamma = 0.5}
    settings.grpo.label = "GRPO"
    [compare.grid]
    "method.gamma" = [{value = 0.3, label = "γ = 0.3"}, 1.0]
    learner.learning-rate = [1e-5, 0.002]
    """
    found = {}
    for row in rows(tmp_path, section):
        config = row.config(0)
        gamma = getattr(config.method, "gamma", None)
        found[row.name] = (row.label, gamma, config.learner.learning_rate)
    slow, fast = "learning_rate = 1e-05", "learning_rate = 0.002"
    assert found == {
        "skillrise_gamma-0.3_learning-rate-1e-05": (f"skillrise, γ = 0.3, {slow}", 0.3, 1e-5),
        "skillrise_gamma-0.3_learning-rate-0.002": (f"skillrise, γ = 0.3, {fast}", 0.3, 0.002),
        "skillrise_gamma-1.0_learning-rate-1e-05": (f"skillrise, gamma = 1.0, {slow}", 1, 1e-5),
        "skillrise_gamma-1.0_learning-rate-0.002": (f"skillrise, gamma = 1.0, {fast}", 1, 0.002),
        "plain_learning-rate-1e-05": (f"w/o curation, {slow}", 0.5, 1e-5),
        "plain_learning-rate-0.002": (f"w/o curation, {fast}", 0.5, 0.002),
        "grpo_learning-rate-1e-05": (f"GRPO, {slow}", None, 1e-5),
        "grpo_learning-rate-0.002": (f"GRPO, {fast}", None, 0.002),
        "zero-shot": ("zero-shot", None, 1e-3),
    }


def test_the_method_and_the_budget_may_be_keys_and_a_flag_may_give_values(tmp_path):
    section = '[compare.grid]\nmethod.gamma = [0.3, 0.9]\nmethod.name = ["grpo", "skillrise"]'
    found = rows(tmp_path, section, {"compare.grid.train.trials": "[2, 8]"})
    assert [(row.label, row.config(0).train.trials) for row in found] == [
        (f"{method}, trials = {n}", n)
        for method in ("grpo", "skillrise, gamma = 0.3", "skillrise, gamma = 0.9")
        for n in (2, 8)
    ]


def test_any_value_gives_a_safe_folder_of_its_own_that_later_values_do_not_move(tmp_path):
    values = ["../../up", "../../UP", "..", "a/b", "a b", "CON.", "é" * 70, "é" * 71, "", "-"]

    def names(values):
        listed = [{"value": each, "label": str(n)} for n, each in enumerate(values)]
        flags = {"env.name": "questions", "compare.grid.env.instructions": listed}
        return [row.name for row in rows(tmp_path, "", flags)]

    found = names(values)
    assert len({name.lower() for name in found}) == len(values)
    assert all(name.replace("-", "").replace("_", "").isalnum() for name in found)
    assert all(name.isascii() and len(name) <= 100 for name in found)
    assert names(values[::-1][:3]) == found[::-1][:3]


def test_a_path_starts_from_the_configs_folder(tmp_path):
    (row,) = rows(tmp_path, '[compare.grid]\nwarm_start.data = ["own.jsonl"]')
    assert row.config(0).warm_start.data == str(tmp_path / "own.jsonl")


MANY = list(range(1, 1001))


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("method.gamma = 0.3", "needs a list of values for method.gamma"),
        ("method.gamma = []", "needs a list of values"),
        ("method.gamma = [1, 1.0]", "lists 1.0 twice"),
        ('"method.gamma" = [0.3, 7]', "method.gamma = 7 is not allowed"),
        ("method.gama = [0.3]", 'Did you mean "gamma"'),
        ("gamma = [0.3]", "Did you mean method.gamma"),
        ("train = [1]", "is a section"),
        ("seed = [1, 2]", "List the seeds in compare.seeds"),
        ("eval.temperature = [0.1]", "all rows share eval.temperature"),
        ('env.test_split = ["valid_seen"]', "all rows share env.test_split"),
        ("learn.rounds = [1]", "changes no training"),
        ("scale.restarts = [1, 2]", "does nothing without scale.learners"),
        ('method.gamma = [{label = "low"}]', "Write a value, or"),
        ('method.gamma = [{value = 0.3, lable = "low"}]', "Write a value, or"),
        ("method.gamma = [{value = 0.3, label = 3}]", "cannot be a label"),
        (r'method.gamma = [{value = 0.3, label = "a\u001b[2J"}]', "cannot be a label"),
        ('method.gamma = [{value = 0, label = "a"}, {value = 1, label = "a"}]', "both shown as"),
        ("train.tasks = [2, 3]", "Set eval.tasks"),
        (f"train.steps = {MANY}\ntrain.groups = {MANY}", "1,000 rows, and the limit is 200"),
    ],
    ids=lambda each: each[:30],
)
def test_a_faulty_grid_is_refused_with_its_line(tmp_path, no_model, grid, message):
    config = write(tmp_path, f"[compare.grid]\n{grid}")
    line = config.read_text().splitlines().index("[compare.grid]") + 2
    with pytest.raises(skillrise.InputError, match=message) as refusal:
        skillrise.compare(config, tmp_path / "out")
    assert str(refusal.value).startswith(f"{config}, line {line}: ")
    assert not (tmp_path / "out").exists()


def test_a_grid_that_would_do_nothing_or_overrule_a_flag_is_refused(tmp_path):
    with pytest.raises(skillrise.InputError, match="would change no row"):
        rows(tmp_path, '[compare]\nmethods = ["zero-shot"]\ngrid.learner.clip = [0.1, 0.2]')
    with pytest.raises(skillrise.InputError, match=r"would overrule --learner\.clip"):
        rows(tmp_path, "[compare.grid]\nlearner.clip = [0.1, 0.2]", {"learner.clip": 0.3})


def split_table(folder, name, train, test="", validation=""):
    """Each letter is a family, and a capital has other questions than its small letter."""
    lines = (
        f"{family} {n} of {split if family.isupper() else 'all'}?,{n},{family.lower()},{split}"
        for split, families in (("train", train), ("validation", validation), ("test", test))
        for family in families
        for n in range(4)
    )
    (folder / name).write_text("\n".join(["question,answer,family,split", *lines]))


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"train": "cd", "test": "ab"}, None),
        ({"train": "ax", "test": "cd"}, "would train on 4 test tasks"),
        ({"train": "aX", "test": "cd"}, 'would train on 1 held-out test family, such as "x"'),
        ({"train": "ab", "test": "cd", "validation": "y"}, "would validate on 4 test tasks"),
    ],
)
@pytest.mark.parametrize("key", ["env", "env.data"])
def test_a_rows_own_table_must_not_hold_the_test(tmp_path, no_model, key, own, message):
    config = written(tmp_path)
    split_table(tmp_path, "table.csv", train="ab", test="xy")
    split_table(tmp_path, "other.csv", **own)
    section = f'[compare]\nmethods = ["skillrise", "b"]\nsettings.b.{key} = "other.csv"'
    config.write_text(config.read_text() + section)
    if message is None:
        assert "skillrise, b" in skillrise.check(config)
    else:
        with pytest.raises(skillrise.InputError, match=rf"line \d+: b {message}"):
            skillrise.compare(config, tmp_path / "out")


def test_a_row_that_draws_another_split_is_refused(tmp_path, no_model):
    flags = {"env.hold_out": "tasks", "compare.grid.env.split_seed": [0, 1]}
    with pytest.raises(skillrise.InputError, match=r"split-seed-1 would train on \d+ test task"):
        skillrise.compare(written(tmp_path, table(rows=20)), tmp_path / "out", flags)


def test_rows_on_other_tables_meet_the_shared_test_and_keep_their_settings_apart(tmp_path):
    config, out = written(tmp_path), tmp_path / "out"
    split_table(tmp_path, "table.csv", train="ab", test="xy")
    own = [{"question": f"own {n}", "answer": "1", "family": f"f{n % 5}"} for n in range(40)]
    flags = {"eval.controls": [], "agent.max_curate_tokens": 2, "compare.seeds": [0]}
    first = {"compare.methods": ["own"]}
    first |= {"compare.settings.own.env": {"data": own, "reveal_answer": False}}
    result = skillrise.compare(config, out, flags | first)
    (file,) = out.glob("own/*/evaluations/*/*.jsonl.gz")
    episodes = [episode for each in read_trials(file) for episode in each.trial.episodes]
    assert {episode.task.family for episode in episodes} == {"x", "y"}
    assert all(episode.expected for episode in episodes)
    assert skillrise.compare(config, out, flags | first, progress=(notes := Notes())) == result
    assert notes.lines == []
    skillrise.compare(config, out, flags | {"compare.methods": ["grpo"]})
    assert json.loads((out / "grpo/seed-0/run.json").read_text())["config"]["env"]["reveal_answer"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    config, stages = write(folder := tmp_path_factory.mktemp("grid"), ABLATION), []
    progress = Notes()
    progress.stage = lambda name, *rest: stages.append(name)
    result = skillrise.compare(config, folder / "out", SMALL, progress=progress)
    return config, folder / "out", result, stages


def first_turns(files):
    return {len(each.trial.episodes[0].turns) for file in files for each in read_trials(file)}


def test_a_row_trains_with_its_own_setting_and_is_tested_with_the_shared_one(done):
    out = done[1]
    assert first_turns(out.glob("*/*/trials/*")) == {1}
    assert max(first_turns(out.glob("*/*/evaluations/*/after-rl.jsonl.gz"))) > 1


def test_the_figures_are_those_of_the_stored_trials(done):
    _, out, result, _ = done
    standing = result.standing("=short | *start*, Qwen 3.0")
    records = list(csv.DictReader((out / "records.csv").read_text().splitlines()))
    own = {(r["measure"], r["k"] or r["part"]): r for r in records if r["method"] == standing.name}

    def check(record, file, tasks):
        files = sorted((out / standing.name).glob(f"*/evaluations/*/{file}.jsonl.gz"))
        won = [[e.won for r in read_trials(f) for e in r.trial.episodes[tasks]] for f in files]
        shares = list(map(statistics.fmean, won))
        expected = [statistics.fmean(shares), abs(shares[0] - shares[1]) / 2**0.5]
        found = [float(record["value"]), float(record["deviation"])]
        assert found == pytest.approx(expected, abs=1e-6)

    for k in range(3):
        check(own["position", str(k + 1)], "after-rl", slice(k, k + 1))
    check(own["control", "document withheld"], "document-withheld", slice(1, 3))
    assert own["success", ""]["model.name"] == "tiny:qwen3"
    assert own["success", ""]["label"] == "'=short | *start*, Qwen 3.0"
    assert r"| =short \| \*start\*, Qwen 3.0 | 2 |" in (out / "comparison.md").read_text()


def test_each_base_model_is_played_once_as_eval_plays_it(done):
    _, out, result, stages = done
    assert stages.count("evaluating: base model") == 2
    assert [b.label for b in result.bases] == ["Base model, tiny:llama", "Base model, Qwen 3.0"]
    run = shutil.copytree(out / result.bases[1].played_as / "seed-1", out.parent / "copy")
    alone = skillrise.evaluate(run, {"env.first_turns": 5}, controls=False).row("base model")
    assert result.bases[1].success == alone.headline
    assert result.bases[1].positions == tuple((each.value,) for each in alone.columns)


def test_a_new_label_or_order_repeats_no_work(done, tmp_path, no_model):
    head, first, second = ABLATION.replace("Qwen 3.0", "Q").strip().rsplit("\n", 2)
    config = write(tmp_path, "\n".join([head, second, first]))
    result = skillrise.compare(config, out := shutil.copytree(done[1], tmp_path / "out"), SMALL)
    assert result.standing("Q, =short | *start*").by_seed == done[2].standings[1].by_seed
    assert "<td>Q, =short | *start*</td>" in skillrise.report(out).read_text()


def test_a_changed_test_is_played_again_without_training(done, tmp_path):
    config, out = write(tmp_path, ABLATION), shutil.copytree(done[1], tmp_path / "out")
    flags = SMALL | {"compare.seeds": [0], "compare.grid.model.name": ["tiny:llama"]}
    trained = {file: file.stat().st_mtime for file in out.glob("*/*/trials/*")}
    result = skillrise.compare(config, out, flags | {"env.first_turns": 2})
    # Five turns always find the place, and two do not.
    assert done[2].standings[0].positions[0][0] == 1 > result.standings[0].positions[0][0]
    assert done[2].bases[0].positions[0][0] == 1 > result.bases[0].positions[0][0]
    assert trained == {file: file.stat().st_mtime for file in out.glob("*/*/trials/*")}


def test_a_base_model_that_fails_does_not_cost_the_table(done, tmp_path, monkeypatch):
    def fail(*args):
        raise skillrise.SkillriseError("out of memory")

    monkeypatch.setattr("skillrise.models.loading.load_policy", fail)
    out = shutil.copytree(
        done[1], tmp_path / "out", ignore=shutil.ignore_patterns("base-*", "*.tex")
    )
    with pytest.raises(skillrise.SkillriseError, match=r"out of memory.*base_model = false"):
        skillrise.compare(done[0], out, SMALL)
    assert "Qwen 3.0 & 2 &" in (out / "paper.tex").read_text()
    assert skillrise.compare(done[0], out, SMALL | {"compare.base_model": False}).bases == ()


def test_a_stored_comparison_gets_its_positions_and_controls_from_its_trials(tmp_path, no_model):
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    move(tmp_path, FOLDER, bytes(tmp_path))
    result = skillrise.compare(tmp_path / "compare.toml", tmp_path / "compared", STORED)
    (file,) = tmp_path.glob("compared/grpo/*/evaluations/*/result.json")
    own, *controls = json.loads(file.read_text())["rows"]
    grpo = result.standing("grpo")
    assert grpo.positions == tuple((each["value"],) for each in own["columns"])
    assert grpo.controls == {row["name"]: (row["headline"]["value"],) for row in controls}
    assert len(controls) == 2
