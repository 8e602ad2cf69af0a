"""Each way to learn without training, against a scripted model behind a server."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from mock_server import answer, cut_off, error
from test_learn import RULE, is_curation, learn, model, project, prompt_of, words_in  # noqa: F401

import skillrise
from skillrise.learning.context import AllCrashed, SearchContext
from skillrise.learning.drafts import units
from skillrise.learning.solver import Attempt
from skillrise.learning.strategies import known_strategies
from skillrise.learning.strategies.base import Strategy
from skillrise.learning.strategies.skillgen import net_gain, varied
from skillrise.learning.strategies.skillprox import SkillProx
from skillrise.learning.targets import SkillTarget
from skillrise.skills.folder import Skill, read_skill

pytestmark = pytest.mark.slow

HARMFUL = "Whisper to the a family."
REPLIES = {
    "- Merged.": "Merged twice.",
    "Merge these": "Merged.",
    "Update the record": "Recorded.",
    "This attempt succeeded": "Do it again.",
}


def scripted(*lessons):
    """The nth revision writes the nth lesson, and the last from then on."""
    waiting = list(lessons)

    def script(body):
        prompt = prompt_of(body)
        if is_curation(body):
            return model(body, waiting.pop(0) if waiting[1:] else waiting[0])
        if "<action>" in prompt.rpartition("\n")[2]:
            whispers = HARMFUL in prompt and re.search(r"Echo the word [bc]", prompt)
            return answer("<action>psst</action>") if whispers else model(body)
        return answer(next((REPLIES[cue] for cue in REPLIES if cue in prompt), "Use capitals."))

    return script


@pytest.fixture
def run(project, tmp_path):  # noqa: F811
    def run(name, *lessons, **settings):
        settings = {f"learn.{key}": value for key, value in (settings | {"method": name}).items()}
        verdict, requests = learn(project, scripted(*lessons), tmp_path / "out", settings)
        return verdict.skills[0], [prompt_of(each.body) for each in requests], requests

    return run


def fix_attempts(monkeypatch, goals, wins):
    """In training, a skill wins the first `wins[its text]` of these goals."""

    async def attempts(strategy, tasks, skill):
        return [Attempt("t", goal, won=n < wins[skill.body]) for n, goal in enumerate(goals)]

    monkeypatch.setattr(Strategy, "attempts", attempts)


@pytest.mark.parametrize("name", known_strategies())
def test_each_finds_the_rule_from_training_tasks_alone(name, run):
    skill, prompts, requests = run(name, RULE)
    assert (skill.conclusion, skill.over_no_skill.gain.value) == ("helps", 1)
    read = [r for r, p in zip(requests, prompts, strict=True) if "Result: " in p]
    assert words_in(read) and not words_in(read) & words_in(requests[-96:])
    # A race has no fixed validation tasks. test_race.py checks which ones judge a draft.
    assert name == "race" or not words_in(read) & words_in(requests[:12])


def test_trace2skill_reads_each_attempt_apart_and_merges_five_at_a_time(run):
    skill, prompts, _ = run("trace2skill", "Be nice.")
    assert [p.count("Task: ") for p in prompts if "This attempt failed" in p] == [1] * 18
    merges = [
        p.count("- Use capitals.") + p.count("- Merged.") for p in prompts if "Merge these" in p
    ]
    assert sorted(merges[:4]) == [3, 5, 5, 5] and merges[4:] == [4]
    (patch,) = [p for p in prompts if "You maintain" in p]
    assert "Merged twice." in patch and "Use capitals." not in patch
    assert skill.rounds[0].kept and skill.conclusion == "no evidence"


def test_trace2skill_keeps_the_lessons_of_a_merge_that_is_cut_off(project, tmp_path):  # noqa: F811
    whole = scripted(RULE)

    def script(body):
        return cut_off("Mer") if "Merge these" in prompt_of(body) else whole(body)

    verdict, requests = learn(project, script, tmp_path / "out", {"learn.method": "trace2skill"})
    (patch,) = [prompt_of(each.body) for each in requests if is_curation(each.body)]
    assert patch.count("Use capitals.") == 18 and verdict.skills[0].conclusion == "helps"


def test_trace2skill_learns_from_a_success_too(run, monkeypatch):
    fix_attempts(monkeypatch, ["name a river", "add two sums"], {"": 1})
    _, prompts, _ = run("trace2skill", "Be nice.")
    (success,) = [p for p in prompts if "This attempt succeeded" in p]
    (merge,) = [p for p in prompts if "Merge these" in p]
    assert "name a river" in success and "- Do it again.\n- Use capitals." in merge


def test_skillgen_revises_until_the_net_gain_passes(run):
    before = [Attempt("t", won=n < 60) for n in range(120)]
    after = [Attempt("t", won=2 <= n < 68) for n in range(120)]
    assert net_gain(before, after) == (8 - 2, 6) and net_gain(before[:9], before[:9]) == (0, 3)
    failures = [
        Attempt("t", goal) for goal in ("add two sums", "add two sums again", "name a river")
    ]
    assert varied(failures, 2) == failures[::2]
    skill, _, _ = run("skillgen", "Be nice.", RULE)
    assert [(each.kept, each.note) for each in skill.rounds] == [
        (False, "net gain 0, of 3 needed"),
        (True, "net gain 18, of 3 needed"),
    ]


def test_skillgen_contrasts_with_the_nearest_success_and_refuses_a_small_gain(run, monkeypatch):
    goals = ["name a river", "add two sums", "add ten sums", "name a lake", "name a sea"]
    fix_attempts(monkeypatch, goals, {"": 2, "Repairs two.": 4, "Repairs three.": 5})
    skill, prompts, _ = run("skillgen", "Repairs two.", "Repairs three.")
    assert sorted(re.findall("Task: (.*)", p) for p in prompts if "One attempt failed" in p) == [
        ["add two sums", "add ten sums"],
        ["name a river", "name a lake"],
        ["name a river", "name a sea"],
    ]
    assert [(each.kept, each.note) for each in skill.rounds] == [
        (False, "net gain 2, of 3 needed"),
        (True, "net gain 3, of 3 needed"),
    ]


def test_skillgrad_keeps_patches_untested_and_stops_after_four_perfect_batches(run):
    skill, prompts, _ = run("skillgrad", "Be nice.", RULE, rounds=9, batch=2)
    assert [each.kept for each in skill.rounds] == [True, True, False, False, False]
    records = [p for p in prompts if "Update the record" in p]
    assert "Record:\n(empty)" in records[0] and "Record:\nRecorded." in records[1]
    patches = [p for p in prompts if "You maintain" in p]
    assert ["Recorded." in p and "Use capitals." in p for p in patches] == [True] * 5
    assert any("the second succeeded" in p and "Result: failure" in p for p in prompts)


def test_skillprox_tests_its_patches_and_prunes_what_harms(run, tmp_path):
    body = f"# Case\n{RULE}\n# Tone\n{HARMFUL}\n# Pace\nBe calm."
    assert "".join(units(body)) == body and len(units("a\n\nb\nc")) == 2
    skill, _, _ = run("skillprox", "Be nice.", body, rounds=1, batch=8)
    assert [(each.kept, each.body == body) for each in skill.rounds] == [
        (True, True),
        (True, False),
    ]
    assert read_skill(tmp_path / "out/skills/echo").body == f"# Case\n{RULE}\n# Pace\nBe calm."


@pytest.mark.parametrize(
    ("length", "changed", "left"),
    [
        (40, {}, "AC"),  # B harms most, and its four characters are a tenth
        (41, {}, "C"),
        (41, {"C": (1, 0.9)}, "AC"),  # a win fewer than AC, though no fewer than the whole
        (41, {"C": (2, 0.67)}, "AC"),  # 0.03 under AC
        (41, {"C": (2, 0.69)}, "C"),
        (99, {"AB": (1, 0.55)}, "C"),  # C harms too, but nothing would be left
    ],
)
def test_skillprox_commits_only_safe_removals_until_a_tenth_shorter(length, changed, left):
    measured = {"ABC": (1, 0.5), "AB": (1, 0.5), "BC": (1, 0.6), "AC": (2, 0.7)}  # wins, score
    measured |= {"A": (2, 0.9), "C": (2, 0.9), "": (2, 1)} | changed

    def headings(body):
        return "".join(re.findall("[ABC]", body))

    async def validate(target, skill):
        wins, score = measured[headings(skill.body)]
        return [[Attempt("t", won=n < wins, score=score)] for n in range(2)]

    whole = Skill("s", "", "# A\n# B\n# C\n".ljust(length, "."))
    config = SimpleNamespace(learn=None, seed=0)
    context = SimpleNamespace(config=config, best={"s": whole}, validate=validate)
    pruned = asyncio.run(SkillProx(context, SkillTarget(None, whole))._prune(1))
    assert pruned.kept and headings(pruned.body) == left


def test_skillprox_drops_a_patch_that_loses_on_its_batch(run):
    skill, prompts, _ = run("skillprox", RULE, "Be nice.", rounds=2)
    assert [each.note for each in skill.rounds] == [
        "its batch 0% -> 100%, kept",
        "its batch 100% -> 0%, dropped",
    ]
    assert sum("You maintain" in each for each in prompts) == 1 + 3


@pytest.mark.parametrize("name", ["skillgen", "skillprox"])
def test_a_patch_that_crashes_every_attempt_is_dropped(name, project, tmp_path):  # noqa: F811
    def script(body):
        solving = "Too long." in prompt_of(body) and prompt_of(body).endswith("</action>.")
        return error(400, "maximum context length") if solving else scripted("Too long.")(body)

    verdict, _ = learn(project, script, tmp_path / "out", {"learn.method": name})
    assert not any(each.kept for each in verdict.skills[0].rounds)


def test_a_limit_holds_and_a_resume_pays_for_nothing_twice(project, tmp_path):  # noqa: F811
    settings = {"learn.method": "skillgrad", "learn.rounds": 3}
    whole, requests = learn(project, scripted(RULE), tmp_path / "whole", settings)
    expected = skillrise.forecast(tmp_path / "c.toml", settings)
    assert f"{len(requests)} calls" in expected
    limited = settings | {"learn.max_calls": len(requests) - 20}
    cut, first = learn(project, scripted(RULE), tmp_path / "cut", limited)
    assert cut.stopped_by == "learn.max_calls" and len(first) <= len(requests) - 20
    assert cut.skills[0].conclusion == whole.skills[0].conclusion == "helps"
    _, again = learn(project, scripted(RULE), tmp_path / "cut", settings, resume=True)
    assert len(first) + len(again) == len(requests)
    with pytest.raises(skillrise.InputError, match='no method "magic"'):
        skillrise.forecast(tmp_path / "c.toml", {"learn.method": "magic"})


def test_a_crashed_batch_after_a_kept_revision_says_so(project, tmp_path, monkeypatch):  # noqa: F811
    play = SearchContext.play

    async def crashing(context, tasks, skill, key, attempts):
        if key[1] == "round" and key[-1] == 2:
            assert RULE in skill.body
            raise AllCrashed("every attempt crashed: gone")
        return await play(context, tasks, skill, key, attempts)

    monkeypatch.setattr(SearchContext, "play", crashing)
    monkeypatch.setattr("skillrise.learning.strategies.validated.mean_score", lambda arm: 0)
    with pytest.raises(skillrise.SkillriseError, match="every attempt crashed: gone"):
        learn(project, scripted(RULE), tmp_path / "out", {"learn.rounds": 2})
