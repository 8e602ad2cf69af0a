"""`learn` and `eval --skill` against a mock of each kind of server."""

import csv
import json
import re
from collections import Counter

import pytest
from helpers import ROOT, Notes
from mock_server import MockServer, error
from server_profiles import (
    FILTERING,
    FORBIDDEN,
    KEY,
    PROFILES,
    Gemini,
    LlamaCpp,
    Ollama,
    OpenAI,
    reply,
)
from ticket_router import RULE, plainly, router, tickets_in

import skillrise
from skillrise.commands.main import main
from skillrise.common.http import backoff


@pytest.fixture(autouse=True)
def keyed_and_quick(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 0.001)


def reach(server):
    return {"server.url": server.url, "server.key_variable": "MY_API_KEY"}


def write_project(folder, question="Say {n}".format):
    """Twenty test tasks, and a skill that holds the rule. Returns the config and the skill."""
    with (folder / "t.csv").open("w") as file:
        rows = [
            (f"t{n}", question(n=n), n, "test" if n < 20 else "train" if n < 32 else "validation")
            for n in range(38)
        ]
        csv.writer(file).writerows([("id", "question", "answer", "split"), *rows])
    (folder / "c.toml").write_text(
        'env = "t.csv"\n[server]\nurl = "http://127.0.0.1"\nmodel = "m"\n[learn]\nattempts = 1\n'
    )
    (folder / "mine").mkdir()
    (folder / "mine/SKILL.md").write_text(f"---\nname: mine\ndescription: d\n---\n{RULE}")
    return folder / "c.toml", folder / "mine"


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_the_untouched_starter_finishes(profile, tmp_path):
    config = tickets_in(tmp_path)
    with profile(router) as server:
        verdict = skillrise.learn(config, tmp_path / "out", reach(server))
    (skill,) = verdict.skills
    assert (skill.conclusion, skill.over_no_skill.score, verdict.stopped_by) == ("helps", 1, None)
    assert verdict.spent.calls == len(server.requests)
    assert len(server.refusals) == len(set(server.refusals)), "a refusal was repeated"


@pytest.mark.slow
def test_a_dropped_temperature_is_said_once_and_outlasts_a_resume(tmp_path):
    (config, skill), notes, out = write_project(tmp_path), Notes(), tmp_path / "out"
    with OpenAI(router) as server:
        first = skillrise.evaluate_skill(config, skill, reach(server), out=out, progress=notes)
        (out / "result.json").unlink()
        sent = len(server.requests)
        again = skillrise.evaluate_skill(config, skill, reach(server), out=out)
    assert first.dropped_fields == again.dropped_fields == {"m": ["temperature"]}
    assert sum("does not accept temperature" in line for line in notes.lines) == 1
    assert "m refused temperature" in skillrise.check(out) and len(server.requests) == sent


@pytest.mark.slow
def test_requests_that_were_turned_away_are_not_taken_for_an_attempts_cost(tmp_path):
    config = tickets_in(tmp_path)

    def busy_at_first(body):
        is_busy = len(server.requests) % 4 and len(server.requests) < 160
        return error(429) if is_busy else plainly(body)

    with MockServer(busy_at_first) as server:
        verdict = skillrise.learn(config, tmp_path / "out", reach(server) | {"server.retries": 99})
    assert (verdict.skills[0].conclusion, verdict.stopped_by) == ("helps", None)


@pytest.mark.slow
@pytest.mark.parametrize("thought", [572, 5000], ids=["within max_tokens", "on top of it"])
def test_a_limit_on_money_holds_where_thinking_is_only_in_the_total(tmp_path, thought):
    config, skill = write_project(tmp_path)
    prices = {"server.input_price": 1, "server.output_price": 10, "learn.max_money": 0.15}
    with Gemini(router) as server:
        server.thought = thought
        for _ in ("begun", "resumed"):
            verdict = skillrise.evaluate_skill(
                config, skill, reach(server) | prices, out=tmp_path / "out"
            )
    bill = sum(read + 10 * written for read, written in server.billed) / 1e6
    assert verdict.spent.money == pytest.approx(bill) and 0.09 < bill <= 0.15
    assert verdict.stopped_by == "learn.max_money"


