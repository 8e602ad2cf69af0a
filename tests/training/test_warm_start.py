import json
import re
from itertools import chain, islice, pairwise

import pytest
from helpers import SMOKE, metrics, sample, tiny_policy

import skillrise
from skillrise.common.storage.records import read_trials
from skillrise.models.sampling.written import tokenised
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.demonstrations import read_demonstrations
from skillrise.runtime.runtime import Runtime
from skillrise.runtime.setup import open_setup
from skillrise.training.warm_start import scripted_lessons
from skillrise.types import Call, Choices, Request

CLEAN = '{"prompt": "Où?", "response": "Là\u2028."}\n{"prompt": "b", "response": "c"}\n'


@pytest.mark.slow
def test_the_script_teaches_how_to_follow_a_note_but_not_what_to_write():
    with (
        open_setup(ConfigLoader.from_file(SMOKE).load()) as setup,
        Runtime(setup, policy := tiny_policy()) as runtime,
    ):
        calls = list(
            islice(
                chain.from_iterable(scripted_lessons(runtime, policy.chat, skillrise.Progress())),
                2500,
            )
        )
        training_ids = {task.id for task in setup.splits["train"]}
    assert {re.search(r"Find the (.*)\.", call.prompt)[1] for call in calls} <= training_ids
    for source in (r"Found it in the (\w+)", r"Notes: Look in the (\w+)"):
        notes = [(re.search(source, c.prompt), c.text) for c in calls if c.role == "curate"]
        agree = [found[1] in note for found, note in notes if found]
        assert len(agree) > 300
        assert sum(agree) / len(agree) == pytest.approx(0.2, abs=0.06)
    solves = [
        (re.search(r"Look in the (\w+)", c.prompt), c.text) for c in calls if c.role == "solve"
    ]
    assert {text == f"open {found[1]}" for found, text in solves if found} == {True}


@pytest.mark.parametrize("tags", [("", ""), ("<action>", "</action>")])
def test_a_demonstration_is_restricted_as_a_sampled_call_is(tags):
    policy, choices = tiny_policy(), Choices(("go", "go on", "look"), *tags)
    written = tokenised(
        policy.chat,
        Call("solve", "x", "go on".join(tags)),
        Request("solve", "x", (), 9, 1.0, choices),
    )
    assert policy.chat.decode(written.ids) == written.text
    assert written.chosen == [*range(len(tags[0])), len(tags[0]), len(tags[0]) + 2]
    if not tags[0]:
        calls, _ = sample(
            policy, [Request("solve", "x", (n,), 9, 50.0, choices) for n in range(30)]
        )
        sampled = next(call for call in calls if call.text == "go on")
        assert (written.ids, written.allowed) == (sampled.ids, sampled.allowed)


@pytest.mark.slow
def test_a_model_learns_the_users_demonstrations(tmp_path):
    prompt = "Rewrite the notes so that they help with the next task.\n"
    rows = [
        {"prompt": f"{prompt}{n}\nResult: {r}", "response": "Hi"}
        for n in range(9)
        for r in ("success", "failure")
    ]
    (tmp_path / "shown.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = {"warm_start.data": tmp_path / "shown.jsonl", "warm_start.steps": 40}
    run = skillrise.train(
        SMOKE, tmp_path / "run", settings | {"train.steps": 1, "model.tuning": "full"}
    )
    (row,) = metrics(run, "warm start")
    assert row["losses"][-1] < 0.1 < 4 < row["losses"][0]
    records = read_trials(run / "trials" / "step-000001.jsonl.gz")
    documents = [curation.document for record in records for curation in record.trial.curations]
    assert documents.count("Hi") > len(documents) / 2


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\n \n\n\ufeff").encode(),
        CLEAN.replace("prompt", "Prompt").replace("response", "completion").encode(),
        CLEAN.replace(
            '"prompt": "b", "response": "c"',
            '"messages": [{"role": "user", "content": "b"}, {"role": "Assistant", "content": "c"}]',
        ).encode(),
    ],
)
def test_ordinary_variants_of_a_file_read_the_same(tmp_path, content):
    (tmp_path / "d.jsonl").write_bytes(content)
    calls = read_demonstrations(tmp_path / "d.jsonl").values()
    assert [(call.prompt, call.text) for call in calls] == [("Où?", "Là\u2028."), ("b", "c")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"prompt": "a",', "line 3: not valid JSON"),
        (b'{"prompt": "a"}', 'line 3: no text for "response"'),
        (b'{"prompt": 3, "response": "a"}', 'line 3: no text for "prompt"'),
        (b'{"prompt": "\\ud800", "response": "a"}', "line 3: .*surrogate"),
        (b'["a", "b"]', "line 3: not a JSON object"),
        (b'{"messages": [{"role": "system", "content": "a"}]}', "line 3: the messages have"),
        (b'{"prompt": "\xe9"}', "line 3: not UTF-8"),
    ],
)
def test_a_bad_line_is_named_before_any_model_loads(tmp_path, no_model, line, message):
    (tmp_path / "d.jsonl").write_bytes(CLEAN.encode() + line)
    with pytest.raises(skillrise.InputError, match=f"d.jsonl, {message}"):
        skillrise.train(SMOKE, tmp_path / "run", {"warm_start.data": tmp_path / "d.jsonl"})


