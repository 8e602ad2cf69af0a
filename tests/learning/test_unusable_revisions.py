"""A verdict tells revisions that failed their test from those that could not be tested."""

import pytest
from mock_server import MockServer

import skillrise
from skillrise.learning.context import Round, judged
from skillrise.learning.verdict import SkillVerdict

ROWS = [{"question": f"Say {n}", "answer": n, "family": "a"} for n in range(20)]


@pytest.mark.slow
def test_replies_without_tags_are_counted_also_from_the_stored_result(tmp_path):
    with MockServer(["<action>no</action>"]) as server:
        config = {"env": ROWS, "server": {"url": server.url, "model": "m"}}
        verdict = skillrise.learn(config, tmp_path, {"learn.rounds": 2, "learn.attempts": 1})
    for text in (str(verdict), skillrise.check(tmp_path)):
        assert "1 of 2 revisions could not be used" in text
        assert "The cause: no complete pair of <skill> tags." in text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ('a passage is not in the skill: "Rule {}"', "a passage is not in the skill"),
        ("4,00{} characters, over the limit of 4,000", "over the limit of 4,000"),
    ],
)
def test_faults_that_differ_only_in_their_particulars_are_one_cause(fault, cause):
    def text(*rounds):
        return "\n".join(SkillVerdict("s", None, "no evidence", rounds).lines(0.95))

    tested, skipped = Round(4, False, "dropped", "Be brief."), Round(5, False, "skipped")
    faults = ("no edit", fault.format(1), fault.format(2))
    said = text(*(judged(n, each, False, "") for n, each in enumerate(faults)), tested, skipped)
    assert "3 of 4 revisions could not be used" in said
    assert f"The commonest cause, in 2: {cause}." in said
    assert "could not be used" not in text(tested, skipped)
