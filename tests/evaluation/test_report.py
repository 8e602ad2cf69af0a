"""The report in a real browser, and the trackers with their own readers."""

import base64
import hashlib
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from helpers import MARKUP, SMOKE, command, metrics
from worked_run import FILTERS, worked_run

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import TrialRecord, read_trials, write_trials
from skillrise.evaluation.html import packing
from skillrise.evaluation.html.charts import ticks
from skillrise.evaluation.html.curves import learning_charts
from skillrise.evaluation.html.series import gather
from skillrise.types import Call, Curation, Ending, Episode, Task, Trial, Turn

pytestmark = pytest.mark.slow


@pytest.fixture
def run(smoke_run, tmp_path):
    ignored = shutil.ignore_patterns("evaluations", "export")
    return RunFolder(shutil.copytree(smoke_run, tmp_path / "run", ignore=ignored))


@pytest.fixture(scope="module")
def worked(smoke_run, tmp_path_factory):
    return skillrise.report(worked_run(smoke_run, tmp_path_factory.mktemp("worked") / "run").path)


def actions_of(trial):
    return [turn.action for episode in trial.episodes for turn in episode.turns]


def changed(run, **config):
    manifest = json.loads(run.manifest_file.read_text())
    for section, value in config.items():
        old = manifest["config"][section]
        manifest["config"][section] = old | value if isinstance(value, dict) else value
    run.manifest_file.write_text(json.dumps(manifest))
    return run.path


def test_it_shows_the_stored_trial_that_is_chosen(run, visit):
    skillrise.evaluate(run.path)
    page = visit(skillrise.report(run.path))
    page.select_option("#step", "2")
    record = next(r for r in read_trials(run.trials_file(2)) if (r.group, r.number) == (1, 3))
    page.get_by_title("Step 2, group 1, trial 3").click()
    assert page.locator(".action").all_text_contents() == actions_of(record.trial)
    credits = [float(text.split()[1]) for text in page.locator(".credit").all_text_contents()]
    assert credits == pytest.approx(record.advantages, abs=0.006)
    assert "document withheld" in page.locator("#success-part svg").text_content()
    assert page.locator("#health-part svg").count() == 6

    (folder,) = run.path.glob("evaluations/*")
    page.select_option("#kind", f"Evaluation {folder.name}")
    page.select_option("#row", "document swapped")
    page.get_by_title('row "document swapped", group 5').click()
    swapped = read_trials(folder / "document-swapped.jsonl.gz")[5].trial
    assert page.locator(".action").all_text_contents() == actions_of(swapped)
    assert page.text_content("#count") == "8 of 40 trials match."
    page.check("#whole")
    rows = [row["name"] for row in json.loads((folder / "result.json").read_text())["rows"]]
    assert sorted(page.locator(".columns > h3").all_text_contents()) == sorted(rows)

    page.uncheck("#whole")
    page.select_option("#kind", "Validation")
    page.select_option("#step", "all")
    page.get_by_title("Validation at step 2, group 3").click()
    validated = read_trials(run.validation_file(2))[3].trial
    assert page.locator(".action").all_text_contents() == actions_of(validated)
    assert page.text_content("#count") == "8 of 8 trials match."


def test_the_page_filters_as_python_does(worked, visit):
    page = visit(worked)
    for wanted, places in FILTERS:
        page.select_option("#family", wanted.get("family", "any"))
        page.select_option("#outcome", wanted.get("outcome", "any"))
        page.fill("#search", wanted.get("text", ""))
        titles = page.locator("#groups button").evaluate_all("all => all.map(each => each.title)")
        assert titles == [f"Step 4, group {group}, trial {trial}" for group, trial in places]
        if "text" in wanted:
            marks = {text.lower() for text in page.locator("mark").all_text_contents()}
            assert marks == ({wanted["text"].lower()} if places else set())


