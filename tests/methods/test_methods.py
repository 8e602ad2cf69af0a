"""Each baseline's rule against a case worked by hand, and what each one really plays."""

import math
import re

import pytest
from helpers import ROOT, SMOKE, Notes, metrics, scripted_agent
from hypothesis import given
from hypothesis import strategies as st
from test_credit import WORKED_REWARDS, make_trial, table

import skillrise
from skillrise.envs import find_environment
from skillrise.envs.sequences import training_sequences
from skillrise.methods import find_method, known_methods
from skillrise.methods.baselines.ppo import gae
from skillrise.runtime.metrics import trial_metrics
from skillrise.types import Call, Curation, Ending, Episode, Task, Trial, Turn

HOUSE = find_environment("house")
(TASKS,) = training_sequences(HOUSE(HOUSE.Config()).tasks("train"), 1, 3, (0,))
ONE_STEP = {"train.steps": 1, "train.validate_every": 0, "warm_start.steps": 0}
NEEDS = {"memory": {"env": "personal"}}
FROZEN = {"server.url": "http://127.0.0.1:9/v1", "server.model": "never-asked"}


def method(name, **settings):
    return find_method(name)(find_method(name).Config(**settings))


def targets(samples):
    return [sample.targets[0] for sample in samples]


def alone(rewards):
    return [make_trial(n, [reward]) for n, reward in enumerate(rewards)]


def episode(won, *results, document="", allowed=(None,)):
    """A result of None is a malformed turn."""
    turns = (
        Turn(Call("solve", "", "", ids=(1,) * len(allowed), allowed=allowed), r and "go", r or "?")
        for r in results
    )
    return Episode(
        Task("t"), document, "", "hall", tuple(turns), Ending.WON if won else Ending.LOST
    )


def play_group(name, script, trials=6, tasks=TASKS, **settings):
    with scripted_agent(script, prompts="terse") as (agent, scheduler):
        group = scheduler.run(method(name, **settings).play_group(agent, tasks, trials, (0,)))
    return group, agent.sampler.requests


def searcher(request):
    """Opens the first place on offer, and writes a note that names its own key."""
    if request.role == "curate":
        return f"note {request.key[1:3]}"
    return request.prompt.rpartition("Actions: ")[2].partition(" | ")[0]


def test_grpo():
    # The mean is 2.5, and the sample standard deviation 5.
    found = targets(method("grpo").credit(alone([10, 0, 0, 0])))
    assert found == pytest.approx([1.5, -0.5, -0.5, -0.5])


def test_rloo():
    found = targets(method("rloo").credit(alone([10, 10, 0, 0])))
    assert found == pytest.approx([20 / 3, 20 / 3, -20 / 3, -20 / 3])
    assert targets(method("rloo").credit(alone([10]))) == [0]


def test_raw_history_credits_each_task_apart():
    group = [make_trial(0, [10, 0]), make_trial(1, [10, 10])]
    assert targets(method("raw-history").credit(group)) == [0, -5, 0, 5]


def test_gigpo():
    plays = [episode(True, "den", "end"), episode(False, "den", "end"), episode(True, "end")]
    found = targets(method("gigpo").credit([Trial((each,)) for each in plays]))
    # Episodes: 10, 0, 10. In the hall: 9.5, 0, 10, with mean 6.5. In the den: 10, 0.
    assert found == pytest.approx(
        [10 / 3 + 3, 10 / 3 + 5, -20 / 3 - 6.5, -20 / 3 - 5, 10 / 3 + 3.5]
    )


def test_gigpo_takes_a_malformed_turn_to_have_left_the_world_alone():
    found = targets(method("gigpo").credit([Trial((episode(True, None, "end"),))]))
    assert found == pytest.approx([-0.25 - 0.5, 0.25])


def test_lamer():
    group = [make_trial(n, row) for n, row in enumerate([[10], [0, 10], [0, 0, 10], [0, 0, 0]])]
    found = {each.call.text: each.targets[0] for each in method("lamer").credit(group)}
    # First attempts: 10, 6, 3.6, 0. Second: 10, 6, 0. Third: 10, 0.
    expected = {
        ("solve", 0): [5.1, 1.1, -1.3, -4.9],
        ("solve", 1): [14 / 3, 2 / 3, -16 / 3],
        ("solve", 2): [5, -5],
        ("curate", 0): [2.8, 0.4, -3.2],
        ("curate", 1): [3, -3],
    }
    assert found == pytest.approx(
        {
            repr((role, n, k, 0)): value
            for (role, k), values in expected.items()
            for n, value in enumerate(values, start=4 - len(values))
        }
    )


