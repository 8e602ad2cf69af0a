"""A result in Python prints what its command prints, and gives its figures for a DataFrame."""

import csv
import json
import tarfile
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import ROOT, SMOKE
from mock_server import MockServer
from store_formats import FOLDER, SMALL, echo, move

import skillrise
from skillrise.commands.main import main
from skillrise.evaluation.results import Evaluation, reliability_of, summarise
from skillrise.models.neuron_file import Neurons
from skillrise.types import Ending, Episode, Task, Trial

UNSAFE, SAFE = "a\x1b[2J\u202e\ud800", r"a\x1b[2J\u202e\ud800"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Finished work, so that nothing has to be trained."""
    with tarfile.open(ROOT / "tests" / "stored" / "format-1.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("stored"), filter="data")
    move(folder, FOLDER, bytes(folder))
    return folder


@pytest.fixture
def printed(capsys):
    def run(*argv):
        capsys.readouterr()
        assert main(list(map(str, argv))) == 0
        return capsys.readouterr().out

    return run


def records_of(result):
    """Also checks what every result promises."""
    shown = []
    vars(type(result))["_repr_pretty_"](result, SimpleNamespace(text=shown.append), False)
    assert shown == [str(result)]
    records = result.records()
    assert len({tuple(each) for each in records}) == 1
    columns = ", ".join(f"`{name}`" for name in records[0])
    assert f"| {columns} |" in (ROOT / "docs/reference/commands.md").read_text()
    kinds = {type(value) for each in records for value in each.values()}
    assert kinds <= {str, int, float, bool, type(None)}
    return records


def one(records, **wanted):
    (found,) = [each for each in records if each.items() >= wanted.items()]
    return found


@pytest.mark.slow
def test_an_evaluation(stored, printed):
    result = skillrise.evaluate(run := stored / "runs" / "lora", baselines=False)
    assert printed("eval", run, "--no-baselines") == f"{result}\n"
    records = records_of(result)
    for row in json.loads(printed("eval", run, "--no-baselines", "--json"))["rows"]:
        found = one(records, row=row["name"], measure="success", k=2)
        assert [found[key] for key in ("value", "low", "high", "n")] == [
            *row["columns"][1].values()
        ]
    assert SAFE in str(replace(result, document=UNSAFE))


def test_an_evaluations_records_worked_by_hand():
    def trial(*wins):
        endings = (Ending.WON if won else Ending.LOST for won in wins)
        return Trial(tuple(Episode(Task("t"), "", "", "", (), each, kind="k") for each in endings))

    own, control = [trial(0, 1, 1), trial(0, 1, 0)], [trial(0, 0, 1), trial(0, 0, 0)]
    rows = tuple(summarise(n, t, own, "cross", 3) for n, t in (("own", own), ("control", control)))
    twice = reliability_of(list(zip(own, control, strict=True)), "cross", 3)
    result = Evaluation("r", 1, "cross", "test", 3, 2, rows, None, None, "", twice)
    records = records_of(replace(result, families=("a", "b")))
    values = {
        tuple(r[key] for key in ("row", "measure", "k", "part", "family")): r["value"]
        for r in records
    }
    assert len(values) == len(records)
    assert [values["own", "success", k, None, None] for k in (1, 2, 3)] == [0, 1, 0.5]
    assert (
        values["own", "headline", None, None, None]
        == values["own", "part", None, "k", None]
        == 0.75
    )
    assert values["control", "lead", None, None, None] == 0.5
    assert [values["own", "family", None, None, name] for name in "ab"] == [1, 0.5]
    assert [values["own", name, 2, None, None] for name in ("pass@k", "pass^k")] == [0.75, 0.25]


def test_a_comparison(stored, printed, no_model):
    config, out = stored / "compare.toml", stored / "compared"
    before = list(csv.DictReader((out / "comparison.csv").read_text().splitlines()))
    result = skillrise.compare(config, out, SMALL)
    flags = [f"--{key}={value}" for key, value in SMALL.items()]
    assert printed("compare", config, "--out", out, *flags) == f"{result}\n"
    estimates = [each for each in records_of(result) if each["measure"] in ("success", "lead")]
    for record, row in zip(estimates, before, strict=True):
        assert (record["method"], record["against"] or "") == (row["method"], row["against"])
        assert record["value"] == pytest.approx(float(row["value"]), abs=1e-6)
    assert one(result.records(), measure="lead")["conclusion"] == "too few seeds"
    assert SAFE in str(replace(result, unfinished=(UNSAFE,)))


def test_a_verdict(stored, printed):
    config, out = stored / "learn.toml", stored / "learned"
    with MockServer(echo) as server:
        verdict = skillrise.learn(config, out, {"server.url": server.url}, resume=True)
        text = printed("learn", config, "--out", out, "--resume", "--server.url", server.url)
    assert text == f"{verdict}\n"
    record = one(records_of(verdict), against="no skill", conclusion="helps")
    assert (
        f"{record['score']:.1%} on {record['n']} test tasks, a gain of {100 * record['gain']:+.1f}"
        in text
    )
    (skill,) = verdict.skills
    revised = replace(skill, over_original=skill.over_no_skill)
    untested = replace(skill, name=UNSAFE, over_no_skill=None, conclusion="unverified")
    both = replace(verdict, skills=(revised, untested))
    assert [(each["against"], each["gain"]) for each in records_of(both)] == [
        ("no skill", record["gain"]),
        ("original", record["gain"]),
        ("no skill", None),
    ]
    assert SAFE in str(both)


@pytest.mark.slow
def test_neurons(tmp_path, printed):
    found = skillrise.find_neurons(SMOKE, file := tmp_path / "neurons.json", top=0.1)
    assert printed("neurons", SMOKE, "--out", file, "--top", 0.1) == f"{found}\nWrote {file}.\n"
    records, written = records_of(found), json.loads(file.read_text())
    assert one(records, neurons="none")["perplexity"] == written["intact"]
    for each in written["ablations"]:
        own = [record["perplexity"] for record in records if record["silenced"] == each["count"]]
        assert own == [each["strongest"], *each["random"]]
    assert SAFE in str(Neurons("written by hand", (("layer", 0),), families=(UNSAFE,)))
