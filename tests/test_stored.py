"""What a released version stored still opens. tests/store_formats.py wrote the archives."""

import json
import tarfile

import pytest
from helpers import ROOT, metrics
from mock_server import MockServer
from store_formats import FOLDER, RULE, SMALL, echo, move

import skillrise

ARCHIVES = sorted((ROOT / "tests" / "stored").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    move(tmp_path, FOLDER, bytes(tmp_path))
    return tmp_path


def files(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lora", "full", "neurons", "library"])
def test_a_run_is_shown_resumed_and_evaluated(stored, name):
    run = stored / "runs" / name
    before = metrics(run)
    assert f"Step {before[-1]['step']}, group 0" in skillrise.show(run)
    skillrise.train(run / "config.toml", run, {"train.steps": 3}, resume=True)
    assert metrics(run)[: len(before)] == before and metrics(run)[-1]["step"] == 3
    assert skillrise.evaluate(run, checkpoint=0, baselines=False, controls=False).sequences == 2


@pytest.mark.slow
def test_a_config_and_its_neurons_start_a_new_run(stored):
    config = stored / "runs" / "neurons" / "config.toml"
    run = skillrise.train(config, stored / "new", {"train.steps": 0})
    old = json.loads((config.parent / "run.json").read_text())["config"]["model"]
    assert json.loads((run / "run.json").read_text())["config"]["model"].items() >= old.items()


def test_an_evaluation_is_reported_and_an_export_is_replaced(stored):
    run = stored / "runs" / "lora"
    assert "document withheld" in skillrise.report(run).read_text()
    exported = files(run / "export" / "skills")
    assert exported and files(skillrise.export(run, weights=False) / "skills") == exported


def test_a_comparison_is_read_and_trains_nothing_again(stored, no_model):
    before = json.loads((stored / "compared" / "comparison.json").read_text())["standings"]
    result = skillrise.compare(stored / "compare.toml", stored / "compared", SMALL)
    found = [(each.name, each.tokens, list(each.by_seed)) for each in result.standings]
    assert found == [(each["name"], each["tokens"], each["by_seed"]) for each in before]


def test_learning_resumes_from_its_journal_alone(stored):
    out = stored / "learned"
    assert "helps" in skillrise.check(out)
    (out / "result.json").unlink()
    with MockServer(echo) as server:
        verdict = skillrise.learn(
            stored / "learn.toml", out, {"server.url": server.url}, resume=True
        )
    assert not server.requests
    assert (verdict.skills[0].conclusion, verdict.skills[0].rounds[0].body) == ("helps", RULE)


def test_a_verdict_is_shown_and_reported(stored):
    out = stored / "learned"
    assert all(RULE in text for text in (skillrise.show(out), skillrise.report(out).read_text()))


def test_a_library_keeps_its_versions_figures_and_files(stored):
    skillrise.export_skills(file := stored / "library.sqlite", stored / "out")
    assert files(stored / "out" / "flaky-tests") == files(stored / "given" / "flaky-tests")
    with skillrise.Library(file) as library:
        (hit,) = library.search("zones")
        assert (hit.entry.name, hit.entry.family, hit.entry.utility) == ("clocks", "time", 0.25)
        assert hit.entry.version.gain.value == 0.75 and library.get("stale").retired
        assert library.roll_back("clocks", 1).body == "Freeze the clock."
