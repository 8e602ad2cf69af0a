"""Did my change help? One version of a skill against another, also in CI."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from markdown_it import MarkdownIt
from mock_server import MockServer, cut_off, error
from ruamel.yaml import YAML

import skillrise
from skillrise.commands.main import main
from skillrise.learning.evidence import detectable_gain, tasks_needed

pytestmark = pytest.mark.slow

MARKUP = "@someone [a](http://x) <b> ``` | *"


def model(body):
    """A skill "Know N." wins the first N tasks."""
    prompt = body["messages"][-1]["content"]
    if "<old_text>" in prompt:
        return "<old_text>Know 20.</old_text><new_text>Know 99.</new_text>"
    if "<action>" not in prompt:
        return "It knows too little."
    n, known = int(re.findall(r"Say (\d+)", prompt)[-1]), re.search(r"Know (\d+)", prompt)
    return f"<action>{n if known and n < int(known[1]) else 'no'}</action>"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Say {n} {MARKUP},{n}\n" for n in range(60))
    (tmp_path / "t.csv").write_text(f"question,answer\n{rows}")
    for known in (20, 22, 50):
        (tmp_path / f"v{known}").mkdir()
        text = f"---\nname: v{known}\ndescription: d\n---\nKnow {known}.\n"
        (tmp_path / f"v{known}/SKILL.md").write_text(text)

    def run(line):
        with MockServer(model) as server:
            (tmp_path / "c.toml").write_text(
                f'env = "t.csv"\n[server]\nurl = "{server.url}"\nmodel = "m"\n[learn]\nattempts = 1'
            )
            code = main(line.split())
        return code, "".join(capsys.readouterr()), len(server.requests)

    return run


def test_two_versions_are_paired_on_every_task_and_nothing_else_is_played(run):
    code, said, calls = run("eval c.toml --skill v50 --against v20")
    assert (code, calls) == (0, 120) and "v50: the change helps." in said
    assert "Against the original: score 33.3% -> 83.3% on 60 test tasks" in said
    assert "-Know 20.\n+Know 50." in said


@pytest.mark.parametrize(
    ("new", "old", "codes"), [(50, 20, [0, 0]), (22, 20, [0, 3]), (20, 50, [3, 3])]
)
def test_fail_on_has_an_exit_code_of_its_own(run, new, old, codes):
    line = f"eval c.toml --skill v{new} --against v{old} --out out --fail-on"
    assert [run(f"{line} {on}")[0] for on in ("harms", "no-gain")] == codes


@pytest.mark.parametrize("broken", [cut_off("Hm " * 2000), error(400, "Invalid character")])
def test_a_change_that_breaks_the_attempts_fails_the_check(run, broken):
    def script(body):
        is_broken = "Know 99." in str(body) and re.search(r"Say \d*[1-9] ", str(body))
        return broken if is_broken else model(body)

    run("eval c.toml --skill v50 --dry-run")
    with MockServer(script) as server:
        settings = {"server.url": server.url, "server.retries": 0}
        verdict = skillrise.evaluate_skill("c.toml", "Know 99.\n", settings, against="Know 60.\n")
    assert verdict.skills[0].conclusion == "no evidence" and verdict.fails("harms")


def test_a_key_that_a_change_removes_is_shown_nowhere(run, tmp_path):
    with (tmp_path / "v20/SKILL.md").open("a") as file:
        file.write("Use " + (key := "sk-" + "Ab3dEf6hIj9lMn2pQr5tUv8x"))
    said = run("eval c.toml --skill v50 --against v20 --out out --markdown")[1]
    said += run("learn c.toml --skill v20 --out learned --markdown")[1] + run("show learned")[1]
    files = [*map(skillrise.report, ("out", "learned")), tmp_path / "out/result.json"]
    assert "Use [secret]" in said and key not in said + "".join(f.read_text() for f in files)


def test_the_summary_is_markdown_in_which_a_task_stays_text(run):
    code, said, _ = run("eval c.toml --skill v20 --against v50 --markdown")
    html = MarkdownIt("commonmark").enable("table").render(said[said.index("###") :])
    assert code == 0 and "<h3>v20: the change does harm" in html and ">-50.0</td>" in html
    outside_code = re.sub(r"(?s)<pre>.*?</pre>", "", html)
    assert "@someone" in html and not re.search("@someone|<a |<b>", outside_code)


def test_a_test_that_is_too_small_says_how_many_tasks_it_needs(run):
    said = run("eval c.toml --skill v22 --against v20")[1]
    assert int(re.search(r"takes roughly ([\d,]+) test tasks", said)[1].replace(",", "")) > 60
    needed = tasks_needed(0.3, 1)
    assert detectable_gain(needed, 1) <= 0.3 < detectable_gain(needed - 1, 1)


def test_the_headline_of_a_revision_is_about_the_original(run, tmp_path):
    code, said, _ = run("learn c.toml --skill v20 --out out --env.test_share 0.4 --fail-on no-gain")
    assert code == 0 and "v20: the change helps.\n  Against the original" in said
    (skill,) = json.loads((tmp_path / "out/result.json").read_text())["skills"]
    assert skill["over_no_skill"]["gain"]["value"] > skill["over_original"]["gain"]["value"] > 0


def test_a_skill_that_needed_no_change_shows_no_gain(run):
    code, said, _ = run("learn c.toml --skill v50 --out out --learn.rounds 1 --fail-on no-gain")
    assert code == 3 and "no evidence that the change helps" in said


def test_a_split_column_is_obeyed_and_a_quoted_task_is_no_test(run, tmp_path):
    rows = (f"Say {n} for me please,{n},{'test' if n < 20 else 'train'}\n" for n in range(60))
    (tmp_path / "t.csv").write_text("".join(["question,answer,split\n", *rows]))
    with (tmp_path / "v20/SKILL.md").open("a") as file:
        file.write("To Say 3 for me please, answer 3.\n")
    assert "on 19 test tasks" in run("eval c.toml --skill v50 --against v20")[1]


def test_a_folder_holds_one_comparison(run):
    assert run("eval c.toml --skill v50 --against v20 --out out")[0] == 0
    code, said, calls = run("eval c.toml --skill v50 --against v22 --out out")
    assert (code, calls) == (2, 0) and "other --against" in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--against v20", "add --skill"),
        ("--skill v50 --against nowhere", "nowhere"),
        ("--skill v50 --json --markdown", "only one of"),
        ("--skill v50 --dry-run --fail-on harms", "no verdict"),
    ],
)
def test_bad_flags_cost_nothing(run, flags, message):
    code, said, calls = run(f"eval c.toml {flags}")
    assert (code, calls) == (2, 0) and message in said


def test_the_manuals_workflow_fails_a_harmful_pull_request(run, tmp_path):
    page = (ROOT / "docs/guides/test-a-change.md").read_text()
    steps = YAML().load(re.search(r"(?s)```yaml\n(.*?)```", page)[1])["jobs"]["skill"]["steps"]
    git = "git -c user.name=t -c user.email=t@example.com"
    history = (
        f"mkdir -p skills/my-skill; cp v{known}/* skills/my-skill; git add skills; {git} commit -mx"
        for known in (50, 20)
    )
    subprocess.run(["bash", "-ec", "; ".join(["git init", *history])], check=True)
    env = os.environ | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary.md"}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    with MockServer(model) as server:
        Path("learn.toml").write_text(f'env = "t.csv"\n[server]\nurl = "{server.url}"\nmodel = "m"')
        lines = [each["run"] for each in steps if "skillrise" in each.get("run", "")]
        codes = [subprocess.run(["bash", "-ec", each], env=env).returncode for each in lines]
    assert codes == [3, 0] and "does harm" in Path("summary.md").read_text()
    assert "Regressions: 30" in Path(steps[-1]["with"]["path"]).read_text()


def test_python_takes_both_versions_as_text(run):
    run("eval c.toml --skill v50 --dry-run")
    with MockServer(model) as server:
        settings = {"server.url": server.url}
        verdict = skillrise.evaluate_skill("c.toml", "Know 5.\n", settings, against="Know 40.\n")
    assert verdict.fails("harms") and [r["against"] for r in verdict.records()] == ["original"]
