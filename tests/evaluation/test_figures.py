"""`report --figure`: what is drawn, and the files as other programs read them."""

import importlib.util
import json
import shutil
import tarfile
from dataclasses import asdict, replace
from xml.etree import ElementTree

import matplotlib
import pytest
from helpers import ROOT, Notes, metrics
from matplotlib.image import imread
from test_paper import worked

import skillrise
from skillrise.evaluation.figures.drawing import draw
from skillrise.evaluation.figures.panels import figure_panels
from skillrise.evaluation.html.series import gather

LABEL = r"_$\frac{1$ <b> & γ"


@pytest.fixture
def comparison(smoke_run, tmp_path):
    """The worked comparison, with the smoke run's curves for its first row."""
    out, result = tmp_path / "out", worked()
    (out / "a/seed-0").mkdir(parents=True)
    for name in ("run.json", "metrics.jsonl"):
        shutil.copy(smoke_run / name, out / "a/seed-0")
    rows = (replace(result.standings[0], label=LABEL), replace(result.standings[1], label="中"))
    (out / "comparison.json").write_text(json.dumps(asdict(replace(result, standings=rows))))
    listing = {"methods": ["a", "b"], "labels": {"a": LABEL}, "format": 1}
    (out / "compare.json").write_text(json.dumps(listing))
    return out


def test_the_positions_come_first_with_the_tables_means_and_deviations(comparison, smoke_run):
    figure = draw(figure_panels(*gather([comparison]), None))
    positions, validation, _ = figure.axes
    ours, _, base = positions.lines
    assert ours.get_ydata() == pytest.approx([83.3, 66.7, 66.7], abs=0.05)
    assert list(base.get_ydata()) == [0, 0, 100]
    bars = [(high - low) / 2 for (_, low), (_, high) in positions.collections[0].get_segments()]
    assert bars == pytest.approx([28.9, 57.7, 28.9], abs=0.05)
    (curve,) = validation.lines
    logged = [[row["step"], 100 * row["later_success"]] for row in metrics(smoke_run, "validation")]
    assert curve.get_xydata().tolist() == logged
    assert curve.get_color() == ours.get_color()
    assert [text.get_text() for text in figure.legends[0].texts] == [LABEL, "中", "Base model"]


def test_one_run_is_drawn_with_its_baselines_and_controls(smoke_run, tmp_path):
    run = shutil.copytree(smoke_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    result = skillrise.evaluate(run, {"eval.sequences": 3}, baselines=False)
    (panel,) = figure_panels(*gather([run]), "positions")
    assert {c.label: [p.y for p in c.points] for c in panel.curves} == {
        "skillrise" if row.evaluated else row.name: [each.value for each in row.columns]
        for row in result.rows
    }


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def test_a_comparison_of_an_earlier_release_has_the_positions_of_its_evaluations(stored):
    (panel,) = figure_panels(*gather([stored / "compared"]), "positions")
    assert sorted(curve.label for curve in panel.curves) == ["grpo", "skillrise"]


def test_curves_of_the_same_name_are_told_apart_by_their_folders(comparison, stored):
    (panel,) = figure_panels(*gather([stored / "compared", stored / "runs/lora"]), "positions")
    labels = sorted(curve.label for curve in panel.curves)
    assert labels == ["grpo", "skillrise", "skillrise, runs/lora"]
    other = shutil.copytree(comparison, stored / "other")
    legend = draw(figure_panels(*gather([comparison, other]), None)).legends[0]
    labels = [text.get_text() for text in legend.texts]
    assert len(labels) == 6 and {f"{LABEL}, old/other", "Base model, old/other"} <= set(labels)


def test_each_kind_of_file_is_written_and_a_label_stays_text(comparison, tmp_path, monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)
    notes = Notes()
    for name in ("f.pdf", "f.PNG", "f.svg"):
        skillrise.report(comparison, figure=tmp_path / name, panels=["positions"], progress=notes)
    pdf = (tmp_path / "f.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert imread(tmp_path / "f.PNG").shape[1] > 800
    texts = [each.text for each in ElementTree.parse(tmp_path / "f.svg").findall(".//{*}text")]
    assert LABEL in texts and "Validation" not in texts
    assert sum("lacks some characters" in line for line in notes.lines) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"figure": "f.jpg"}, r"ends in \.pdf or \.png or \.svg"),
        ({"figure": "f.pdf", "panels": "position"}, 'Did you mean "positions"'),
        ({"figure": "f.pdf", "panels": "cost,positions"}, "no run has been evaluated"),
        ({"panels": "cost"}, "Add --figure"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(comparison, monkeypatch, options, message):
    monkeypatch.chdir(comparison)
    with pytest.raises(skillrise.InputError, match=message):
        skillrise.report("a/seed-0", **options)


def test_without_matplotlib_only_the_figure_is_refused(comparison, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: n != "matplotlib" and find(n))
    assert skillrise.report(comparison).exists()
    with pytest.raises(skillrise.InputError, match=r"matplotlib is not installed.*\[plots\]"):
        skillrise.report(comparison, figure=comparison / "f.pdf")
