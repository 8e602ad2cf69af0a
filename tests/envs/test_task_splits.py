"""Splits that leak nothing, that hardly move, and that a stored folder keeps."""

import csv
import json
import random
from collections import Counter

import pytest
from helpers import ROOT

import skillrise
from skillrise.envs.task_files.config import TaskFileConfig
from skillrise.envs.task_files.loading import load_tasks
from skillrise.runtime.config_loader import ConfigLoader
from skillrise.runtime.setup import open_setup

RNG = random.Random(0)
NAMES = ["".join(RNG.choices("abcdefghiklmnoprstu", k=7)) for _ in range(400)]


def write(path, rows):
    with path.open("w", newline="") as file:
        header = ["question", "answer", "family", "split"][: len(rows[0])]
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture
def homes(tmp_path):
    def homes(rows, **settings):
        file = load_tasks(write(tmp_path / "t.csv", rows), TaskFileConfig(**settings))
        return {t.data["question"]: split for split, own in file.splits.items() for t in own}

    return homes


COPIES = {
    "endings": [f"What is the code of {{}}{end}" for end in ("?", ".", "!", "...", "")],
    "politeness": [
        "Name the code of {}",
        "Please name the code of {}",
        "Hi! Name the code of {} :)",
    ],
    "paraphrases": ["What is the code of {}?", "{}'s code?", "Tell me which code {} has"],
    "marks": [f"Code of {{}} (take {k})" for k in range(4)],
    "accents": ["Le côté de {} ?", "LE COTE DE {}", "«Le côté de {}»"],
    "chinese": ["{}的代码是什么", "{}的代码是什么。", "请问{}的代码是什么"],
}


@pytest.mark.parametrize("family", ["inferred", "one", "by wording"])
@pytest.mark.parametrize("answers", [20, 2])
@pytest.mark.parametrize("kind", COPIES)
def test_near_duplicates_with_one_answer_share_a_split(homes, kind, answers, family):
    rows = [
        (wording.format(name), k % answers, {"inferred": "", "one": "f"}.get(family, f"f{w}"))
        for k, name in enumerate(NAMES[:20])
        for w, wording in enumerate(COPIES[kind])
    ]
    found = homes(rows)
    splits = [{found[wording.format(name)] for wording in COPIES[kind]} for name in NAMES[:20]]
    assert Counter(map(tuple, splits)) == {("train",): 13, ("validation",): 3, ("test",): 4}


def test_a_few_copies_among_other_questions_are_found(homes):
    pairs = [
        ("Who wrote the novel Middlemarch?", "Who wrote the famous novel Middlemarch?"),
        ("Which river flows through Vienna today?", "Which rivre flows through Vienna today?"),
        ("17. Capital of Peru?", "18. Capital of Peru?"),
    ]
    rows = [(f"Spell {name}", name) for name in NAMES[:60]]
    rows += [(question, f"a{k}") for k, pair in enumerate(pairs) for question in pair]
    for seed in range(12):
        found = homes(rows, split_seed=seed)
        assert [found[first] for first, _ in pairs] == [found[second] for _, second in pairs]


@pytest.mark.parametrize(
    "question",
    [
        lambda k: f"Is {k} the number that we want?",
        lambda k: f"Please route this ticket on {NAMES[k % 10]} from {NAMES[k + 10]} for us",
        lambda k: "Is this balanced? " + f"{k:08b}".replace("0", "(").replace("1", ")"),
    ],
)
def test_rows_of_one_template_are_no_duplicates(homes, question):
    found = homes([(question(k), k % 10) for k in range(100)])
    assert Counter(found.values()) == {"train": 70, "validation": 10, "test": 20}
    assert len({k % 10 for k in range(100) if found[question(k)] == "train"}) == 10


def test_a_split_column_cannot_put_a_rewording_in_the_test(homes):
    rows = [
        (f"Code of {n}?", n, "f", "train" if k < 6 else "test") for k, n in enumerate(NAMES[:9])
    ]
    found = homes([*rows, (f"Code of {NAMES[0]}!", NAMES[0], "f", "test")])
    assert found == {row[0]: row[3] for row in rows}


WORDINGS = ["Convert {} miles to metres", "Is {} a prime number?", "Spell {} backwards for me"]
GROWING = {
    "clusters": lambda k: (f"{WORDINGS[k % 3].format(k)} {NAMES[k % 7]} {NAMES[k % 11 + 7]}", k),
    "small families": lambda k: (f"Task {k}", k, f"f{k % 14}"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", GROWING)
def test_a_new_row_moves_few_tasks(homes, kind):
    rows = [GROWING[kind](k) for k in range(150)]
    before = homes(rows[:130])
    for size in range(131, 151):
        after = homes(rows[:size])
        moved = sum(after[question] != split for question, split in before.items())
        assert len(after) == size and moved <= (2 if kind == "clusters" else 6)
        before = after


OLD_TABLES = {
    "copies": [(w.format(name), name) for name in NAMES[:20] for w in COPIES["endings"]],
    "clusters": [GROWING["clusters"](k) for k in range(100)],
    "small families": [GROWING["small families"](k) for k in range(130)],
    "lists": [(f"Name {k}", f'["a{k}", "b"]') for k in range(20)],
}
# What skillrise computed for them before it had `rules_version`.
OLD_DIGESTS = {
    "copies": "a84bf496cef4",
    "clusters": "8791c57052ef",
    "small families": "6e846f989b67",
    "lists": "cc3e61725b3f",
}


@pytest.mark.parametrize("manifest", ["run.json", "learn.json"])
@pytest.mark.parametrize("name", OLD_TABLES)
def test_a_stored_folder_keeps_its_tasks_and_splits(tmp_path, name, manifest):
    data = write(tmp_path / "t.csv", OLD_TABLES[name])
    env = {"name": "questions", "data": str(data), "question_column": "question", "split_seed": 0}
    (tmp_path / manifest).write_text("{}")
    lines = (f"{key} = {json.dumps(value)}" for key, value in env.items())
    (tmp_path / "config.toml").write_text("\n".join(["[env]", *lines]))
    resumed = ConfigLoader.from_target(data).with_defaults_of({"env": env})
    for loader in (
        ConfigLoader.from_stored({"env": env}, tmp_path / manifest),
        ConfigLoader.from_file(tmp_path / "config.toml"),
        resumed,
    ):
        with open_setup(loader.load()) as setup:
            assert setup.tasks_digest == OLD_DIGESTS[name]
    (tmp_path / manifest).unlink()
    assert ConfigLoader.from_file(tmp_path / "config.toml").load().env.rules_version == 2


@pytest.mark.slow
def test_the_fillings_of_templates_that_share_a_label_are_separate_tasks():
    report = skillrise.check(ROOT / "tests/cases/tickets/learn.toml")
    assert "96 tasks in 1 family: 39 train, 19 validation, 38 test" in report


def test_a_few_questions_with_many_copies_still_fill_every_split(homes):
    rows = [(f"Spell {name}{end}", name) for name in NAMES[:10] for end in ("", "?", ".", "!")]
    assert set(homes(rows).values()) == {"train", "validation", "test"}