@pytest.mark.slow
def test_extra_fields_reach_the_solver_and_the_writer_and_bind_a_resume(tmp_path, capsys):
    config, _ = write_project(tmp_path)
    extra = "[server.extra_body]\nreasoning_effort = 'low'\nchat_template_kwargs = {style = 1}\n"
    config.write_text(config.read_text() + extra)
    with MockServer(plainly) as server:
        argv = ["learn", str(config), "--out", str(tmp_path / "out"), "--server.url", server.url]
        assert main([*argv, "--server.extra_body.top_k", "20"]) == 0
        assert main([*argv, "--resume", "--server.extra_body.top_k", "5"]) == 2
    assert "server.extra_body.top_k" in capsys.readouterr().err
    for each in server.requests:
        assert (each.body["reasoning_effort"], each.body["top_k"]) == ("low", 20)
        assert each.body["chat_template_kwargs"] == {"enable_thinking": False, "style": 1}


def test_an_extra_field_is_never_dropped(tmp_path):
    config, skill = write_project(tmp_path)
    with (
        OpenAI(router) as server,
        pytest.raises(skillrise.SkillriseError, match=r"extra_body\.top_k"),
    ):
        skillrise.evaluate_skill(config, skill, reach(server) | {"server.extra_body.top_k": 20})
    assert not server.billed


@pytest.mark.parametrize(
    ("field", "said"), [("max_tokens", "max_solve_tokens"), ("n", "Remove"), ("api_key", "a key")]
)
def test_an_extra_field_cannot_get_round_a_limit_or_store_a_key(tmp_path, field, said):
    config, _ = write_project(tmp_path)
    with pytest.raises(skillrise.InputError, match=said) as raised:
        skillrise.forecast(config, {f"server.extra_body.{field}": KEY})
    assert KEY not in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("profile", FILTERING)
def test_a_withheld_reply_is_asked_for_once_and_names_its_task(profile, tmp_path):
    config, skill = write_project(tmp_path, lambda n: f"Say {n} {FORBIDDEN * (n == 3)}")
    with profile(router) as server:
        for _ in ("begun", "resumed"):
            (tmp_path / "out/result.json").unlink(missing_ok=True)
            verdict = skillrise.evaluate_skill(config, skill, reach(server), out=tmp_path / "out")
    result, asked = verdict.skills[0].over_no_skill, [r.body for r in server.requests]
    (fault,) = result.endings["skill"].tasks
    assert fault in ("refused", "filtered") and result.endings["skill"].counts == {
        "won": 19,
        fault: 1,
    }
    assert (result.conclusion, result.gain.value) == ("helps", 0.95)
    negotiated = [body for body in asked if body.keys() == asked[-1].keys()]
    passing = profile is Gemini  # its 429 may fall on one of them
    assert 2 <= sum(FORBIDDEN in str(body) for body in negotiated) <= 2 + passing
    assert f'{fault.capitalize()}: t3 "Say 3' in skillrise.check(tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Invalid character in the text"),
        error(422, "Unprocessable"),
        error(500, "Failed to parse the model's output"),
        reply({"error": {"code": 403, "message": "Flagged"}}),
        reply({"choices": [{"finish_reason": "error", "error": {"code": 400, "message": "No"}}]}),
    ],
)
@pytest.mark.parametrize("bad", [range(20, 32), [0, 20, 32]], ids=["training", "each split"])
def test_a_row_that_the_server_cannot_take_costs_only_its_attempts(tmp_path, refusal, bad):
    # With one training task left, most batches hold nothing to read.
    config, _ = write_project(tmp_path, lambda n: f"Say {n} {FORBIDDEN * (n in bad and n != 31)}")
    with MockServer(lambda body: refusal if FORBIDDEN in str(body) else plainly(body)) as server:
        settings = reach(server) | {"server.retries": 1, "learn.batch": 2}
        (skill,) = skillrise.learn(config, tmp_path / "out", settings).skills
    named = [
        task for tasks in skill.over_no_skill.endings["skill"].tasks.values() for task in tasks
    ]
    assert (skill.conclusion, named) == ("helps", ["t0"] * (0 in bad))


