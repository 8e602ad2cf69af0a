"""A classification is recognised, and a skill gets no credit for only naming its labels."""

import csv
import re

import pytest
from mock_server import MockServer

import skillrise
from skillrise.learning.labels import confused_pairs, find_labels, with_labels
from skillrise.learning.solver import Attempt
from skillrise.types import Task

LABELS = ["red", "green", "blue", "grey"]
ROWS = [{"question": f"Item {n}", "answer": LABELS[n % 4], "family": "a"} for n in range(120)]


def labels(answers, question="q"):
    tasks = [Task(str(n), data={"question": question, "answer": a}) for n, a in enumerate(answers)]
    return set(find_labels(tasks).values())


def test_what_counts_as_a_classification():
    assert labels(["Yes"] * 9 + ["yes.", "no"] * 5) == {"Yes", "no"}
    assert not labels(["yes"] * 20)
    assert not labels(map(str, range(20)))
    assert not labels(["a", "b"] * 15 + ["c", "d", "e"])  # a new task may well add one
    assert not labels(str(a + b) for a in range(10) for b in range(10))
    assert labels("12345" * 9) == set("12345")
    assert not labels(["A", "B"] * 10, "Which?\nA. this\nB. that")


def test_banking77_is_one(unpacked):
    with next(unpacked("families").rglob("banking77-test.csv")).open(newline="") as file:
        assert len(labels(row["category"] for row in csv.DictReader(file))) == 77


def test_labels_are_told_unless_the_rules_name_them_all():
    assert with_labels("Say no or yes.", ["yes", "no"]) == "Say no or yes."
    assert with_labels("Know.", ["yes", "no"]) == "Know. The answer is one of: no, yes."
    assert with_labels("Go.", ["a, b", "c"]).endswith('"a, b", "c".')


def test_the_commonest_confusion_comes_first():
    replies = {"1": "B.", "2": "c", "3": "c", "4": "nonsense"}
    attempts = [Attempt(task, reply=reply) for task, reply in replies.items()]
    assert confused_pairs(attempts, dict(zip("12345", "abbac", strict=True))) == [
        ("b", "c"),
        ("a", "b"),
    ]


def colour_blind(body):
    """It must be told the labels, and takes green for red until a skill says otherwise."""
    prompt = body["messages"][-1]["content"]
    if "You maintain" in prompt:
        return "<skill>Look twice.</skill>"
    if "<action>" not in prompt:
        return "Green was missed."
    label = LABELS[int(re.findall(r"Item (\d+)", prompt)[-1]) % 4]
    label = label if "Look twice." in prompt else label.replace("green", "red")
    return f"<action>{label if 'one of: blue, green, grey, red.' in prompt else '?'}</action>"


@pytest.mark.slow
def test_both_arms_are_told_the_labels_and_each_label_is_scored(tmp_path):
    with MockServer(colour_blind) as server:
        config = {"env": ROWS, "server": {"url": server.url, "model": "m"}}
        verdict = skillrise.learn(config, tmp_path, {"env.test_share": 0.4, "learn.attempts": 1})
    scores = {name: (s.baseline_score, s.score) for name, s in verdict.skills[0].labels.items()}
    assert scores == dict.fromkeys(LABELS, (1, 1)) | {"green": (0, 1)}
    assert re.search(r"green +\d+ +0% +100%", str(verdict)) and "told the 4 labels" in str(verdict)
    assert "always answering" not in str(verdict)
    prompts = (each.body["messages"][-1]["content"] for each in server.requests)
    written_from = next(each for each in prompts if "You maintain" in each)
    assert re.findall('Texts with the answer "(.*)"', written_from) == ["green", "red"]


@pytest.mark.slow
@pytest.mark.parametrize("reveal", [True, False])
def test_the_curator_learns_no_label_from_the_test_or_from_hidden_answers(tmp_path, reveal):
    rows = [row | {"split": "train" if n else "test"} for n, row in enumerate(ROWS)]
    rows[0]["answer"] = "violet"
    with MockServer(colour_blind) as server:
        config = {"env": rows, "server": {"url": server.url, "model": "m"}}
        skillrise.learn(config, tmp_path, {"env.reveal_answer": reveal, "learn.rounds": 1})
    (asked,) = (str(each.body) for each in server.requests if "You maintain" in str(each.body))
    assert "violet" not in asked and ("one of" in asked) == reveal


@pytest.mark.slow
def test_a_gain_from_always_giving_one_label_is_called_that():
    rows = [row | {"answer": "red" if n % 4 else "blue"} for n, row in enumerate(ROWS[:40])]
    with MockServer(lambda body: "red" if "Guess." in str(body) else "?") as server:
        config = {"env": rows, "server": {"url": server.url, "model": "m:1b"}}
        verdict = skillrise.evaluate_skill(config, "Guess.\n")
    assert verdict.skills[0].conclusion == "helps"
    assert 'scores 75%, which is not clearly above the 75% of always answering "red"' in str(
        verdict
    )


@pytest.mark.slow
def test_a_form_that_the_curator_copies_back_is_no_rule(tmp_path):
    def script(body):
        prompt = body["messages"][-1]["content"]
        if prompt.endswith("Answer:"):
            return "?"
        if "in the form" in prompt:
            return 'Answer "red" if the text ... Answer "blue" if the text ...'
        return "Red ones are even." if "groups apart" in prompt else "Count."

    rows = [row | {"answer": "blue" if n % 2 else "red"} for n, row in enumerate(ROWS)]
    with MockServer(script) as server:
        config = {"env": rows, "server": {"url": server.url, "model": "m:1b"}}
        (skill,) = skillrise.learn(config, tmp_path).skills
    drafts = "".join(each.body for each in skill.rounds)
    assert "Red ones are even." in drafts and "..." not in drafts


@pytest.mark.slow
def test_the_labels_can_be_withheld():
    with MockServer(colour_blind) as server:
        config = {"env": ROWS[:20], "server": {"url": server.url, "model": "m"}}
        verdict = skillrise.evaluate_skill(config, "Look.\n", {"learn.tell_labels": False})
    assert not verdict.told_labels and "one of" not in str(server.requests)
