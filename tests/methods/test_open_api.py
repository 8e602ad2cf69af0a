"""The guide's ways to change a method: one formula, a role, metrics, and the copy of the code."""

import re

import pytest
from helpers import ROOT, SMOKE, metrics

import skillrise
from skillrise import InputError, Role, SkillriseError
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.types import Call, Curation, Ending, Episode, Task, Trial

GUIDE = (ROOT / "docs/guides/own-method.md").read_text()
SHORT = {"train.steps": 1, "train.validate_every": 1, "warm_start.steps": 1}


def example(name):
    return next(c for c in re.findall(r"```python\n(.*?)```", GUIDE, re.S) if f"class {name}" in c)


def trial(*wins):
    ends = (Ending.WON if won else Ending.LOST for won in wins)
    episodes = tuple(Episode(Task("t"), "", "", "", (), end) for end in ends)
    return Trial(episodes, (Curation(Call("curate", "", "", ids=(1,)), ""),) * (len(wins) - 1))


def test_five_lines_change_the_curators_return():
    exec(code := example("NextOnly"), names := {})
    assert len([line for line in code.splitlines() if line]) <= 5
    method = names["NextOnly"](skillrise.SkillRise.Config())
    samples = method.credit([trial(0, 1, 0), trial(0, 0, 1)])
    assert [each.targets for each in samples] == [(5,), (-5,), (-5,), (5,)]


def test_a_role_fills_its_template_once_and_shortens_the_longest_value():
    role = Role("critic", 'Judge {goal}: {attempt} {"a": 1}')
    first, second, *_ = role.prompts({"goal": "{attempt}", "attempt": "x" * 100})
    assert first == f'Judge {{attempt}}: {"x" * 100} {{"a": 1}}'
    assert (
        second.startswith("Judge {attempt}: x") and "(...)" in second and len(second) < len(first)
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Role("solve", ""), "cannot be named 'solve'"),
        (lambda: Role("a", "", 0), "max_tokens of 1 or more"),
        (lambda: next(Role("a", "{goal}").prompts({})), "was given no goal"),
        (lambda: next(Role("a", "{goal}").prompts({"goal": 1, "gaol": 2})), 'you mean "goal"'),
    ],
)
def test_a_mistake_in_a_role_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.slow
def test_a_role_is_trained_stored_and_measured_and_the_run_keeps_the_code(tmp_path):
    key = "sk-" + "a1B2c3D4" * 6
    read = ("bare.txt", "login.txt", "hint.txt", ".ssh/words.txt", "secrets/words.txt")
    (tmp_path / "parts.py").write_text(f'KEY = "{key}"\nREAD = {read}')
    (tmp_path / "bare.txt").write_text("0f" * 16)
    for name in read[1:]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Four words or more.")
    (file := tmp_path / "hinted.py").write_text(code := "import parts\n" + example("Hinted"))
    (template := tmp_path / "mine.txt").write_text("{goal} {document} {history}")
    settings = SHORT | {"method": str(file), "agent.solve_template": str(template)}
    run = skillrise.train(SMOKE, tmp_path / "run", settings)

    records = read_trials(RunFolder(run).trials_file(1))
    hints = [episode.asides[0] for each in records for episode in each.trial.episodes]
    assert {call.role for call in hints} == {"planner"} and max(len(c.ids) for c in hints) == 24
    assert all(each.advantages[0] is not None for each in records)
    (trained,), (validated,) = metrics(run, "train"), metrics(run, "validation")
    assert trained["method"] == {"hint_chars": sum(len(c.text) for c in hints) / len(hints)}
    assert validated["method"]["hint_chars"] > 0
    assert "Aside (planner)" in skillrise.show(run, split="validation")
    assert "Training: hint_chars" in skillrise.report([run], tmp_path / "report.html").read_text()

    copies = {str(p.relative_to(run / "code")): p.read_text() for p in (run / "code").rglob("*.*")}
    assert copies.keys() == {
        "method/hinted.py",
        "method/parts.py",
        "method/hint.txt",
        "templates/solve.txt",
    }
    assert copies["method/hinted.py"] == code and key not in copies["method/parts.py"]


class Careless(skillrise.SkillRise):
    def metrics(self, trials):
        return {"mood": "fine"}


@pytest.mark.slow
def test_metrics_that_are_no_numbers_are_refused(tmp_path):
    with pytest.raises(SkillriseError, match=r"metrics\(\) of the method .*not a dict of numbers"):
        skillrise.train(SMOKE, tmp_path, SHORT | {"method": Careless})
    assert "class Careless" in (tmp_path / "code/method/object.py").read_text()


@pytest.mark.slow
def test_a_role_without_room_is_refused_and_the_copy_follows_the_mended_code(tmp_path):
    (file := tmp_path / "hinted.py").write_text(example("Hinted").replace("=24", "=9000"))
    settings = SHORT | {"method": str(file), "warm_start.steps": 0}
    with pytest.raises(InputError, match="the role planner has no room"):
        skillrise.train(SMOKE, tmp_path / "run", settings)
    file.write_text(example("Hinted"))
    run = skillrise.train(SMOKE, tmp_path / "run", settings, resume=True)
    assert (run / "code/method/hinted.py").read_text() == example("Hinted")
