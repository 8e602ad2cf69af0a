"""Models that run in this process, the curator of a run among them, and the defaults by size."""

import json
import tomllib

import pytest
from helpers import SMOKE, Notes, sample, tiny_policy
from mock_server import MockServer

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.common.storage.records import read_trials
from skillrise.learning.defaults import size_in_name
from skillrise.learning.folder import LearnFolder
from skillrise.learning.solver import Attempt
from skillrise.learning.trained_curator import TrainedRun, episode_of
from skillrise.models.sampling.local import LocalSampler
from skillrise.types import Call

ROWS = [{"question": f"Say {n}", "answer": f"n{n}", "family": "a"} for n in range(24)]
SHORT = {"agent.max_solve_tokens": 4}


@pytest.fixture
def requests(monkeypatch):
    """Every request to a model in this process."""
    seen, plain = [], LocalSampler.sample

    async def noting(self, request):
        seen.append(request)
        return await plain(self, request)

    monkeypatch.setattr(LocalSampler, "sample", noting)
    return seen


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("smollm2:1.7b", 1.7e9),
        ("HuggingFaceTB/SmolLM2-360M-Instruct", 360e6),
        ("Qwen3-30B-A3B", 30e9),
        ("Qwen2.5-7B-Instruct-1M", 7e9),
        ("glm-4-chat-1m", None),
        ("Mixtral-8x7B", None),
        ("Llama-3.2-1B-Instruct-4bit", 1e9),
        ("gpt-4o-mini", None),
    ],
)
def test_a_name_may_state_a_size(name, size):
    assert size_in_name(name) == size


def stored(out, model, settings=None):
    with MockServer(["no"]) as server:
        config = {"env": ROWS, "server": {"url": server.url, "model": model}}
        skillrise.evaluate_skill(config, "Be brief.\n", settings, out=out)
    found = tomllib.loads((out / "config.toml").read_text())
    return found["agent"]["prompts"], found["agent"]["max_solve_tokens"], found["learn"]["attempts"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("m:8b", {}, ("full", 1024, 2)),
        ("m:1b", {}, ("plain", 128, 1)),
        ("m:1b", {"agent.prompts": "full", "learn.temperature": 0.5}, ("full", 1024, 2)),
        ("m:1b", {"env.grader": "regex"}, ("terse", 1024, 1)),  # it may need room to reason
    ],
)
def test_the_defaults_suit_a_small_model_and_yield_to_the_user(tmp_path, model, settings, expected):
    assert stored(tmp_path, model, settings) == expected


@pytest.mark.slow
def test_a_job_goes_on_with_the_defaults_that_it_began_with(tmp_path):
    began = {"agent.prompts": "full", "learn.temperature": 0.7}
    assert stored(tmp_path, "m:1b", began) == stored(tmp_path, "m:1b") == ("full", 1024, 2)


@pytest.mark.slow
def test_a_model_with_no_server_answers_as_it_does_alone(tmp_path, requests):
    config = {"env": ROWS, "model": "tiny:llama"}
    verdict = skillrise.evaluate_skill(config, "Be brief.\n", SHORT, out=tmp_path)
    assert (verdict.model, verdict.spent.calls, len(requests)) == ("tiny:llama", 48, 48)
    asked = next(each for each in requests if "brief.\n\nQuestion: Say 7\n" in each.prompt)
    (alone,), _ = sample(tiny_policy(tuning="full"), [asked])
    arms = (task.arms["skill"][0] for task in LearnFolder(tmp_path).tested_tasks())
    attempt = next(each for each in arms if each.goal == "Say 7")
    assert attempt.transcript.startswith(f"> {alone.text.strip()}")
    assert attempt.tokens == len(alone.prompt_ids) + len(alone.ids)


@pytest.mark.slow
def test_learn_in_process_keeps_to_a_limit_and_resumes(tmp_path, requests):
    def learn(**options):
        settings = SHORT | {"learn.max_calls": 60, "learn.batch": 2, "learn.rounds": 1}
        return skillrise.learn({"env": ROWS, "model": "tiny:llama"}, tmp_path, settings, **options)

    verdict = learn(progress=(notes := Notes()))
    assert 0 < verdict.spent.calls == len(requests) <= 60 and "in this process" in notes
    (tmp_path / "result.json").unlink()
    assert learn(resume=True) == verdict and len(requests) == verdict.spent.calls


