"""A library's writer reads right answers, and no task is ever shown its own."""

import re
from pathlib import Path

import pytest
from helpers import SMOKE, scripted_agent
from test_methods import method

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.envs import find_environment
from skillrise.methods import known_methods
from skillrise.methods.base import TrainingStep
from skillrise.methods.shared.library import WithLibrary

LIBRARIES = [name for name, kind in known_methods().items() if issubclass(kind, WithLibrary)]
AT_ONCE = {
    "skillrl": {"grow_every": 1},
    "slim": {"audit_every": 1, "least_failures": 1},
    "skill-sd": {"write_every": 1},
    "d2skill": {"least_relevance": 0},
    "ucob": {"least_relevance": 0},
}


@pytest.fixture
def questions(tmp_path):
    splits = ["train"] * 6 + ["validation", "test"] * 3
    rows = (f"the code of item{n},secret{n}x,codes,{split}" for n, split in enumerate(splits))
    (path := tmp_path / "codes.csv").write_text("\n".join(["question,answer,family,split", *rows]))
    return str(path)


def copier(request):
    """As a writer, it passes on every answer that it can see. It knows only the first."""
    if request.choices:
        return request.choices.options[0]
    if request.role == "curate":
        return " ".join(dict.fromkeys(re.findall(r"secret\d+x", request.prompt))) or "nothing"
    return "secret0x" if "Task: the code of item0" in request.prompt else "no idea"


def played(chosen, questions, steps):
    kind, episodes = find_environment("questions"), []
    env = kind(kind.Config(name="questions", data=questions))
    tasks, held = env.tasks("train"), env.tasks("validation")
    with scripted_agent(copier, "questions", {"data": questions}, prompts="terse") as (
        agent,
        pacer,
    ):
        for n in range(1, steps + 1):
            groups = [pacer.run(chosen.play_group(agent, [t], 2, (n, t.id))) for t in tasks]
            step = TrainingStep(n, 99, groups, agent, agent, lambda: held, "run", (n, "after"))
            pacer.run(chosen.after_step(step))
            episodes += step.episodes
    return episodes


def shown(episode):
    """The numbers of the answers that the solver or its teacher held, and of the task's own."""
    text = f"{episode.turns[0].call.prompt}{episode.turns[0].advice}{episode.privileged}"
    held = f"{episode.document}{text}"
    return set(re.findall(r"secret(\d+)x", held)), episode.goal.rpartition("item")[2]


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_task_is_shown_the_answers_of_others_and_never_its_own(name, questions):
    seen = list(map(shown, played(method(name, **AT_ONCE.get(name, {})), questions, 4)))
    assert any(answers for answers, _ in seen)
    assert not any(own in answers for answers, own in seen)


def test_a_question_that_two_families_share_is_one_task(questions):
    path = Path(questions)
    rows = path.read_text().splitlines()
    path.write_text("\n".join([*rows, *(row.replace("codes", "keys") for row in rows[1:7])]))
    seen = list(map(shown, played(method("retroagent"), questions, 2)))
    assert len(seen) == 2 * 2 * 12 and any(answers for answers, _ in seen)
    assert not any(own in answers for answers, own in seen)


@pytest.mark.parametrize("start", ["library.sqlite", "exported"])
def test_a_new_run_from_that_library_keeps_the_answers_apart_too(start, questions, tmp_path):
    played(first := method("retroagent"), questions, 1)
    first.save(tmp_path)
    skillrise.export_skills(tmp_path / "library.sqlite", tmp_path / "exported")
    second = method("skillrl", library=str(tmp_path / start))
    second.restore(None)
    seen = list(map(shown, played(second, questions, 1)))
    assert all(answers and own not in answers for answers, own in seen)


class Keeper(skillrise.SkillRise):
    async def after_step(self, step):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "told"), [("skillrl", True), (Keeper, False)])
def test_only_a_method_that_guards_answers_is_told_them(chosen, told, questions, tmp_path):
    settings = {"env": questions, "method": chosen, "warm_start.steps": 0, "train.steps": 1}
    settings |= {"train.groups": 1, "train.validate_every": 0, "agent.restrict_actions": False}
    run = RunFolder(skillrise.train(SMOKE, tmp_path / "run", settings))
    episodes = [e for record in read_trials(run.trials_file(1)) for e in record.trial.episodes]
    assert {bool(each.expected) for each in episodes} == {told}
