"""benchmarks/learn_sets.py, against a scripted model."""

import csv
import json
import re
import runpy

import pytest
from helpers import ROOT
from mock_server import MockServer

RULE = "Answer in capitals."


def script(body):
    prompt = body["messages"][-1]["content"]
    if not prompt.endswith("Answer:"):
        return f"```\n{RULE}\n```" if "```" in prompt else RULE
    word = re.findall(r"Question: (\w+)", prompt)[-1]
    return word.upper() + "!" * (RULE in prompt)


@pytest.mark.slow
def test_each_method_keeps_to_the_limit_and_plays_the_same_test(tmp_path, monkeypatch):
    pytest.importorskip("gepa")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    rows = [(f"w{n}", f"W{n}!", "negation") for n in range(100)]
    with (tmp_path / "families-all.csv").open("w") as file:
        csv.writer(file).writerows([("question", "answer", "family"), *rows])
    main = runpy.run_path(str(ROOT / "benchmarks" / "learn_sets.py"))["main"]
    places = [f"--{name}={tmp_path}" for name in ("data", "out", "results")]
    for method, won, arms in (("race", "1", 2), ("gepa", "1", 1), ("random", "0", 1)):
        with MockServer(script) as server:
            main([*places, "--url", server.url, "--sets", "negation", "--methods", method])
        result = json.loads((tmp_path / f"negation/{method}-0.json").read_text())
        assert result["wins"] == won * 60 and result["chars"] >= len(RULE)
        assert len(server.requests) - arms * 60 == result["calls"] <= 150
        searched = " ".join(str(each.body) for each in server.requests[: result["calls"]])
        assert all(int(n) >= 60 for n in re.findall(r"\bw(\d+)", searched))


def test_the_commonest_answer_is_counted_in_the_test_alone(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    answers = ["yes"] * 35 + ["no"] * 65
    rows = [(f"w{n}", answer, "negation") for n, answer in enumerate(answers)]
    with (tmp_path / "families-all.csv").open("w") as file:
        csv.writer(file).writerows([("question", "answer", "family"), *rows])
    main = runpy.run_path(str(ROOT / "benchmarks" / "learn_sets.py"))["main"]
    places = [f"--{name}={tmp_path}" for name in ("data", "results")]
    main([*places, "--url", "unused", "--sets", "negation", "--methods", "majority"])
    assert json.loads((tmp_path / "negation/majority-0.json").read_text())["wins"].count("1") == 35