def test_a_job_with_no_model_says_how_to_name_one(tmp_path, no_model):
    with pytest.raises(skillrise.InputError, match=r'model = "NAME".*\[server\]'):
        skillrise.learn({"env": ROWS}, tmp_path / "out")
    with pytest.raises(skillrise.InputError, match="nowhere"):
        skillrise.learn({"env": ROWS, "model": str(tmp_path / "nowhere")}, tmp_path / "out")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    rows = [row | {"family": "ab"[n % 2]} for n, row in enumerate(ROWS)]
    config = tomllib.loads(SMOKE.read_text()) | {"env": {"name": "questions", "data": rows}}
    settings = {"agent.prompts": "pairs", "agent.restrict_actions": False, "train.steps": 1}
    settings |= {"env.test_share": 0.3, "env.validation_share": 0.3, "env.sequence_length": 2}
    return skillrise.train(config, tmp_path_factory.mktemp("trained") / "run", settings)


@pytest.mark.slow
def test_python_asks_a_trained_curator_just_as_training_did(trained, requests):
    records = read_trials(RunFolder(trained).trials_file(1))
    episode, curation = next(step for record in records for step in record.trial.steps() if step[1])
    with skillrise.open_curator(trained) as curator:
        known = {"won": episode.won, "reply": episode.reply, "expected": episode.expected}
        revised = curator.revise(episode.document, episode.goal, **known)
    assert [each.prompt for each in requests] == [curation.call.prompt]
    assert isinstance(revised, str)


@pytest.mark.slow
def test_a_trained_curator_writes_for_a_model_behind_a_server(trained, tmp_path, requests):
    with MockServer(["<action>no</action>"]) as server:
        config = {"env": ROWS, "server": {"url": server.url, "model": "m"}}
        verdict = skillrise.learn(config, tmp_path, {"curator.run": trained, "learn.rounds": 2})
    assert {each.role for each in requests} == {"curate"} and verdict.curator == "run"
    run, goal = TrainedRun.at(trained), requests[0].prompt.split("Question: ")[1].split("\n")[0]
    episode = episode_of(Attempt("", goal, reply="no", expected=f"n{goal[4:]}"), "")
    assert requests[0].prompt == run.style.curate_prompt(run.rules, episode, "", 0)
    assert all("<action>" in json.dumps(each.body) for each in server.requests)


@pytest.mark.slow
def test_a_trained_curators_pairs_reach_the_solver_as_worked_examples(
    trained, tmp_path, monkeypatch
):
    async def writes(self, request):
        return Call("curate", request.prompt, "Say 99 => n99")

    def solves(body):
        prompt = body["messages"][-1]["content"]
        knows = "Question: Say 99\nAnswer: n99" in prompt and "Say 99 =>" not in prompt
        return "n" + prompt.rpartition("Say ")[2].split()[0] if knows else "no"

    monkeypatch.setattr(LocalSampler, "sample", writes)
    (skill := tmp_path / "mine").mkdir()
    (skill / "SKILL.md").write_text("---\nname: mine\ndescription: Mine.\n---\nMy own => line\n")
    with MockServer(solves) as server:
        config = {"env": ROWS, "server": {"url": server.url, "model": "m:1b"}}
        settings = {"curator.run": trained, "learn.examples": 0}
        (found,) = skillrise.learn(config, tmp_path / "out", settings, skill=skill).skills
    assert found.over_original.score == 1 and found.body.startswith("My own => line\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learn.method": "skillgen"}, "only revises from attempts"),
        ({"curator.model": "x"}, "takes the place of url and model"),
        ({"curator.run": "nowhere"}, "is not a run"),
    ],
)
def test_a_trained_curator_is_refused_where_it_cannot_work(trained, tmp_path, settings, message):
    config = {"env": ROWS, "model": "tiny:llama", "curator": {"run": str(trained)}}
    with pytest.raises(skillrise.InputError, match=message):
        skillrise.learn(config, tmp_path / "out", settings)
