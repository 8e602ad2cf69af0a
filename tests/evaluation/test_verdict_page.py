"""`report` and `show` for the folder of `learn` or `eval`, the page in a real browser."""

import re
import shutil

import pytest
from helpers import MARKUP
from mock_server import MockServer

import skillrise
from skillrise.commands.main import main

pytestmark = pytest.mark.slow

RULE = f"Be exact. {MARKUP}"
KEY = "sk-" + "Ab3dEf6hIj9lMn2pQr5tUv8x"
ROWS = [
    {"question": f"Say {n} {MARKUP}\x1b[2J", "answer": n, "split": "test" if n < 30 else "train"}
    for n in range(70)
]


def model(body):
    """The skill wins all but task 7, which is one of the few that are won without it."""
    prompt = body["messages"][-1]["content"]
    if "You maintain" in prompt:
        return f"<skill>{RULE}</skill>"
    if "<action>" not in prompt.rpartition("\n")[2]:
        return f"It was vague. {MARKUP}"
    n = int(re.findall(r"Say (\d+)", prompt)[-1])
    wins = n != 7 if RULE in prompt else n % 10 == 7
    return f"{'Long' * 200} {KEY} <action>{n if wins else MARKUP}</action>"


def config_for(server):
    served = {"url": server.url, "model": "solver-x", "input_price": 2, "output_price": 8}
    return {"env": ROWS, "server": served, "learn": {"attempts": 1, "name": "exact"}}


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    with MockServer(model) as server:
        out = tmp_path_factory.mktemp("page") / "out"
        return out, skillrise.learn(config_for(server), out)


def test_the_page_has_the_verdict_the_revisions_and_regressions_first(learned, visit, tmp_path):
    out, verdict = learned
    page = visit(file := skillrise.report(out, tmp_path / "page.html"))
    assert page.inner_text("h1") == "exact: it helps."
    assert all(str(each) in page.inner_text(".about") for each in (verdict.spent, verdict.date))
    assert "solver-x" in page.inner_text(".about") and "+86.7" in page.inner_text("table")
    headings = page.locator("h2").all_inner_texts()
    assert headings[-3:] == ["Regressions: 1", "Improvements: 27", "Still won: 2"]
    revision = page.locator(".revision").first
    assert "a rule: fixed" in revision.inner_text() and "It was vague." in revision.inner_text()
    revision.get_by_text("What changed").click()
    assert revision.locator("ins").inner_text() == f"+ {RULE}"
    (task,) = page.locator(".task:visible").all()
    before, after = task.locator(".side").all()
    assert task.inner_text().startswith("Say 7 ") and "Expected: 7" in after.inner_text()
    assert before.inner_text().split()[:3] == ["No", "skill", "won"]
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    page.locator(".tasks > summary").nth(1).click()
    assert page.locator(".task:visible").count() == 28
    assert page.locator("img, b, script").count() == 0 and page.title() == "skillrise: exact"
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert KEY not in file.read_text() and str(out) not in file.read_text()


def test_show_prints_the_same_as_text(learned, capsys):
    assert main(["show", str(learned[0])]) == 0
    said = capsys.readouterr().out
    order = ["it helps", "Solver: solver-x", "Revision 1 of exact", "Regressions", "Improvements"]
    assert sorted(order, key=said.index) == order
    assert re.search(r"Say 7 .*\n +No skill: won +\| Skill: lost", said) and "\x1b" not in said


def test_two_versions_are_shown_side_by_side(visit, tmp_path):
    with MockServer(model) as server:
        config = config_for(server)
        skillrise.evaluate_skill(config, "Be vague.\n", against=f"{RULE}\n", out=tmp_path)
    page = visit(skillrise.report(tmp_path))
    assert "the change does harm" in page.inner_text("h1")
    assert page.locator(".side").first.inner_text().startswith("Original")
    assert page.locator("del").inner_text() == f"-{RULE}"


def test_what_cannot_be_shown_is_named(learned, smoke_run, tmp_path):
    out = shutil.copytree(learned[0], tmp_path / "out")
    with pytest.raises(skillrise.InputError, match="Give it alone"):
        skillrise.report([out, smoke_run], tmp_path / "page.html")
    with pytest.raises(skillrise.InputError, match="Remove --step"):
        skillrise.show(out, step=1)
    (out / "result.json").unlink()
    with pytest.raises(skillrise.InputError, match="no verdict yet"):
        skillrise.report(out)
