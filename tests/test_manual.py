"""The manual says what the code does, and its first pages work as they are written."""

import ast
import csv
import pkgutil
import re
import shlex
import subprocess

import pytest
from helpers import ROOT, metrics
from mock_server import MockServer

import skillrise
from skillrise.commands.main import main
from skillrise.methods import known_methods

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# The real model takes half an hour, so a tiny one stands in.
SMALL = "--model tiny:llama --warm_start.steps 1 --warm_start.batch_calls 2 --train.steps 1 "
SMALL += "--train.groups 1 --train.trials 2 --eval.sequences 2 --eval.tasks 2"


def examples(page):
    return [code for kind, code in BLOCK.findall((DOCS / page).read_text()) if kind == "python"]


def run_line(line, url):
    program, *words = shlex.split(line, comments=True)
    if program == "pip":  # tests/commands/test_installed.py installs the package
        return
    if program != "skillrise":
        subprocess.run(line, shell=True, check=True)
        return
    if words[:2] == ["train", "families.toml"]:
        words += SMALL.split()
    assert main(words) == 0, line
    if words == ["init", "learn"]:  # the real model takes minutes
        with open("learn.toml", "a") as config:
            config.write(f'[server]\nurl = "{url}"\nmodel = "stand-in:360m"\n')


def archivist(body):
    """Names the starter's files rightly once it has seen an example."""
    with (ROOT / "examples/learn.csv").open() as file:
        names = {row["question"]: row["answer"] for row in csv.DictReader(file)}
    *examples, asked = re.findall("(?:Question|Input): (.*)", body["messages"][-1]["content"])
    return names[asked] if examples else "file.pdf"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "ends_with"),
    [
        ("README.md", "archive-file-names: it helps."),
        ("docs/start/first-skill.md", "skillrise-verdict: helps"),
        ("docs/start/first-training-run.md", "skillrise eval runs/mine"),
    ],
)
def test_the_first_steps_work_as_written(page, ends_with, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with MockServer(archivist) as server:
        for kind, code in BLOCK.findall((ROOT / page).read_text()):
            if kind == "python":
                exec(code, {})
            for line in code.splitlines() if kind == "sh" else ():
                run_line(line, server.url)
    assert ends_with in capfd.readouterr().out


def test_the_public_surface_is_what_the_manual_lists():
    page = (DOCS / "reference/commands.md").read_text()
    for name in skillrise.__all__:
        assert getattr(skillrise, name).__name__ == name
        assert re.search(rf"`{name}[`(]", page), name


def test_what_the_manual_names_in_a_submodule_stays_there():
    text = "".join(page.read_text() for page in PAGES)
    for name in ("types.Download", "cache.data_folder", "envs.builtin.gymnasium.Gymnasium"):
        assert f"{name}`" in text and pkgutil.resolve_name(f"skillrise.{name}")


def test_the_manual_defines_every_metric(smoke_run):
    logged = {name for row in metrics(smoke_run) for name in row} - {"kind", "step"}
    section = (DOCS / "reference/files-and-metrics.md").read_text().partition("\n## Metrics")[2]
    defined = set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE))
    assert defined == logged | {"play_seconds", "update_seconds"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("reference/commands.md", "Step 3, group 0"),
        ("guides/skill-library.md", "flaky-tests Fix the seed and the clock"),
    ],
)
def test_the_python_examples_run(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples(page)[0], {})
    assert printed in capsys.readouterr().out


@pytest.mark.slow
def test_the_example_of_learn_runs(tmp_path, monkeypatch, capsys):
    def model(body):
        prompt = body["messages"][-1]["content"]
        if "You maintain a skill" in prompt:
            return "<skill>End with c.</skill>"
        cents = 100 * int(re.findall(r"Say (\d+)", prompt)[-1])
        return f"<action>{cents}{'c' * ('End with c.' in prompt)}</action>"

    monkeypatch.chdir(tmp_path)
    with MockServer(model) as server:
        code = examples("reference/commands.md")[1]
        exec(code.replace("http://localhost:8000/v1", server.url), {})
    assert "cents: it helps." in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("number", "starter"), [(0, "custom"), (1, "tools")])
def test_the_manuals_environments_are_the_starters_and_are_sound(number, starter):
    file = ROOT / "examples" / f"{starter}.py"
    assert examples("guides/own-environment.md")[number] == file.read_text()
    assert "the expert wins" in skillrise.check(file)


def test_an_environment_takes_under_30_lines():
    assert examples("guides/own-environment.md")[0].count("\n") < 30


def test_the_manuals_method_is_the_starter():
    assert (ROOT / "examples/own-method.py").read_text() in examples("guides/own-method.md")


def test_the_manual_lists_every_method_once():
    lines = (DOCS / "methods/by-paper.md").read_text().splitlines()
    for name in known_methods():
        assert sum(line.startswith(f"| `{name}` |") for line in lines) == 1, name


@pytest.mark.slow
def test_troubleshooting_quotes_real_messages():
    trees = (ast.parse(file.read_text()) for file in (ROOT / "src").rglob("*.py"))
    texts = [n.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Constant)]
    source = "\n".join(text for text in texts if isinstance(text, str))
    cells = re.findall(r"^\| (`.*?) \|", (DOCS / "troubleshooting.md").read_text(), re.MULTILINE)
    quotes = re.findall(r"`(.+?)`", " ".join(cells))
    assert quotes and [quote for quote in quotes if quote not in source] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