def test_a_group_stands_side_by_side_with_its_returns_and_prompts(worked, visit):
    page = visit(worked)
    assert not page.get_by_text("Rules for curate.").first.is_visible()
    page.check("#prompts")
    page.check("#whole")
    assert page.locator(".prompt .text").first.inner_text() == "Rules for solve.\nFind cup 1."
    assert [row.split() for row in page.locator(".summary tr").all_inner_texts()[1:6]] == [
        ["Task", "1", "lost", "won"],
        ["return", "0.00", "10.00"],
        ["advantage", "-5.00", "+5.00"],
        ["rewrite's", "return", "9.60", "0.00"],
        ["rewrite's", "advantage", "+4.80", "-4.80"],
    ]
    left, right = (page.locator(".rewrite").nth(n) for n in (0, 1))
    assert [each.locator(".return").inner_text() for each in (left, right)] == [
        "return 9.60",
        "return 0.00",
    ]
    a, b = left.bounding_box(), right.bounding_box()
    assert a["y"] == b["y"] and a["x"] + a["width"] <= b["x"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def luminance(colour):
    """As WCAG 2 defines it, from a computed rgb() or color(srgb) value."""
    parts = [float(n) / (255 if "rgb(" in colour else 1) for n in re.findall(r"[\d.]+", colour)]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_tokens_have_a_colour_and_a_legible_number(worked, visit, scheme):
    page = visit(worked)
    page.emulate_media(color_scheme=scheme)
    page.get_by_title("group 1, trial 0").click()
    paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (paper > 0.5) == (scheme == "light")

    def painted(measure):
        page.select_option("#measure", measure)
        tokens = page.locator(".turn", has_text="A wall.").locator(".token")
        assert tokens.all_text_contents() == ["g", "o", " ", "n"]
        read = """all => all.filter(t => t.title).map(t => [getComputedStyle(t, '::after').content,
            getComputedStyle(t).backgroundColor, getComputedStyle(t).color])"""
        numbers, beds, inks = zip(*tokens.evaluate_all(read), strict=True)
        for pair in zip(map(luminance, beds), map(luminance, inks), strict=True):
            assert max(pair) / min(pair) >= 4.5
        return [json.loads(number) for number in numbers], beds

    numbers, beds = painted("logprob")
    likely, rare, middling = (abs(luminance(bed) - paper) for bed in beds)
    assert numbers == ["-0.10", "-3.00", "-1.00"] and likely < middling < rare
    numbers, beds = painted("advantage")
    reds, greens = zip(*(map(float, re.findall(r"[\d.]+", bed)[:2]) for bed in beds), strict=True)
    assert numbers == ["+2.00", "-1.00", "+0.50"]
    assert [g > r for r, g in zip(reds, greens, strict=True)] == [True, False, True]
    assert abs(luminance(beds[0]) - paper) > abs(luminance(beds[2]) - paper)

    roles = page.locator(".role .row").all_inner_texts()
    assert [" ".join(each.split()) for each in roles] == [
        "Call of the role planner return 1.50 advantage +0.25",
        "Call of the role judge return 2.50 advantage -0.75",
    ]
    assert page.locator("img, b").count() == 0
    assert MARKUP in page.locator(".prompt", has_text="bold").text_content()


def test_a_methods_own_metrics_are_plotted_even_below_zero(run, visit):
    values = {("train", 1): -2.0, ("train", 2): None, ("train", 3): 4.0, ("validation", 2): 1.0}
    rows = [r | {"method": {MARKUP: values.get((r["kind"], r["step"]))}} for r in run.metrics()]
    run.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    charts = visit(skillrise.report(run.path)).locator("#method-part svg")
    labels = [each.get_attribute("aria-label") for each in charts.all()]
    assert labels == [f"Training: {MARKUP}", f"Validation: {MARKUP}"]
    dots = [each.bounding_box()["y"] for each in charts.first.locator("circle").all()]
    ticks = [charts.first.get_by_text(n, exact=True).first.bounding_box()["y"] for n in ("-2", "4")]
    assert dots == pytest.approx(ticks, abs=8)


def test_turns_are_coloured_by_their_credit(run, visit):
    turns = (Turn(Call("solve", "", "go"), "go", "gone"),) * 4
    trial = Trial((Episode(Task("t"), "", "A goal", "", turns, Ending.WON, privileged=MARKUP),))
    write_trials(run.trials_file(4), [TrialRecord(0, 0, trial, (1.0, 1.1, 0.9, -1.0))])
    page = visit(skillrise.report(run.path))
    painted = "turns => turns.map(turn => getComputedStyle(turn).backgroundColor)"
    colours = page.locator(".turn").evaluate_all(painted)
    red, green, _, depth = zip(
        *(map(float, re.findall(r"[\d.]+", c + " 1")[:4]) for c in colours), strict=True
    )
    assert depth[2] < depth[0] < depth[1]
    assert [g > r for r, g in zip(red, green, strict=True)] == [True, True, True, False]
    assert MARKUP in page.locator("details").text_content()


def test_markup_stays_text_and_a_rewrite_is_a_diff(run, visit):
    call = Call("solve", "", f"{MARKUP} said", reasoning=MARKUP)
    turns = (Turn(call, MARKUP, MARKUP), Turn(call, None, MARKUP))
    episode = Episode(Task("t"), "look in the box", MARKUP, MARKUP, turns, Ending.LOST, 0, MARKUP)
    rewrites = (Curation(call, f"look in the jar {MARKUP}"), Curation(call, "", MARKUP))
    write_trials(run.trials_file(4), [TrialRecord(0, 0, Trial((episode,) * 3, rewrites))])
    page = visit(
        skillrise.report(
            changed(run, method={"name": MARKUP.replace("/", "")}, env={"name": MARKUP})
        )
    )
    assert page.locator("img, b").count() == 0
    assert page.locator(".action").first.text_content() == MARKUP
    assert MARKUP in page.locator("#runs-part").text_content()
    assert page.locator(".diff del").all_text_contents() == ["box"]
    assert page.locator(".diff ins").all_text_contents() == [f"jar {MARKUP}"]


class Parsed(HTMLParser):
    """A page's elements and texts. It fails on an element that is closed out of turn."""

    def __init__(self, file):
        super().__init__()
        self.elements, self.texts, self.open = [], [], []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.open += [tag] * (tag not in ("meta", "input"))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, text):
        self.texts.append((self.open[-1] if self.open else "", text))


