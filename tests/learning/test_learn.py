"""`learn`, through a server on loopback whose model has a known answer to every skill."""

import json
import random
import re
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest
import skills_ref
from helpers import COMMAND, ROOT, SMOKE, Notes, metrics, wait_until
from mock_server import DROP, NULL_CONTENT, STALL, MockServer, answer, cut_off, error

import skillrise
from skillrise.commands.main import main
from skillrise.common.http import backoff
from skillrise.common.storage.records import read_trials
from skillrise.skills.folder import read_skill

RULE = "Always answer in capitals."
KEY = "sk-" + "test-0123456789abcdefghij"
WORDS = [a + b + c for a in "bcdfg" for b in "aeio" for c in "lmn"]


def prompt_of(body):
    return body["messages"][-1]["content"]


def is_curation(body):
    return "You maintain a skill" in prompt_of(body)


def model(body, lesson=RULE):
    """Wins only with the rule in its prompt. A token is four characters."""
    prompt = prompt_of(body)
    if is_curation(body):
        text = f"<skill>{lesson}</skill><description>When echoing.</description>"
    else:
        word = re.findall(r"Echo the word (\w+)", prompt)[-1]
        text = f"<action>{word.upper() if RULE in prompt else word}</action>"
    return answer(text, usage=(len(prompt) // 4, len(text) // 4))


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture
def project(tmp_path):
    """A function from a server to its config."""
    rows = [f"Echo the word {w} please,{w.upper()},{'ab'[n % 2]}" for n, w in enumerate(WORDS)]
    (tmp_path / "echo.csv").write_text("\n".join(["question,answer,family", *rows]))

    def config(server, tasks=True):
        env = '[env]\nname = "echo.csv"\ncase_sensitive = true\ntest_share = 0.4\n'
        (tmp_path / "c.toml").write_text(
            f'[server]\nurl = "{server.url}"\nmodel = "m"\ninput_price = 2\noutput_price = 10\n'
            f"{env * tasks}[learn]\nrounds = 3\n"
            'method = "validated"\n'
        )
        return tmp_path / "c.toml"

    return config


def learn(project, script, out, settings=None, **options):
    with MockServer(script) as server:
        return skillrise.learn(project(server), out, settings, **options), server.requests


def words_in(requests):
    return {w for each in requests for w in re.findall(r"word (\w+) please", prompt_of(each.body))}


@pytest.mark.slow
def test_a_helpful_skill_is_found_proven_and_written(project, tmp_path):
    notes = Notes()
    verdict, requests = learn(project, model, tmp_path / "out", progress=notes)
    (skill,) = verdict.skills
    assert (skill.conclusion, skill.over_no_skill.gain.value, skill.test_tasks) == ("helps", 1, 24)
    assert skills_ref.validate(tmp_path / "out/skills/echo") == []
    written = read_skill(tmp_path / "out/skills/echo")
    assert (written.body.strip(), written.description) == (RULE, "When echoing.")
    assert written.front["metadata"]["skillrise-verdict"] == "helps"
    assert verdict.spent.calls == len(requests)
    assert notes.lines[0].startswith("Expected") and "can detect a gain of about" in notes

    # The curator saw training tasks alone, and no test task was sent before its last revision.
    (curation,) = [n for n, each in enumerate(requests) if is_curation(each.body)]
    assert "Expected: " in prompt_of(requests[curation].body)
    trained, tested = words_in([requests[curation]]), words_in(requests[-96:])
    validated = words_in(requests[:12])
    assert (len(trained), len(validated), len(tested)) == (6, 6, 24)
    assert not trained & validated and not tested & words_in(requests[:-96])


@pytest.mark.slow
def test_a_rewrite_without_support_is_dropped_and_the_test_is_spared(project, tmp_path, capsys):
    with MockServer(lambda body: model(body, "Be nice.")) as server:
        assert main(["learn", str(project(server)), "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr()
    assert "no evidence that it helps" in printed.out and "no skill was written" in printed.out
    assert not (tmp_path / "out" / "skills").exists()
    assert len(words_in(server.requests)) == 6 + 3 * 6


@pytest.mark.slow
def test_a_curator_that_echoes_the_blank_has_written_nothing(project, tmp_path):
    verdict, _ = learn(project, lambda body: model(body, "(empty)"), tmp_path / "out")
    assert {each.note for each in verdict.skills[0].rounds} == {"no revision (unchanged)"}


@pytest.mark.slow
def test_one_skill_for_each_family_with_wider_intervals(project, tmp_path):
    verdict, _ = learn(project, model, tmp_path / "out", {"learn.per_family": True})
    assert [(s.family, s.conclusion, s.test_tasks) for s in verdict.skills] == [
        ("a", "helps", 12),
        ("b", "helps", 12),
    ]
    assert verdict.confidence == 0.975
    assert all(skills_ref.validate(each) == [] for each in (tmp_path / "out/skills").iterdir())


def noisy(body):
    """Its answers depend on the seed, so a request that went astray would change the result."""
    luck = random.Random(body["seed"] + len(prompt_of(body))).random()
    if is_curation(body):
        return model(body, f"{RULE} ({luck:.3f})")
    return model(body) if luck < 0.7 else answer("<action>eh</action>")


def outcome(verdict):
    return [replace(skill, path=None) for skill in verdict.skills]


@pytest.mark.slow
def test_with_a_fifth_of_requests_failing_the_result_is_the_same(project, tmp_path):
    kinds = [error(429), error(503), DROP, STALL, NULL_CONTENT, cut_off("<skill>Alw")]
    rng, used = random.Random(0), []

    def failing(body):
        if rng.random() >= 0.2:
            return noisy(body)
        used.append(kinds[len(used) % len(kinds)])
        return used[-1]

    clean, _ = learn(project, noisy, tmp_path / "clean")
    faulty, requests = learn(project, failing, tmp_path / "faulty", {"server.timeout": 1.0})
    assert outcome(faulty) == outcome(clean) and 0 < clean.skills[0].over_no_skill.score < 1
    assert len(used) > 0.12 * len(requests) and faulty.spent.calls >= len(requests)


@pytest.mark.slow
def test_concurrency_is_bounded_and_used_and_changes_nothing(project, tmp_path):
    lock, flying = threading.Lock(), [0]

    def slow(body):
        with lock:
            flying.append(flying[-1] + 1)
        time.sleep(0.01)
        with lock:
            flying.append(flying[-1] - 1)
        return noisy(body)

    three, _ = learn(project, slow, tmp_path / "three", {"server.concurrency": 3})
    assert max(flying) == 3
    one, _ = learn(project, noisy, tmp_path / "one", {"server.concurrency": 1})
    assert outcome(one) == outcome(three)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "limit"),
    [("max_calls", 130), ("max_calls", 150), ("max_tokens", 26_000), ("max_money", 0.075)],
)
def test_a_limit_is_hard_and_leaves_enough_for_the_verdict(project, tmp_path, key, limit):
    used = []

    def counting(body):
        response = noisy(body)
        used.append(json.loads(response.body)["usage"].values())
        return response

    settings = {f"learn.{key}": limit, "learn.rounds": 50}
    verdict, _ = learn(project, counting, tmp_path / "out", settings)
    read, written = map(sum, zip(*used, strict=True))
    true = {"calls": len(used), "tokens": read + written, "money": (2 * read + 10 * written) / 1e6}
    assert vars(verdict.spent) == pytest.approx(true)
    assert true[key[4:]] <= limit and verdict.stopped_by == f"learn.{key}"
    assert (verdict.skills[0].conclusion, verdict.skills[0].test_tasks) == ("helps", 24)


@pytest.mark.slow
def test_a_limit_holds_when_the_test_costs_far_more_than_was_kept(project, tmp_path):
    count = iter(range(10**6))

    def failing_late(body):
        number = next(count)
        return error(500) if number > 40 and number % 2 else model(body)

    verdict, requests = learn(project, failing_late, tmp_path / "out", {"learn.max_calls": 140})
    assert len(requests) <= 140 and verdict.stopped_by == "learn.max_calls"
    assert 0 < verdict.skills[0].test_tasks < 24
    finished, more = learn(project, model, tmp_path / "out", {"learn.max_calls": 999}, resume=True)
    assert finished.skills[0].test_tasks == 24 and len(more) < 60


@pytest.mark.slow
def test_a_skill_that_lengthens_replies_still_gets_its_verdict(project, tmp_path):
    def wordy(body):
        response = json.loads(noisy(body).body)
        long = RULE in prompt_of(body)
        return answer(response["choices"][0]["message"]["content"], usage=(100, 600 if long else 5))

    settings = {"learn.max_money": 0.7, "learn.rounds": 50}
    verdict, _ = learn(project, wordy, tmp_path / "out", settings)
    assert (verdict.stopped_by, verdict.skills[0].test_tasks) == ("learn.max_money", 24)


@pytest.mark.slow
def test_refusals_cost_no_money_and_a_limit_that_allows_no_round_is_an_error(project, tmp_path):
    count = iter(range(10**6))
    settings = {"learn.max_money": 0.1}
    busy, _ = learn(
        project, lambda b: error(503) if next(count) < 3 else model(b), tmp_path / "a", settings
    )
    assert busy.skills[0].conclusion == "helps"
    with pytest.raises(skillrise.SkillriseError, match=r"too little for one round.*--resume"):
        learn(project, [answer("<action>x</action>", usage=(100, 400))], tmp_path / "b", settings)


@pytest.mark.slow
def test_a_revision_that_overflows_the_solver_is_dropped(project, tmp_path):
    def small(body):
        overflows = RULE in prompt_of(body) and not is_curation(body)
        return error(400, "maximum context length exceeded") if overflows else model(body)

    verdict, _ = learn(project, small, tmp_path / "out")
    assert all("dropped, as every attempt crashed" in r.note for r in verdict.skills[0].rounds)


def test_a_judges_calls_count_against_the_limit_too(project, tmp_path):
    with MockServer(['{"score": 0.5, "feedback": "So so."}']) as judge:
        settings = {"env.grader": "model", "env.rubric": "Loud?", "env.case_sensitive": False}
        settings |= {"env.grader_url": judge.url, "env.grader_model": "j", "learn.rounds": 1}
        verdict, requests = learn(project, model, tmp_path / "out", settings)
        assert verdict.spent.calls == len(requests) + len(judge.requests) > len(requests)
        with pytest.raises(skillrise.InputError, match=r"env\.grader_input_price"):
            learn(project, model, tmp_path / "other", settings | {"learn.max_money": 9})


@pytest.mark.slow
def test_the_forecast_is_near_the_truth_and_sends_nothing(project, tmp_path):
    settings = {"agent.max_solve_tokens": 8}
    with MockServer(noisy) as server:
        said = skillrise.forecast(project(server), settings)
        assert said in skillrise.check(project(server), settings) and not server.requests
        spent = skillrise.learn(project(server), tmp_path / "out", settings).spent
    calls, tokens, money = re.search(
        r"(\d+) calls, ([\d,]+) tokens, money ([\d.]+\d)", said
    ).groups()
    assert int(calls) == spent.calls == 12 + 3 * (6 + 1 + 12) + 96
    assert 1 < int(tokens.replace(",", "")) / spent.tokens < 5 and float(money) > spent.money


@pytest.mark.slow
def test_after_kill_9_only_the_calls_in_flight_are_repeated(project, tmp_path):
    unbroken, needed = learn(project, noisy, tmp_path / "unbroken")
    out, gate = tmp_path / "out", [0]

    def gated(body):
        return STALL if len(server.requests) > gate[0] else noisy(body)

    with MockServer(gated) as server:
        argv = [*COMMAND, "learn", project(server), "--out", out, "--resume"]
        for gate[0] in (7, 30, 100):
            with subprocess.Popen([*argv, "--server.concurrency=2"], stderr=subprocess.PIPE) as job:
                wait_until(lambda: len(server.requests) > gate[0])
                job.kill()
        with (out / "journal.jsonl").open("a") as journal:
            journal.write('{"key": "torn')
        gate[0] = 10**6
        resumed = skillrise.learn(project(server), out, resume=True)
        sent = len(server.requests)
        assert skillrise.learn(project(server), out, resume=True) == resumed
    assert outcome(resumed) == outcome(unbroken)
    assert len(needed) < sent == len(server.requests) <= len(needed) + 3 * 4
    assert resumed.spent.calls >= sent


@pytest.mark.slow
def test_a_dead_server_stops_the_work_and_it_goes_on_later(project, tmp_path):
    count, out = iter(range(10**6)), tmp_path / "out"
    quota = error(429, "You exceeded your current quota", code="insufficient_quota")
    with pytest.raises(skillrise.SkillriseError, match=r"quota.*--resume"):
        learn(project, lambda body: quota if next(count) > 20 else model(body), out)
    with pytest.raises(skillrise.InputError, match="already holds a run"):
        learn(project, model, out)
    with pytest.raises(skillrise.InputError, match=r"its learn\.batch is 6, not 2"):
        learn(project, model, out, {"learn.batch": 2}, resume=True)
    assert learn(project, model, out, resume=True)[0].skills[0].conclusion == "helps"
    assert "it helps" in skillrise.check(out)


@pytest.mark.slow
def test_the_key_reaches_its_server_and_no_other_and_no_file(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with (
        MockServer(lambda body: model(body, f"{RULE} {KEY}")) as solver,
        MockServer(model) as other,
    ):
        settings = {"server.key_variable": "MY_KEY"}
        skillrise.learn(project(solver), tmp_path / "out", settings | {"curator.model": "big"})
        assert {(is_curation(r.body), r.body["model"]) for r in solver.requests} == {
            (False, "m"),
            (True, "big"),
        }
        settings |= {"curator": {"url": other.url, "model": "big"}}
        skillrise.learn(project(solver), tmp_path / "two", settings)
    assert {each.headers["Authorization"] for each in solver.requests} == {f"Bearer {KEY}"}
    assert [(is_curation(r.body), "Authorization" in r.headers) for r in other.requests] == [
        (True, False)
    ]
    assert not any(KEY in file.read_text() for file in tmp_path.rglob("*") if file.is_file())


def long_skill(folder):
    (folder / "scripts").mkdir(parents=True)
    (folder / "scripts" / "run.py").write_text("raise SystemExit('never run')")
    filler = "".join(f"Step {n}: take care.\n" for n in range(1600))
    text = f"---\nname: old\ndescription: Echoes: well\nversion: 2\n---\nWhisper.\n{filler}"
    (folder / "SKILL.md").write_text(text)
    return text


@pytest.mark.slow
def test_a_long_skill_is_edited_and_compared_with_the_original(project, tmp_path):
    text = long_skill(tmp_path / "old")

    def editor(body):
        if is_curation(body):
            return f"<old_text>Whisper.</old_text><new_text>{RULE}</new_text>"
        assert "Step 1599" in prompt_of(body) or "(empty)" in prompt_of(body)
        if re.search(r"word \w+n please", prompt_of(body)) and len(server.requests) > 31:
            # In the test, words that end in n go the other way.
            flipped = prompt_of(body).replace(RULE, "").replace("Whisper.", RULE)
            return model({"messages": [{"content": flipped}]})
        return model(body)

    with MockServer(editor) as server:
        verdict = skillrise.learn(project(server), tmp_path / "out", skill=tmp_path / "old")
    (skill,) = verdict.skills
    assert [line for line in skill.diff.split("\n")[2:] if line[0] in "+-"][-2:] == [
        "-Whisper.",
        f"+{RULE}",
    ]
    failing = skill.over_original.newly_failing
    assert failing and all(goal.endswith("n please") for goal in failing.values())
    assert skill.over_original.gain.value == pytest.approx(1 - 2 * len(failing) / 24)
    assert (tmp_path / "old/SKILL.md").read_text() == text
    assert "description: Echoes: well\n" in (tmp_path / "out/skills/old/SKILL.md").read_text()
    assert "never run" in (tmp_path / "out/skills/old/scripts/run.py").read_text()
    assert (tmp_path / "out/old.diff").read_text() == f"{skill.diff}\n"
    with pytest.raises(skillrise.InputError, match="one inside the other"):
        learn(project, model, tmp_path / "old" / "out", skill=tmp_path / "old")


@pytest.mark.slow
@pytest.mark.parametrize(("body", "said"), [(RULE, "it helps"), ("Hm.", "no evidence that it")])
def test_a_skill_from_elsewhere_is_measured_on_every_task(project, tmp_path, capsys, body, said):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/SKILL.md").write_text(f"---\nname: mine\ndescription: d\n---\n{body}")
    with MockServer(model) as server:
        assert main(["eval", "--skill", str(tmp_path / "mine"), str(project(server))]) == 0
    assert f"mine: {said}" in capsys.readouterr().out
    assert words_in(server.requests) == set(WORDS) and len(server.requests) == 4 * len(WORDS)
    assert "mine" in skillrise.check(tmp_path / "mine")


@pytest.mark.slow
def test_a_learned_skill_is_measured_again_on_the_same_test(project, tmp_path):
    verdict, requests = learn(project, model, tmp_path / "out")
    with MockServer(model) as server:
        skillrise.evaluate_skill(project(server), verdict.skills[0].path)
    assert words_in(server.requests) == words_in(requests[-96:]) and len(server.requests) == 96


def write_logs(file, questions):
    chats = [
        [{"role": "user", "content": q}, {"role": "assistant", "content": "Ok"}] for q in questions
    ]
    file.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return file


def test_a_skill_from_logs_is_unverified_and_no_secret_reaches_the_model(project, tmp_path):
    logs = write_logs(tmp_path / "logs.jsonl", [f"Job {n}, with key {KEY}" for n in range(7)])
    with MockServer(model) as server:
        verdict = skillrise.learn(project(server, tasks=False), tmp_path / "out", from_logs=logs)
        again = skillrise.learn(tmp_path / "out", tmp_path / "out", from_logs=logs, resume=True)
    sent = json.dumps([each.body for each in server.requests])
    assert len(server.requests) == 2 and KEY not in sent and sent.count("Job ") == 7
    assert verdict.skills[0].conclusion == "unverified" and again == verdict
    skill = read_skill(tmp_path / "out/skills/learned-from-logs")
    assert skill.front["metadata"]["skillrise-verdict"] == "unverified"


@pytest.mark.slow
def test_with_tasks_a_skill_from_logs_is_tested_and_logs_cannot_leak_the_test(project, tmp_path):
    logs = write_logs(tmp_path / "l.jsonl", [f"Echo the word {word} please" for word in WORDS])
    verdict, requests = learn(project, model, tmp_path / "out", {"learn.rounds": 0}, from_logs=logs)
    assert verdict.skills[0].conclusion == "helps"
    read = words_in([each for each in requests if is_curation(each.body)])
    assert len(read) == 30 and not read & words_in([r for r in requests if not is_curation(r.body)])


AGENT = f"""
import os
def solve(task, skill):
    assert os.listdir() == []
    word = task["question"].split()[3]
    taught = bool(skill) and "{RULE}" in (skill / "SKILL.md").read_text()
    said = {{"transcript": "I said " + word}}
    if task["family"] == "a":
        return said | {{"score": taught}}
    return said | {{"answer": word.upper() if taught else word}}
"""


@pytest.mark.slow
def test_the_users_own_agent_can_be_the_solver(project, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    settings = {"solver": {"function": f"{tmp_path}/agent.py:solve", "price": 0.5, "timeout": 20}}
    settings["learn"] = {"attempts": 1, "test_tasks": 8, "validation_tasks": 2, "batch": 2}
    verdict, requests = learn(project, model, tmp_path / "out", settings)
    assert verdict.skills[0].conclusion == "helps"
    ((curation),) = requests
    assert "I said " in prompt_of(curation.body)
    assert (verdict.spent.calls, round(verdict.spent.money, 1)) == (1 + 22, 11)


@pytest.mark.slow
def test_tools_go_to_the_server_in_its_own_format(project, tmp_path):
    def grocer(body):
        *earlier, last = body["messages"]
        goods = re.findall(r"cheaper, (\w+) or (\w+)", body["messages"][1]["content"])[0]
        if last["role"] == "tool":
            assert [c["id"] for c in earlier[2]["tool_calls"]] == [
                earlier[3]["tool_call_id"],
                last["tool_call_id"],
            ]
            assert json.loads(earlier[2]["tool_calls"][0]["function"]["arguments"]) == {
                "item": goods[0]
            }
            return goods[int(last["content"]) < int(earlier[3]["content"])]
        if RULE not in earlier[0]["content"]:
            return "neither"
        functions = [{"name": "price", "arguments": json.dumps({"item": g})} for g in goods]
        assert body["tools"][0]["function"]["name"] == "price"
        return answer(None, "tool_calls", tool_calls=[{"function": each} for each in functions])

    with MockServer(lambda body: (model if is_curation(body) else grocer)(body)) as server:
        settings = {"env": f"{ROOT}/examples/tools.py:Grocer", "learn.test_tasks": 8}
        verdict = skillrise.learn(project(server, tasks=False), tmp_path / "out", settings)
    assert verdict.skills[0].over_no_skill.gain.value == 1


@pytest.mark.slow
def test_a_small_curator_is_trained_for_a_frozen_solver(tmp_path):
    def solver(body):
        places = re.findall(r"open \w+", prompt_of(body).rpartition("Actions:")[2])
        return random.Random(body["seed"]).choice(places)

    with MockServer(solver) as server:
        settings = {"server": {"url": server.url, "model": "m"}, "train.steps": 2}
        run = skillrise.train(SMOKE, tmp_path, settings | {"train.validate_every": 0})
        result = skillrise.evaluate(run, baselines=False)
    trials = [each.trial for each in read_trials(run / "trials/step-000001.jsonl.gz")]
    assert {(c.role, bool(c.ids)) for t in trials for c in t.calls()} == {
        ("solve", False),
        ("curate", True),
    }
    assert all(row["calls"] == 16 and row["grad_norm"] > 0 for row in metrics(run, "train"))
    assert result.row("after RL").columns[0].value == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learn.max_calls 50", "learn.max_calls is too low for one round and the verdict"),
        ("--server.key_variable UNSET_KEY", "UNSET_KEY is not set"),
        (f"--server.api_key {KEY}", "an API key does not belong in a file"),
        (f"--server.url http://me:{KEY}@localhost/v1", "holds a password or a key"),
        ("--curator.url http://localhost/v1", "[curator] has no model"),
        ("--method skillgen", "Use --learn.method"),
        ("--model big", "set by --server.model"),
        ("--train.steps 3", "learn does not read train.steps"),
        ("--env.test_share 0", "no test tasks"),
        ("--skill nowhere", "nowhere"),
        ("--from-logs nowhere", "nowhere"),
        ("--solver.function nowhere.py:f", "no such file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(project, tmp_path, capsys, flags, message):
    with MockServer(model) as server:
        argv = ["learn", str(project(server)), "--out", str(tmp_path / "out"), *flags.split()]
        assert main(argv) == 2
    printed = capsys.readouterr().err
    assert message in printed and KEY not in printed
    assert not server.requests and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_with_a_server_the_starter_needs_no_torch(tmp_path):
    config, _ = skillrise.init("learn", tmp_path)
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'jinja2']));"
        "from skillrise.commands.main import run; run()"
    )
    with MockServer(["<action>K7</action><skill>Guess.</skill>"]) as server:
        for words in (["check", config], ["learn", config, "--out", tmp_path / "out", "--json"]):
            argv = [sys.executable, "-c", program, *words, "--server.url", server.url]
            argv += ["--server.model", "m"]
            done = subprocess.run(argv, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["spent"]["calls"] == len(server.requests)


@pytest.mark.slow
def test_a_filtered_task_costs_only_itself_and_a_wrong_curator_can_be_mended(project, tmp_path):
    def filtering(body):
        if body["model"] == "typo":
            return error(404, "no such model")
        refused = "word b" in prompt_of(body) and not is_curation(body)
        return error(400, "Blocked.", code="content_filter") if refused else model(body)

    with pytest.raises(skillrise.SkillriseError, match="HTTP 404"):
        learn(project, filtering, tmp_path / "out", {"curator.model": "typo"})
    (skill,) = learn(project, filtering, tmp_path / "out", resume=True)[0].skills
    assert skill.conclusion == "helps" and skill.over_no_skill.crashed > 0


def test_the_key_in_use_is_masked_whatever_its_variable_is_called(project, tmp_path, monkeypatch):
    monkeypatch.setenv("LLM", key := "plainwords" * 3)
    logs = write_logs(tmp_path / "logs.jsonl", [f"Try {key} now"])
    with MockServer(model) as server:
        config, settings = project(server, tasks=False), {"server.key_variable": "LLM"}
        skillrise.learn(config, tmp_path / "out", settings, from_logs=logs)
    assert "Try " in prompt_of(server.requests[0].body) and key not in str(server.requests[0].body)


@pytest.mark.parametrize("key", ["server.context_tokens", "learn.max_tokens"])
def test_a_skill_that_cannot_be_measured_costs_nothing(project, tmp_path, key):
    long_skill(tmp_path / "old")
    limit = {"server.context_tokens": 4000, "learn.max_tokens": 80_000}[key]
    with MockServer(model) as server, pytest.raises(skillrise.InputError, match=key):
        skillrise.evaluate_skill(project(server), tmp_path / "old", {key: limit})
    assert not server.requests
