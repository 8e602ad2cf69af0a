"""`load_trials`, `load_metrics` and `show`, on a step worked by hand and on real runs."""

import gzip
import json
import re
import subprocess
import sys
import tarfile

import pytest
from helpers import ROOT, metrics
from rich.text import Text
from tokenizers import Tokenizer, decoders, models
from worked_run import FILTERS, worked_run

import skillrise
from skillrise import InputError, Sample, SkillriseError
from skillrise.commands.main import main
from skillrise.common.storage.folder import State
from skillrise.common.storage.records import TrialRecord, credited_records, write_trials
from skillrise.common.storage.writer import RunWriter
from skillrise.models.learner.samples import usable_samples
from skillrise.types import Call, Curation, Ending, Episode, Task, Trial, Turn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(smoke_run, tmp_path_factory):
    return worked_run(smoke_run, tmp_path_factory.mktemp("worked") / "run").path


@pytest.fixture(scope="module")
def result(run):
    return skillrise.evaluate(run, {"eval.sequences": 3}, checkpoint="last", baselines=False)


@pytest.fixture
def copy(smoke_run, tmp_path):
    return worked_run(smoke_run, tmp_path / "run")


def columns(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def test_episodes_have_the_returns_and_advantages_of_the_papers_rule(run):
    records = skillrise.load_trials(run, family="cups").records()
    names = ("trial", "position", "return", "advantage", "rewrite_return", "rewrite_advantage")
    assert columns(records, *names) == [
        (0, 1, 0, -5, pytest.approx(9.6), pytest.approx(4.8)),
        (0, 2, 10, 5, 6, 3),
        (0, 3, 10, 5, None, None),
        (1, 1, 10, 5, 0, pytest.approx(-4.8)),
        (1, 2, 0, -5, 0, -3),
        (1, 3, 0, -5, None, None),
    ]


def test_calls_and_tokens_keep_their_own_credit(run):
    trials = skillrise.load_trials(run, step=4, outcome="malformed")
    assert columns(trials.records("call"), "role", "position", "return", "advantage") == [
        ("planner", 1, 1.5, 0.25),
        ("solve", 1, 4, 0.5),  # the means leave out the token that had no alternative
        ("solve", 1, None, None),
        ("judge", None, 2.5, -0.75),
    ]
    tokens = [each for each in trials.records("token") if each["call"] == 1]
    assert columns(tokens, "text", "logprob", "advantage") == [
        ("g", -0.1, 2),
        ("o", None, None),
        (" ", -3, -1),
        ("n", -1, 0.5),
    ]
    for per in ("episode", "call", "token"):
        assert len({tuple(record) for record in trials.records(per)}) == 1


def test_dropping_what_is_shared_leaves_each_rewrite_of_a_branch_once(copy):
    def episode():
        return Episode(Task("t"), "", "", "", (Turn(Call("solve", "", ""), "", ""),), Ending.WON)

    attempt, rewrites = episode(), [Curation(Call("curate", "", text), text) for text in "ab"]
    paths = [Trial((attempt, episode()), (each,)) for each in rewrites for _solver in range(2)]
    write_trials(copy.trials_file(4), credited_records(0, [Trial((attempt,)), *paths], []))
    trials = skillrise.load_trials(copy.path, step=4)
    calls = [each["response"] for each in trials.records("call") if not each["shared"]]
    assert sorted(calls) == [*[""] * 5, "a", "b"]
    assert [r["rewrite"] for r in trials.records() if r["rewrite_shared"] is False] == ["a", "b"]


@pytest.mark.parametrize(("wanted", "places"), FILTERS)
def test_filters(run, wanted, places):
    found = [each.place for each in skillrise.load_trials(run, step=4, **wanted)]
    assert columns(found, "group", "trial") == places


def test_held_out_trials_give_the_figures_that_were_reported(run, result):
    assert len(result.rows) == 3
    for row in result.rows:
        records = skillrise.load_trials(run, row=row.name).records()
        wins = [each["won"] for each in records if each["position"] > 1]
        assert wins == [won for sequence in row.by_sequence for won in sequence]
    for logged in metrics(run, "validation"):
        records = skillrise.load_trials(run, split="validation", step=logged["step"]).records()
        assert len(records) == logged["episodes"]
        assert sum(each["turns"] for each in records) / len(records) == logged["turns"]
    steps = [each.place["step"] for each in skillrise.load_trials(run, split="validation")]
    assert steps == [2] * 4 + [4] * 4


def test_metrics_are_flat(run):
    records, logged = skillrise.load_metrics(run), metrics(run)
    assert [each["loss"] for each in records if each["kind"] == "warm start"] == logged[0]["losses"]
    second = [each["success_by_position/2"] for each in skillrise.load_metrics(run, "train")]
    assert second == [row["success_by_position"][1] for row in metrics(run, "train")]
    assert not any(isinstance(value, list | dict) for each in records for value in each.values())


def test_reading_loads_no_torch(run, result):
    code = (
        "import skillrise, sys\n"
        "run = sys.argv[1]\n"
        "print(skillrise.load_trials(run, split='test').records('token')[0]['text'])\n"
        "skillrise.load_metrics(run), skillrise.show(run, tokens='logprob')\n"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True)
    assert done.stdout == "o\nset()\n", done.stderr  # every action of the house is "open ..."


def test_a_token_keeps_its_space_and_a_character_may_span_tokens(copy):
    pieces = ["a", "▁tea", "▁caf", "<0xC3>", "<0xA9>", "<0xFF>"]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, []))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])  # as Llama 2's
    copy.tokenizer_file.write_bytes(gzip.compress(tokenizer.to_str().encode()))
    call = Call("solve", "", "", ids=(1, 2, 3, 4, 5, 1), logprobs=(0,) * 6, allowed=(None,) * 6)
    episode = Episode(Task("t"), "", "", "", (Turn(call, "", ""),), Ending.WON)
    write_trials(copy.trials_file(4), [TrialRecord(0, 0, Trial((episode,)))])
    texts = [each["text"] for each in skillrise.load_trials(copy.path, step=4).records("token")]
    assert texts == [" tea", " caf", "", "é", "\ufffd", " tea"]
    copy.tokenizer_file.write_bytes(gzip.compress(b"{"))
    with pytest.raises(InputError, match=r"tokenizer.json.gz is damaged"):
        skillrise.show(copy.path, tokens="logprob")