def lessons(count, model_acts=False, **settings):
    given = {"env.first_turns": 5, "warm_start.batch_episodes": 2, **settings}
    with (
        open_setup(ConfigLoader.from_file(SMOKE).override(given).load()) as setup,
        Runtime(setup, policy := tiny_policy()) as runtime,
    ):
        made = scripted_lessons(runtime, policy.chat, skillrise.Progress(), model_acts)
        return list(islice(made, count))


def test_a_lesson_is_one_whole_episode_with_its_rewrite():
    for calls in (found := lessons(24)):
        turns = [call for call in calls if call.role == "solve"]
        assert [call.prompt.count("\n> ") for call in turns] == list(range(len(turns)))
        assert all(f"> {a.text}\n" in b.prompt for a, b in pairwise(calls))
    assert max(map(len, found)) > 3


@pytest.mark.slow
def test_in_its_own_steps_the_model_acts_and_is_taught_the_scripts_action():
    found = [[call for call in calls if call.role == "solve"] for calls in lessons(48, True)]
    pairs = [pair for turns in found for pair in pairwise(turns)]
    assert sum(f"> {a.text}\n" not in b.prompt for a, b in pairs) > len(pairs) / 2
    for call in chain(*found):
        assert f"> {call.text}\n" not in call.prompt  # it never opens a place again
        if note := re.search(r"Look in the (\w+)", call.prompt):
            assert call.text == f"open {note[1]}"


def test_after_a_random_start_the_scripts_action_is_still_what_is_taught():
    def first_turns(share):
        settings = {"warm_start.random_start_share": share, "warm_start.whole_sequences": True}
        found = [[c for c in calls if c.role == "solve"] for calls in lessons(48, **settings)]
        return found[::3]

    def strays(turns):
        return [f"> {a.text}\n" not in b.prompt for a, b in pairwise(turns)]

    scripted, random = first_turns(0.0), first_turns(1.0)
    assert [turns[0].text for turns in random] == [turns[0].text for turns in scripted]
    assert not any(any(strays(turns)) for turns in scripted)
    assert sum(any(strays(turns)[:1]) for turns in random) > len(random) / 3
    assert not any(any(strays(turns)[1:]) for turns in random)


def test_a_retried_task_gives_the_curator_failures_to_note():
    settings = {"warm_start.retry_share": 1.0, "warm_start.documents": "revisions"}
    notes = [
        c
        for c in chain(*lessons(48, **settings | {"agent.max_curate_tokens": 40}))
        if c.role == "curate"
    ]
    for call in notes:
        place = re.search(r"> open (\w+)", call.prompt)[1]
        assert place in call.text and call.text.startswith(
            "Not" if "Empty" in call.prompt else "Look"
        )
    assert any("," in call.text for call in notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"warm_start.own_steps": 999}, "more than warm_start.steps"),
        ({"warm_start.random_start_share": 1, "agent.restrict_actions": False}, "allowed actions"),
        ({"env": "personal", "warm_start.documents": "revisions"}, "example_revision"),
    ],
)
def test_a_warm_start_that_cannot_work_is_refused(settings, message, tmp_path, no_model):
    with pytest.raises(skillrise.InputError, match=message):
        skillrise.train(SMOKE, tmp_path, settings)
