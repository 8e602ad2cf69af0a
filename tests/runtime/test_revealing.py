"""A curator is told the expected answer, but never where it could pass it to a second try."""

import json

import pytest
from family_tables import written
from helpers import scripted_agent
from mock_server import MockServer

import skillrise
from skillrise.common.storage.records import read_trials
from skillrise.types import Task

TASK = Task("t", data={"question": "Capital of France?", "answer": "Paris"})
RETRYING = """
from skillrise.methods.skillrise import SkillRise
from skillrise.types import Trial

class Again(SkillRise):
    async def play(self, agent, tasks, key, until_won=False):
        first = await agent.solve(tasks[0], "", (*key, 0))
        note = await agent.curate(first, key)
        return Trial((first, await agent.solve(tasks[0], note.document, (*key, 1))), (note,))
"""


def told(task, reply, env=None, **settings):
    env = {"data": "unread.csv"} | (env or {})
    with scripted_agent(lambda _: reply, "questions", env, **settings) as (agent, scheduler):
        episode = scheduler.run(agent.solve(task, "", (0,)))
        assert "Paris" not in episode.turns[0].call.prompt
        return scheduler.run(agent.curate(episode, (0,))).call.prompt


@pytest.mark.parametrize("prompts", ["full", "terse", "pairs"])
@pytest.mark.parametrize("reply", ["<action>Rome</action>", ""])
def test_the_curator_is_told_once_after_a_wrong_or_malformed_reply(prompts, reply):
    assert told(TASK, reply, prompts=prompts).count("Expected: Paris") == 1
    assert "Paris" not in told(TASK, reply, {"reveal_answer": False}, prompts=prompts)


def test_a_judge_does_not_tell_on_a_retried_task():
    with MockServer(['{"score": 0, "feedback": "No. It is Paris."}']) as server:
        judge = {
            "grader": "model",
            "grader_url": server.url,
            "grader_model": "m",
            "rubric": "Right.",
        }
        assert "It is Paris" in told(TASK, "Rome", judge, prompts="terse")
        retried = Task("t", data=TASK.data, retried=True)
        assert "Paris" not in told(retried, "Rome", judge, prompts="terse")


def curator_prompts(files):
    trials = [record.trial for file in files for record in read_trials(file)]
    return [curation.call.prompt for trial in trials for curation in trial.curations]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["skillrise", "lamer", "skill-r1", "again.py"])
def test_no_method_that_retries_is_told(tmp_path, method):
    (tmp_path / "again.py").write_text(RETRYING)
    settings = {"train.steps": 1, "agent.max_curate_tokens": 2, "env.reveal_answer": True}
    settings["method"] = str(tmp_path / method) if "." in method else method
    run = skillrise.train(written(tmp_path), tmp_path / "run", settings)
    prompts = curator_prompts(run.glob("trials/*"))
    assert prompts and {"Expected: unknown" in each for each in prompts} == {method != "skillrise"}
    skillrise.evaluate(run, mode="repeat", baselines=False, controls=False)
    prompts = curator_prompts(run.glob("evaluations/*/*.gz"))
    assert prompts and all("Expected: unknown" in each for each in prompts)


@pytest.mark.slow
def test_a_run_from_before_the_curating_warm_start_goes_on_without_it(tmp_path):
    config, quick = written(tmp_path), {"agent.max_curate_tokens": 2}
    file = skillrise.train(config, tmp_path / "run", quick) / "run.json"
    manifest = json.loads(file.read_text())
    del manifest["config"]["warm_start"]["documents"]
    file.write_text(json.dumps(manifest))
    skillrise.train(config, file.parent, quick | {"train.steps": 1}, resume=True)
    assert json.loads(file.read_text())["config"]["warm_start"]["documents"] == "none"


@pytest.mark.slow
def test_what_began_without_answers_goes_on_without(tmp_path):
    config, quick = written(tmp_path), {"agent.max_curate_tokens": 2}
    run = skillrise.train(config, tmp_path / "run", quick | {"env.reveal_answer": False})
    skillrise.train(config, run, quick | {"train.steps": 1}, resume=True)
    assert json.loads((run / "run.json").read_text())["config"]["env"]["reveal_answer"] is False
    quick |= {"compare.methods": ["skillrise"], "compare.seeds": [0], "eval.controls": []}
    first = skillrise.compare(config, tmp_path / "c", quick | {"env.reveal_answer": False})
    assert skillrise.compare(config, tmp_path / "c", quick) == first