def test_a_resume_forgets_the_validations_after_its_checkpoint(copy):
    RunWriter(copy, 2, 0).rewind(State(step=3))
    assert copy.validation_steps() == [2]


def test_a_return_must_be_a_number():
    sample = Sample.uniform(Call("solve", "", "", ids=(1,)), 1.0, return_=[1.0])
    with pytest.raises(SkillriseError, match=r"the return \[1.0\], which is not a number"):
        usable_samples([[sample]], "mine")


def test_show_prints_returns_roles_and_prompts(run):
    shown = skillrise.show(run)
    assert "Rewrite   [advantage +4.80, return 9.60]\n+ note 1 of a" in shown
    assert "Rules" not in shown and "Document:" not in shown
    shown = skillrise.show(run, family="keys", prompts=True)
    assert shown.startswith("Step 4, group 1, trial 0\nFamily: keys")
    assert (
        "    Prompt (planner):\n    : Rules for planner.\n"
        "  Aside (planner): Left first.   [advantage +0.25, return 1.50]\n"
    ) in shown
    assert "[advantage -0.75, return 2.50]\n    | judge: Fine." in shown


def test_show_puts_a_number_under_each_token_and_colours_it(run):
    assert "    g     o ·     n\n    +2.00 - -1.00 +0.50\n" in skillrise.show(
        run, group=1, tokens="advantage"
    )
    plain = skillrise.show(run, group=1, tokens="logprob", prompts=True)
    assert "    g     o ·     n\n    -0.10 - -3.00 -1.00\n" in plain and "\x1b" not in plain

    def backgrounds(measure):
        coloured = skillrise.show(run, group=1, tokens=measure, prompts=True, colour=True)
        assert "\x1b" not in re.sub(r"\x1b\[[\d;]*m", "", coloured)
        (line,) = (t for t in Text.from_ansi(coloured).split() if t.plain == "    g     o ·     n")
        return {line.plain[s.start : s.end]: s.style.bgcolor.get_truecolor() for s in line.spans}

    by_chance, by_credit = backgrounds("logprob"), backgrounds("advantage")
    assert sorted(by_chance, key=lambda token: sum(by_chance[token])) == ["·", "n", "g"]
    greens = {token: colour.green > colour.red for token, colour in by_credit.items()}
    assert greens == {"g": True, "·": False, "n": True}