@pytest.mark.slow
@pytest.mark.parametrize(
    "outage",
    [error(500), error(400, "API key expired."), error(400, "You have reached your spend limit")],
)
def test_an_outage_costs_no_attempt(tmp_path, outage):
    (config, skill), out = write_project(tmp_path), tmp_path / "out"
    with (
        MockServer(lambda body: outage if len(server.requests) > 9 else plainly(body)) as server,
        pytest.raises(skillrise.SkillriseError, match=f"HTTP {outage.status}"),
    ):
        skillrise.evaluate_skill(config, skill, reach(server) | {"server.retries": 1}, out=out)
    with MockServer(plainly) as server:
        verdict = skillrise.evaluate_skill(config, skill, reach(server), out=out)
    assert verdict.skills[0].over_no_skill.endings["skill"].counts == {"won": 20}


def test_the_first_retry_is_said_before_it_is_sent(tmp_path):
    (config, skill), notes, heard = write_project(tmp_path), Notes(), []

    def broken(body):
        heard.append([line for line in notes.lines if "Trying again" in line])
        return error(500, f"Broken, for {KEY}")

    with MockServer(broken) as server, pytest.raises(skillrise.SkillriseError):
        settings = reach(server) | {"server.retries": 2}
        skillrise.evaluate_skill(config, skill, settings, progress=notes)
    assert heard[0] == [] and "HTTP 500" in heard[1][0] and KEY not in heard[1][0]


def grocer(body):
    *earlier, last = body["messages"]
    goods = re.findall(r"cheaper, (\w+) or (\w+)", body["messages"][1]["content"])[0]
    if last["role"] == "tool":
        answered = [earlier[3]["tool_call_id"], last["tool_call_id"]]
        assert [call["id"] for call in earlier[2]["tool_calls"]] == answered
        return {"content": goods[int(last["content"]) < int(earlier[3]["content"])]}
    if RULE not in earlier[0]["content"]:
        return {"content": "neither"}
    functions = [{"name": "price", "arguments": json.dumps({"item": item})} for item in goods]
    return {"tool_calls": [{"id": f"c{n}", "function": f} for n, f in enumerate(functions)]}


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_a_chat_with_tools_goes_on_also_across_a_resume(profile, tmp_path):
    (config, skill), out = write_project(tmp_path), tmp_path / "out"
    config.write_text(config.read_text().replace("t.csv", f"{ROOT}/examples/tools.py:Grocer"))
    with profile(grocer) as server:
        settings = reach(server) | {"learn.test_tasks": 6}
        skillrise.evaluate_skill(config, skill, settings, out=out)
        # As if it had been killed after each first turn.
        lines = (out / "journal.jsonl").read_text().splitlines(keepends=True)
        first_turns = [line for line in lines if '"tool_calls": [{' in line]
        (out / "journal.jsonl").write_text("".join(first_turns))
        (out / "result.json").unlink()
        verdict = skillrise.evaluate_skill(config, skill, settings, out=out)
    assert len(first_turns) == 6
    assert verdict.skills[0].over_no_skill.endings["skill"].counts == {"won": 6}


@pytest.mark.slow
@pytest.mark.parametrize("profile", [Ollama, LlamaCpp])
def test_a_context_that_is_shorter_than_was_said_gives_no_false_verdict(profile, tmp_path):
    config, skill = write_project(tmp_path, lambda n: f"{'and so on ' * 2000 * (n < 14)}Say {n}")
    with profile(router) as server:
        verdict = skillrise.evaluate_skill(config, skill, reach(server))
    result = verdict.skills[0].over_no_skill
    assert result.endings["skill"].counts == {"won": 6, "too long": 14}
    assert result.conclusion == "no evidence"


@pytest.mark.slow
@pytest.mark.parametrize(("context", "is_whole"), [(128_000, True), (4096, False)])
def test_the_writer_reads_as_much_as_its_server_takes(tmp_path, context, is_whole):
    config, _ = write_project(tmp_path, lambda n: f"{'word ' * 1200}Say {n}")
    with LlamaCpp(router) as server:
        server.context = context
        verdict = skillrise.learn(config, tmp_path / "out", reach(server))
    *_, read = (str(r.body) for r in server.requests if "You maintain a skill" in str(r.body))
    assert verdict.skills[0].conclusion == "helps"
    assert (Counter(read.split())["word"] >= 6 * 1200) is is_whole