def test_the_page_is_well_formed_and_markup_stays_text_without_a_browser(run, tmp_path):
    skillrise.evaluate(run.path, baselines=False, controls=False)
    name, figure = MARKUP.replace("/", "") + " {{ 7 * 7 }}", tmp_path / "curves.svg"
    path = changed(run, method={"name": name}, env={"name": MARKUP})
    page = Parsed(skillrise.report(path, figure=figure))
    assert page.open == [] and not {"img", "b"} & {tag for tag, _ in page.elements}
    assert not any("onerror" in attributes for _, attributes in page.elements)
    assert {tag for tag, text in page.texts if name in text} == {
        "title",
        "td",
        "h3",
        "text",
        "option",
    }
    assert ("td", MARKUP) in page.texts
    assert name in [each.text for each in ElementTree.parse(figure).findall(".//{*}text")]
    links = [attributes["href"] for tag, attributes in page.elements if tag == "a"]
    sections = [f"#{attributes['id']}" for tag, attributes in page.elements if tag == "section"]
    assert links == sections and len(links) == 7
    # A browser runs the script only if the policy holds its digest.
    *_, script = (text for tag, text in page.texts if tag == "script")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    (policy,) = [each["content"] for _, each in page.elements if "http-equiv" in each]
    assert f"script-src 'sha256-{digest}'" in policy and "default-src 'none'" in policy


def test_other_tasks_and_a_repeated_seed_get_lines_of_their_own(run, tmp_path):
    again, other = (RunFolder(shutil.copytree(run.path, tmp_path / name)) for name in "ab")
    manifest = json.loads(other.manifest_file.read_text()) | {"tasks_digest": "other"}
    other.manifest_file.write_text(json.dumps(manifest))
    series, _ = gather([run.path, again.path, changed(other, seed=1)])
    assert [each.name.rpartition("/")[2] for each in series] == ["run", "a", "b"]


def test_a_seed_that_has_not_begun_does_not_lower_the_cost(run, tmp_path):
    (waiting := RunFolder(shutil.copytree(run.path, tmp_path / "a"))).metrics_file.write_text("")
    alone, both = (gather(paths)[0] for paths in ([run.path], [run.path, changed(waiting, seed=1)]))
    assert learning_charts(both)[2].points == learning_charts(alone)[2].points