@pytest.mark.parametrize(("width", "bands"), [(100, 3), (40, 6)])
def test_show_sets_a_group_side_by_side(run, monkeypatch, width, bands):
    monkeypatch.setenv("COLUMNS", str(width))
    shown = skillrise.show(run, side_by_side=True)
    assert re.search(r"Task 1 +lost +won\n  return +0.00 +10.00\n  advantage +-5.00 +\+5.00", shown)
    assert re.search(r"rewrite's return +9.60 +0.00", shown)
    assert len(re.findall("^== Trial", shown, re.MULTILINE)) == bands
    assert bool(re.search(r"\+ note 1 of a +\| \+ note 1 of b", shown)) == (bands == 3)
    assert max(map(len, shown.splitlines())) <= width


def test_the_command_opens_every_row_and_lists_what_matches(run, result, capsys, monkeypatch):
    def printed(*flags):
        assert main(["show", str(run), *flags]) == 0
        return capsys.readouterr().out

    monkeypatch.setenv("COLUMNS", "200")
    assert 'row "after RL", group 0' in printed("--split", "test")
    withheld = printed("--row", "document-withheld", "--group", "2", "--evaluation", "cross")
    assert 'row "document withheld", group 2' in withheld and "Rewrite" not in withheld
    assert "Held-out trials are not trained on" in withheld
    names = r"== after RL == +\| == document withheld == +\| == document swapped =="
    assert re.search(names, printed("--split", "test", "--side-by-side"))
    assert printed("--split", "validation").startswith("Validation at step 4, group 0\n")
    listed = printed("--list", "--outcome", "crashed")
    assert re.search(r"1 trial\n\nstep.*\n4 +1 +1 +keys +crashed\n", listed)
    assert '"after RL", "document withheld"' in listed
    # Only the trained steps before the last have the house's tasks.
    assert printed("--text", "Empty.").startswith("Step 3, ")


def test_show_prints_a_document_that_the_trial_did_not_write(copy):
    held = [Episode(Task("t"), text, "", "", (), Ending.WON) for text in ("", "lent", "lent", "")]
    write_trials(copy.trials_file(4), [TrialRecord(0, 0, Trial(tuple(held)))])
    assert re.findall("Document: (.*)", skillrise.show(copy.path)) == ["lent", "(none)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "cusp", "step": 4}, 'Did you mean "cups"'),
        ({"text": "nowhere"}, "no trial matches"),
        ({"outcome": "loss"}, 'Did you mean "lost"'),
        ({"split": "tests"}, 'Did you mean "test"'),
        ({"row": "document witheld"}, 'Did you mean "document withheld"'),
        ({"evaluation": "repeat"}, "step-000004-test-cross"),
        ({"split": "train", "row": "after RL"}, "Remove --split"),
        ({"split": "validation", "step": 3}, "Choose one of: 2, 4"),
        ({"split": "test", "group": 3}, "a group from 0 to 2"),
        ({"tokens": "entropy"}, "Use one of: advantage, logprob"),
        ({"listing": True, "prompts": True}, "--list opens no trial"),
    ],
)
def test_a_wrong_choice_is_named(run, result, options, message):
    with pytest.raises(InputError, match=message):
        skillrise.show(run, **options)


def test_what_is_not_stored_is_explained(copy):
    with pytest.raises(InputError, match=r"no stored test trials.*skillrise eval"):
        skillrise.load_trials(copy.path, split="test")
    lines = gzip.decompress((file := copy.trials_file(4)).read_bytes()).splitlines()
    record = json.loads(lines[0]) | {"returns": [None] * 5}
    file.write_bytes(gzip.compress(json.dumps(record).encode()))
    assert "The method named no returns" in skillrise.show(copy.path)


def test_a_run_of_format_1_opens_and_says_what_it_lacks(tmp_path):
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lora, full = tmp_path / "runs/lora", tmp_path / "runs/full"
    shown = skillrise.show(lora, tokens="advantage", side_by_side=True, prompts=True)
    assert "without returns" in shown and "shown by their ids" in shown and "#" in shown
    assert len({each.place["row"] for each in skillrise.load_trials(lora, split="test")}) == 5
    # A whole model's checkpoint has the tokeniser.
    tokens = skillrise.load_trials(full).records("token")
    assert "".join(each["text"] for each in tokens).startswith("open ")