def test_ppo():
    won, lost = episode(True, "a", "b", allowed=(None, (1,))), episode(False, None)
    calls = [turn.call for turn in (*won.turns, *lost.turns)]
    values = dict(zip(map(id, calls), [(4, 0), (7, 0), (3,)], strict=True))
    groups = [[Trial((won,)), Trial((lost,))]]
    (samples,) = method("ppo", whiten=False).credit_with(groups, values)
    assert [each.targets for each in samples[::2]] == [(6, 0), (3, 0), (-3.5,)]
    assert [(each.targets[0], each.old_values[0]) for each in samples[1::2]] == [
        (10, 4),
        (10, 7),
        (0, 3),
    ]
    (samples,) = method("ppo").credit_with(groups, values)
    std = math.sqrt(21)  # of 6, 3 and -3, whose mean is 2
    assert targets(samples[::2]) == pytest.approx([4 / std, 1 / std, -5 / std - 0.5])


@given(st.lists(st.floats(-5, 5), max_size=6), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_its_definition(values, discount, lam):
    ahead = [discount * value for value in values[1:]] + [10]
    deltas = [later - value for value, later in zip(values, ahead, strict=False)]
    expected = [
        sum((discount * lam) ** n * delta for n, delta in enumerate(deltas[t:]))
        for t in range(len(values))
    ]
    assert gae(values, 10, discount, lam) == pytest.approx(expected, abs=1e-9)


def test_one_shared_return():
    # First position: 19.6, 6, 13.6, 0. Second: 16, 10, 6, 0.
    expected = [[9.8, 8, 5], [-3.8, 2, -5], [3.8, -2, 5], [-9.8, -8, -5]]
    assert table(WORKED_REWARDS, "solve", shared_return=True) == expected
    assert table(WORKED_REWARDS, "curate", shared_return=True) == [row[:2] for row in expected]


def test_branching():
    first = episode(True, "x")
    outcomes = {"good": [True, True], "fair": [True, False], "": [False, False]}
    rewrites = {
        text: Curation(Call("curate", "", text, ids=(1,)), text) for text in ("good", "fair")
    }
    group = [
        Trial((first, episode(won, "x", document=text)), (rewrites[text],) if text else ())
        for text, wins in outcomes.items()
        for won in wins
    ]
    # The documents are worth 6, 3 and, unchanged, 0. Only "fair" has solvers that differ.
    found = targets(method("skillrise-branch").credit(group))
    assert found == pytest.approx([0, 0, 0, 10, -10, 0, 0, 6 - 1.5, 3 - 3])
    found = targets(method("skillrise-branch", judge_unchanged=False).credit(group))
    assert found[-2:] == pytest.approx([6 - 3, 3 - 6])


def test_one_fork_is_judged_by_all_the_later_tasks():
    own = {"forks": 1, "judge_unchanged": False}
    group, requests = play_group("skillrise-branch", searcher, **own)
    rewrites = [each for each in requests if each.role == "curate"]
    assert len(rewrites) == 3 and len({each.prompt for each in rewrites}) == 1
    later = [episode for trial in group for episode in trial.episodes[1:]]
    assert len(later) == 3 * 2 * 2 and all(each.document for each in later)
    credited = method("skillrise-branch", **own).credit(group)
    assert len({id(each.call) for each in credited}) == len(credited) == len(requests)


def test_equal_rewrites_play_only_the_next_task():
    def script(request):
        return "Always the same." if request.role == "curate" else searcher(request)

    group, _ = play_group("skillrise-branch", script, forks=1, judge_unchanged=False)
    assert max(len(trial.episodes) for trial in group) == 2


def test_rewrites_that_are_all_malformed_pay_for_it_without_being_judged():
    first, second = episode(True, "x"), episode(True, "x")
    bad, worse = (Curation(Call("curate", "", text, ids=(1,)), "", "cut off") for text in "ab")
    sound = Curation(Call("curate", "", "c", ids=(1,)), "c")
    group = [Trial((first, second), (each,)) for each in (bad, worse)]
    group.append(Trial((first, second, episode(True, "x", document="c")), (bad, sound)))
    found = method("skillrise-branch", judge_unchanged=False).credit(group)
    assert {s.call.text: s.targets[0] for s in found if s.call.text} == {
        "a": -0.5,
        "b": -0.5,
        "c": 0,
    }


@pytest.mark.parametrize(("lookahead", "rewrites", "episodes"), [(None, 2, 18), (1, 3, 18)])
def test_siblings_meet_the_same_luck_within_the_budget(lookahead, rewrites, episodes):
    group, requests = play_group("skillrise-branch", searcher, lookahead=lookahead)
    assert trial_metrics(group)["episodes"] == episodes
    writing = [each for each in requests if each.role == "curate"]
    assert len({each.key for each in writing}) == len(writing) == 2 * rewrites
    assert len({each.prompt for each in writing}) == 2
    second = [each for each in requests if each.role == "solve" and each.key[2] == 1]
    assert len({each.prompt for each in second}) == rewrites + 1
    assert len({each.key for each in second}) == 2
    credited = method("skillrise-branch", lookahead=lookahead).credit(group)
    assert len({id(each.call) for each in credited}) == len(credited) == len(requests)


@given(st.integers(4, 9), st.integers(2, 3), *[st.sampled_from([None, 1])] * 2, st.booleans())
def test_branching_never_overspends(trials, length, lookahead, forks, unchanged):
    own = {"lookahead": lookahead, "forks": forks, "judge_unchanged": unchanged}
    group, _ = play_group("skillrise-branch", searcher, trials, TASKS[:length], **own)
    assert trial_metrics(group)["episodes"] <= trials * length


def test_a_crash_costs_only_its_own_branches():
    first = episode(True, "x")
    judged, lost = (Curation(Call("curate", "", text, ids=(1,)), text) for text in "ab")
    group = [
        Trial(
            (first, episode(True, "x", document="a"), episode(True, "x", document="a")), (judged,)
        ),
        Trial((first, episode(False, "x"), episode(False, "x"))),
        Trial((first, episode(True, "x", document="b")), (lost,)),
    ]
    found = method("skillrise-branch").credit(group)
    assert {s.call.text: s.targets[0] for s in found if s.call.text} == {"a": pytest.approx(9.6)}


@pytest.mark.parametrize("name", ["grpo", "rloo", "gigpo", "ppo", "react", "zero-shot"])
def test_without_a_document_nothing_passes_between_tasks(name):
    group, requests = play_group(name, searcher, trials=2)
    assert [[each.task for each in trial.episodes] for trial in group] == [list(TASKS)] * 2
    assert all(each.role == "solve" and "Notes: none" in each.prompt for each in requests)


def test_skillrise_without_curation_writes_nothing():
    _, requests = play_group("skillrise", searcher, curate=False)
    assert {each.role for each in requests} == {"solve"}


def test_raw_history_shows_the_attempts_and_drops_the_oldest():
    (trial,), requests = play_group("raw-history", searcher, trials=1)
    assert "Found it in the" in requests[-1].prompt
    assert trial.episodes[-1].document.count("Earlier task:") == 2
    with scripted_agent(searcher, max_prompt_tokens=40) as (agent, _):
        assert agent.appended("the first line\nsecond", "third") == "second\nthird"


def test_reflections_pile_up_and_lamer_stays_with_one_task():
    def failing(request):
        return searcher(request) if request.role == "curate" else "wait"

    for name, tasks in (("reflexion", 3), ("lamer", 1)):
        (trial,), requests = play_group(name, failing, trials=1)
        assert len({each.task.id for each in trial.episodes}) == tasks
        assert "Notes: note (0, 0)\nnote (0, 1)\n" in requests[-1].prompt


@pytest.mark.slow
@pytest.mark.parametrize("name", known_methods())
def test_every_method_trains_and_is_evaluated(tmp_path, name):
    settings = ONE_STEP | {"method": name, "eval.sequences": 2, "train.groups": 1}
    settings = {key: v for key, v in settings.items() if key not in find_method(name).fixes}
    run = skillrise.train(SMOKE, tmp_path / "run", settings | NEEDS.get(name, {}))
    rows = metrics(run, "train")
    assert len(rows) == ("train.steps" not in find_method(name).fixes)
    assert all(0 < row["episodes"] <= 12 and row["sampler_gap"] < 1e-4 for row in rows)
    assert skillrise.evaluate(run, baselines=False, controls=False).rows[0].crashed == 0


def test_a_method_says_what_it_fixes(tmp_path):
    skillrise.train(SMOKE, tmp_path, {"method": "react"}, progress=(notes := Notes()))
    assert "react always has train.steps = 0" in notes
    assert "max_solve_tokens = 16 leaves no room" in notes


def test_too_few_trials_to_branch_are_refused(tmp_path, no_model):
    with pytest.raises(skillrise.InputError, match=r"--train.trials: .* train\.trials to 4"):
        skillrise.train(SMOKE, tmp_path, {"method": "skillrise-branch", "train.trials": 3})


@pytest.mark.slow
def test_a_users_method_trains_from_its_file(tmp_path):
    own = ROOT / "examples" / "own-method.py"
    (row,) = metrics(skillrise.train(SMOKE, tmp_path, ONE_STEP | {"method": own}), "train")
    assert row["episodes"] == 24


@pytest.mark.parametrize(
    ("credit", "fault"),
    [
        ("None", "None, not a list"),
        ("[1]", "not a skillrise.Sample"),
        ("[Sample(call, ())]", "0 targets for a call of"),
        ("[Sample.uniform(call, float('nan'))]", "not finite"),
        ("[Sample.uniform(call, 1, 'policee')]", 'the loss term "policee"'),
    ],
)
def test_unusable_credit_is_named(tmp_path, credit, fault):
    (file := tmp_path / "mine.py").write_text(
        "from skillrise import Sample\nfrom skillrise.methods.shared.plain import Plain\n"
        "class Mine(Plain):\n    def credit(self, group):\n"
        f"        call = next(group[0].calls())\n        return {credit}\n"
    )
    with pytest.raises(skillrise.SkillriseError, match=fault):
        skillrise.train(SMOKE, tmp_path / "run", ONE_STEP | {"method": file, "train.groups": 1})


def test_a_file_without_a_method_is_refused(tmp_path, no_model):
    with pytest.raises(skillrise.InputError, match=r"no subclass of skillrise\.Method"):
        skillrise.train(SMOKE, tmp_path, {"method": ROOT / "examples" / "custom.py"})


@pytest.mark.parametrize("name", ["skillrise", "explore-then-act"])
def test_a_retrying_group_attempts_one_task_until_it_is_won(name):
    own = {"explore_every": 0} if name != "skillrise" else {}

    def second_try(request):
        is_first = request.role == "solve" and "Notes: none" in request.prompt
        return "wait" if is_first else searcher(request)

    usual, _ = play_group(name, second_try, **own)
    assert all(len({each.task.id for each in trial.episodes}) == 3 for trial in usual)
    group, _ = play_group(name, second_try, retry_share=1.0, **own)
    assert len({each.task.id for trial in group for each in trial.episodes}) == 1
    for trial in group:
        assert len(trial.episodes) == len(trial.curations) + 1 > 1
        assert not any(each.won for each in trial.episodes[:-1])


def test_lamer_never_trains_on_the_easy_opener():
    group, _ = play_group("lamer", searcher, tasks=TASKS[:1])
    assert TASKS[0].opener
    assert not any(each.task.opener for trial in group for each in trial.episodes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "skillrise-branch", "method.solvers": 1}, "method.solvers = 1"),
        ({"method": "grpo"} | FROZEN, "nothing to train"),
        ({"method.curate": False} | FROZEN, "nothing to train"),
    ],
)
def test_a_method_that_would_learn_nothing_is_refused(tmp_path, no_model, settings, message):
    with pytest.raises(skillrise.InputError, match=message):
        skillrise.train(SMOKE, tmp_path, settings)


def test_the_methods_that_rest_on_an_abstract_are_listed_as_experimental():
    page = (ROOT / "docs" / "methods" / "by-paper.md").read_text()
    from_abstract = set(re.findall(r"^\| `([\w-]+)` .*\| Abstract of", page, re.M))
    marked = {name for name, line in skillrise.list_methods().items() if "Experimental" in line}
    assert marked == from_abstract != set()