def test_seeds_share_a_line_and_other_settings_get_their_own(run, tmp_path):
    other, third = (RunFolder(shutil.copytree(run.path, tmp_path / name)) for name in "ab")
    rows = [row | {"later_success": 1.0} for row in run.metrics()]
    other.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    paths = [run.path, changed(other, seed=1), changed(third, method={"gamma": 0.9}), run.path]
    series, _ = gather(paths)
    assert {each.name: len(each.runs) for each in series} == {
        "skillrise, method.gamma 0.6": 2,
        "skillrise, method.gamma 0.9": 1,
    }
    own = metrics(run.path, "train")[0]["later_success"]
    both, single = (line.points[0] for line in learning_charts(series)[0].lines)
    assert (both.low, both.y, both.high) == (own, (own + 1) / 2, 1)
    assert single.low <= single.y == own < single.high


def test_a_live_run_and_one_that_has_just_begun(run, tmp_path):
    with run.metrics_file.open("a") as file:
        file.write('{"kind": "train", "st')
    (run.path / "trials" / ".step-000005.jsonl.gz.1.partial").write_bytes(b"\x1f")
    done = command("report", run.path, "--figure", figure := tmp_path / "curves.svg")
    assert done.stdout.strip() == str(run.path / "report.html")
    assert "No run has been evaluated" in (run.path / "report.html").read_text()
    assert "Validation, by cost" in ElementTree.parse(figure).getroot().itertext()
    run.metrics_file.unlink()
    shutil.rmtree(run.path / "trials")
    shutil.rmtree(run.path / "validation")
    assert "No step has finished" in skillrise.report(run.path).read_text()


def test_a_huge_run_keeps_steps_from_end_to_end_and_says_what_is_left_out(run, monkeypatch):
    def blocks():
        page = skillrise.report(run.path).read_text()
        return page, dict(re.findall(r'data-step="(\d+)">([^<]*)', page))

    shutil.rmtree(run.path / "validation")
    for step in range(5, 10):
        shutil.copy(run.trials_file(4), run.trials_file(step))
    page, every = blocks()
    assert len(every) == 9 and "To stay small" not in page
    monkeypatch.setattr(packing, "MOST_BYTES", sum(len(every[step]) for step in "159"))
    page, kept = blocks()
    assert sorted(kept) == ["1", "5", "9"] and "holds 3 of 9" in page


def test_it_replaces_nothing_but_a_page(run):
    with pytest.raises(skillrise.InputError, match=r"ends in \.html"):
        skillrise.report(run.path, run.manifest_file)
    with pytest.raises(skillrise.InputError, match="is not a run"):
        skillrise.report(run.path / "nothing")


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 1), (1, 1), (1, 150), (0, 3e-7), (7e5, 9e6)])
def test_ticks_span_their_range(low, high):
    found = ticks(low, high)
    assert found[0] <= low <= high <= found[-1]
    assert 2 <= len(found) <= 7


def test_tensorboard_shows_each_step_once_after_a_resume(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    settings = {"train.trackers": "tensorboard", "warm_start.steps": 0, "train.steps": 2}
    run = RunFolder(skillrise.train(SMOKE, tmp_path, settings))
    shutil.rmtree(run.checkpoint(2))
    skillrise.train(SMOKE, tmp_path, settings | {"train.steps": 3}, resume=True)
    read = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    tag = "train/success_by_position/2"
    assert read.SummaryMetadata(tag).plugin_data.plugin_name == "scalars"
    found = [(each.step, *each.tensor_proto.float_val) for each in read.Tensors(tag)]
    rows = metrics(tmp_path, "train")
    assert found == [(row["step"], pytest.approx(row["success_by_position"][1])) for row in rows]


def test_wandb_gets_the_metrics(tmp_path, monkeypatch):
    pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    flags = ["--train.trackers=wandb", "--train.steps=1", "--warm_start.steps=0"]
    done = command("train", SMOKE, "--out", run := tmp_path / "run", *flags)
    assert done.returncode == 0, done.stderr
    (log,) = run.glob("wandb/offline-*/*.wandb")
    (row,) = metrics(run, "train")
    assert b"train/tokens_in_calls" in log.read_bytes()
    assert str(row["tokens_in_calls"]).encode() in log.read_bytes()


def test_an_unknown_tracker_is_refused(tmp_path, no_model):
    with pytest.raises(skillrise.InputError, match='Did you mean "wandb"'):
        skillrise.train(SMOKE, tmp_path, {"train.trackers": ["wanb"]})
