"""Each library method's own rule on a worked case, with a scripted model."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial

import pytest
import torch
from helpers import SMOKE, contents, metrics, scripted_agent
from mock_server import MockServer, answer
from test_methods import HOUSE, TASKS, episode, method, targets

import skillrise
from skillrise.common.storage.folder import RunFolder
from skillrise.envs.builtin.house import PLACES
from skillrise.envs.sequences import repeated_tasks
from skillrise.methods.base import TrainingStep
from skillrise.methods.sage import returns
from skillrise.methods.shared.withdrawal import budget_after, kept
from skillrise.methods.skill1 import ndcg
from skillrise.methods.skill_r1 import advantages
from skillrise.methods.skill_sd import most_promising
from skillrise.methods.skillos import carried_out, revised
from skillrise.models.learner.config import LearnerConfig
from skillrise.models.learner.losses import Tokens, distillation_loss
from skillrise.skills.library.entries import Hit
from skillrise.types import Call, Curation, Scored, Trial

LASTING = HOUSE(HOUSE.Config(lasting=True))
FAMILY = TASKS[0].family
RIGHT = LASTING.privileged(TASKS[0])
WRONG = next(note for place in PLACES[1:] if (note := f"Look in the {place}.") != RIGHT)
LATER = [replace(task, opener=False) for task in TASKS]
VALIDATION = [t for (t,) in repeated_tasks(LASTING.tasks("validation"), 16, 1, (0,), True)]


def follower(request, written=RIGHT):
    """Follows its first note, and else opens a wrong place."""
    if request.role == "curate":
        return request.choices.options[0] if request.choices else written
    notes = request.prompt.partition("Notes: ")[2].partition("Task: ")[0]
    offered = request.prompt.rpartition("Actions: ")[2].split(" | ")
    noted = sorted((notes.index(p), f"open {p}") for p in PLACES if p in notes)
    wrong = (action for action in offered if action.split()[-1] not in RIGHT)
    return noted[0][1] if noted else next(wrong, offered[0])


def stepped(chosen, number=1, script=follower, trials=2, tasks=LATER, total=9):
    """Plays a group, and lets the method learn from it."""
    with scripted_agent(script, "house", {"lasting": True}, prompts="terse") as (agent, scheduler):
        group = scheduler.run(chosen.play_group(agent, tasks, trials, (number,)))
        step = TrainingStep(
            number, total, [group], agent, agent, lambda: VALIDATION, "run", (number, 9)
        )
        scheduler.run(chosen.after_step(step))
    if chosen.keeps_state():
        chosen.library.freeze(False)  # for the test's own changes
    return group, agent.sampler.requests


def learn_from(chosen, group):
    """Lets the method learn from a group that was made by hand."""
    with scripted_agent(follower) as (agent, scheduler):
        scheduler.run(chosen.after_step(TrainingStep(1, 1, [group], agent, agent, list, "", ())))


def stocked(name, *bodies, **settings):
    chosen = method(name, **settings)
    for number, body in enumerate(bodies):
        chosen.library.add(f"s{number}", f"{FAMILY}: Find the", body, family=FAMILY)
    return chosen


def bodies(chosen, **where):
    return [entry.body for entry in chosen.library.entries(**where)]


def said(text):
    return Call("curate", "", text, ids=(1,))


def test_lasting_habits_belong_to_the_family_in_every_split():
    tasks = [replace(t, seed=n) for s in ("train", "test") for n, t in enumerate(LASTING.tasks(s))]
    habits = {(task.family, LASTING.privileged(task)) for task in tasks}
    assert len(habits) == len({note for _, note in habits}) == 4
    assert all(task.family in LASTING.reset(task).goal for task in tasks)


def test_a_lasting_task_counts_once_in_an_evaluation():
    played = skillrise.play("house", "idle", {"env.lasting": True}, split="test", episodes=96)
    assert len(played) == len(LASTING.tasks("test")) == 48


def test_skillrl_grows_only_when_due_and_only_where_training_fails():
    chosen = stocked("skillrl", WRONG, grow_every=2)
    chosen.library.add("general", "", "Be quick.")
    stepped(chosen, 1)
    assert bodies(chosen, family=FAMILY) == [WRONG]
    _, requests = stepped(chosen, 2)
    (added,) = chosen.library.entries(family=FAMILY)[1:]
    assert (added.body, added.version.origin.step, added.version.origin.run) == (RIGHT, 2, "run")
    writings = [each.prompt for each in requests if each.role == "curate"]
    assert len(writings) == 3 and writings[0].count("Result: failure") == 5
    assert not any(task.id in "".join(writings) for task in VALIDATION)
    chosen.library.retire("s0")
    assert not any(each.role == "curate" for each in stepped(chosen, 4)[1])


def test_skill1():
    assert ndcg([0.2, 0.8]) == pytest.approx(
        (0.2 + 0.8 / math.log2(3)) / (0.8 + 0.2 / math.log2(3))
    )
    chosen = stocked("skill1", "a", "b")
    chosen.library.rate("s0", 0.2)
    chosen.library.rate("s1", 0.8)
    plays = [
        replace(episode(won, "x"), skills=order, asides=(said("query"), said("order")))
        for won, order in ((True, ("s1", "s0")), (False, ("s0", "s1")))
    ]
    group = [Trial((each,), (Curation(said("skill"), f"new {each.won}"),)) for each in plays]
    z = math.sqrt(0.5)  # two plays, in sample deviations
    expected = [z, z, 0.3, 0.3 * z, -z, -z, 0.3 * ndcg([0.2, 0.8]), -0.3 * z]
    assert targets(chosen.credit(group)) == pytest.approx(expected, abs=1e-5)
    learn_from(chosen, group)
    assert bodies(chosen) == ["a", "b", "new True"]
    assert chosen.library.get("s0").utility == pytest.approx(0.95 * (0.95 * 0.2 + 0.05))


@pytest.mark.parametrize(("keep", "kept"), [(True, ["after key"]), (False, [])])
def test_skill1_keeps_a_skill_after_a_loss_only_if_it_was_corrected(keep, kept):
    chosen, lost = stocked("skill1", keep_corrected=keep), episode(False, "x")
    plays = [replace(lost, expected=told, skills=()) for told in ("key", "")]
    learn_from(chosen, [Trial((e,), (Curation(said(""), f"after {e.expected}"),)) for e in plays])
    assert bodies(chosen) == kept


def test_skill1_pays_a_new_skill_for_the_win_less_its_best_candidate():
    chosen = stocked("skill1", "a", "b")
    chosen.library.rate("s0", 0.5)
    chosen.library.rate("s1", 1)
    won, written = replace(episode(True, "x"), asides=(said("query"),)), Curation(said("new"), "")
    group = [Trial((replace(won, skills=s),), (written,)) for s in (("s0", "s1"), ("s0",), ())]
    # 1 - max U is 0, 0.5 and 1, with a deviation of 0.5.
    assert targets(chosen.credit(group))[2::3] == pytest.approx([-0.3, 0, 0.3], abs=1e-5)


def test_skill1_evicts_by_utility_times_the_log_of_uses():
    chosen = stocked("skill1", *"abcd", capacity=2)
    for n, (utility, uses) in enumerate([(0.2, 20), (0.9, 1), (0.05, 100), (0.6, 3)]):
        chosen.library.rate(f"s{n}", utility, uses=uses)  # 0.62, 0.99, 0.23, 0.97
    learn_from(chosen, [])
    assert bodies(chosen) == ["b", "d"]
    won = replace(episode(True, "x"), skills=(), asides=(said("query"),))
    learn_from(chosen, [Trial((won,), (Curation(said("new"), "new"),))])
    assert bodies(chosen) == ["b", "new"]


def test_skill1_solves_with_the_skill_that_it_ranks_first():
    def script(request):
        return (
            "2 1" if request.choices else "Find" if request.role == "curate" else follower(request)
        )

    (trial, _), _ = stepped(stocked("skill1", WRONG, RIGHT), script=script)
    assert [(each.skills, each.won) for each in trial.episodes] == [(("s1", "s0"), True)] * 3


def test_d2skill():
    plays = [
        replace(episode(w, "x"), skills=s) for w, s in ((1, ()), (0, ()), (1, None), (0, None))
    ]
    spread = math.sqrt((2 * 5.5**2 + 2 * 5**2) / 3)  # returns: 10.5, -0.5, 10, 0
    found = targets(method("d2skill").credit([Trial((each,)) for each in plays]))
    assert found == pytest.approx([each / spread for each in (5.5, -5.5, 5, -5)])

    chosen = method("d2skill")
    stepped(chosen, tasks=LATER[:1])
    assert bodies(chosen, pool="") == bodies(chosen, pool="turn") == [RIGHT]
    (aided, unaided), _ = stepped(chosen, 2, tasks=LATER[:1])
    assert aided.episodes[0].turns[0].advice == RIGHT and unaided.episodes[0].skills is None
    assert [(each.utility, each.uses) for each in chosen.library.entries()] == [(0.5, 1)] * 2


def test_a_tasks_skill_is_rated_by_its_half_and_a_turns_by_each_play():
    chosen = method("d2skill")
    chosen.library.add("task", "", "x")
    chosen.library.add("turn", "", "x", pool="turn")
    aided = [replace(episode(won, "x"), skills=("task", "turn")) for won in (1, 0)]
    unaided = [episode(won, "x") for won in (1, 0, 0, 0)]
    learn_from(chosen, [Trial((each,)) for each in aided + unaided])
    # Ybase is 0.25. Halfway to 0.5 - 0.25; halfway to 1 - 0.25, and then to 0 - 0.25.
    assert [(e.utility, e.uses) for e in chosen.library.entries()] == [(0.125, 2), (0.0625, 2)]
    assert chosen.library.recall("uses") == {"": 2, "turn": 2}


def test_a_pool_ranks_by_relevance_utility_and_a_bonus_for_few_uses():
    chosen, hits = method("d2skill"), []
    chosen.library.keep("uses", {"": 54})  # ln 55 is 4, so the bonus is 0.1 / sqrt(1 + uses)
    for name, relevance, utility, uses in (
        ("near", 1, 0.2, 99),  # 0.1 + 0.9 x 0.21 = 0.289
        ("fourth", 0.7, 0.21, 99),  # 0.085 + 0.9 x 0.22 = 0.283
        ("useful", 0.7, 0.22, 99),  # 0.085 + 0.9 x 0.23 = 0.292
        ("untried", 0.7, 0.15, 0),  # 0.085 + 0.9 x 0.25 = 0.310
        ("unrelated", 0.69, 1, 0),
    ):
        entry = chosen.library.add(name, "", "x", utility=utility)
        hits.append(Hit(replace(entry, uses=uses), relevance, relevance))
    chosen.nearest = lambda task, query, count, pool: hits
    assert [each.name for each in chosen.choose(TASKS[0], "")] == ["untried", "useful", "near"]


def test_a_full_pool_loses_its_worst_but_no_new_skill():
    chosen = method("d2skill", capacity=2, write_below=0)
    for name, utility in (("old", 0.1), ("better", 0.5), ("new", -1)):
        chosen.library.add(name, "", "x", utility=utility)
    chosen.library.note("new", safe_until=13)
    stepped(chosen, 12)
    assert [each.name for each in chosen.library.entries()] == ["better", "new"]


def test_ucob_lets_the_better_view_teach_the_other():
    def play(won, document):
        played = episode(won, "x", document=document)
        turn = replace(played.turns[0], prompt_with="with [{}]".format)
        return Trial((replace(played, turns=(turn,)),))

    def score(calls, prompts=()):
        scored = [replace(c, prompt=p) for c, p in zip(calls, prompts, strict=False)] or calls
        return [Scored((-1.2 if prompts else -1.0,), (), call) for call in scored]

    for winner, loser in (("skill", ""), ("", "skill")):
        group = [play(True, winner), play(False, winner), play(False, loser)]
        (samples,) = method("ucob").credit_step([group], score)
        (lesson,) = [each for each in samples if each.term == "imitation"]
        assert lesson.call.prompt == f"with [{loser}]"
        assert lesson.targets == pytest.approx([0.1 * 2 / (1 + math.exp(-5 * 0.2))])


@pytest.mark.parametrize(
    ("lengths", "gaps"),
    [
        ([3], []),  # 0.95 - 0.95^2 is under 0.05
        ([4], [0.95 - 0.95**3]),
        ([4, 5, 6], [0.95 - 0.95**5, 0.95 - 0.95**4]),
    ],
)
def test_ucob_weighs_a_quicker_win_by_its_two_widest_discounted_gaps(lengths, gaps):
    plays = [episode(True, "den", "end", document="skill")]
    plays += [episode(True, *"x" * turns) for turns in lengths]
    lessons = method("ucob").lessons([Trial((each,)) for each in plays])
    assert [each.weight for each in lessons] == pytest.approx([gap / 0.2 for gap in gaps])


def test_ucob_trains_its_writing_by_utility_once_it_is_due():
    chosen = method("ucob", train_writing_after=2)
    stepped(chosen, tasks=LATER[:1])
    task_skill = chosen.library.entries(pool="")[0].name
    chosen.library.add("peer", "", "x")
    group = [Trial((replace(episode(True, "x"), skills=(task_skill,)),))]

    def score(calls):
        return [Scored((), (), replace(call, ids=(1,))) for call in calls]

    assert [each.call.role for each in chosen.credit_step([group], score)[0]] == ["solve"]
    stepped(chosen, 2, tasks=LATER[:1])
    chosen.library.rate(task_skill, 0.6)
    *_, writing = chosen.credit_step([group], score)[0]
    assert (writing.call.text, writing.targets) == (RIGHT, pytest.approx([1]))  # (0.6 - 0.3) / 0.3


def test_retroagent_pays_for_progress_beyond_the_tasks_best():
    def play(won, progress, verdict):
        judged = replace(episode(won, "x"), asides=(said(progress), said(verdict)))
        return Trial((judged,), (Curation(said("lesson"), "lesson"),))

    chosen = method("retroagent", train_reflection=True)
    chosen.library.keep("best", {"t": 0.5})
    group = [play(False, "75%", "no"), play(False, "25%", "no"), play(True, "100%", "yes")]
    found, mean = targets(chosen.credit(group)), (0.25 + 0 + 1.5) / 3
    spread = math.sqrt(sum((each - mean) ** 2 for each in (0.25, 0, 1.5)) / 2)
    assert found[::4] == pytest.approx(
        [(each - mean) / spread for each in (0.25, 0, 1.5)], abs=1e-5
    )
    assert found[1:4] == [0] * 3 and found[9:] == [1] * 3
    assert targets(chosen.credit([play(True, "100%", "no")]))[1:] == [0] * 3


def test_retroagent_remembers_a_tasks_best_success_rate():
    chosen = method("retroagent")
    for wins, best in ((2, 0.5), (1, 0.5), (3, 0.75)):
        learn_from(chosen, [Trial((episode(n < wins, "x"),)) for n in range(4)])
        assert chosen.library.recall("best") == {"t": best}


def test_retroagent_tries_a_rarely_used_lesson_and_is_not_told_the_result():
    chosen = stocked("retroagent", WRONG, RIGHT, shown=1)
    chosen.library.rate("s0", 0.9, uses=99)
    chosen.library.keep("uses", 100)  # 0.9 + sqrt(ln 100 / 99) < 0 + sqrt(ln 100)
    (aided, unaided), requests = stepped(chosen, tasks=LATER[:1])
    assert (aided.episodes[0].skills, unaided.episodes[0].skills) == (("s1",), None)
    assert chosen.library.get("s1").utility == pytest.approx(0.05)
    assert not any("Result" in each.prompt for each in requests if each.choices)


def test_slim_retires_what_never_helps_and_expands_where_it_keeps_failing():
    chosen = stocked("slim", RIGHT, "Be calm.", audit_every=1, least_uses=18)
    chosen.library.retire(chosen.library.add("general", "", "x").name)
    for number in (1, 2, 3):
        assert "Be calm." in bodies(chosen)
        stepped(chosen, number)
    (helpful,) = chosen.library.entries()
    assert helpful.utility == pytest.approx(1 - 0.9**3) and helpful.version.gain.value == 1

    chosen = stocked("slim", WRONG, audit_every=1, least_failures=12)
    chosen.library.retire(chosen.library.add("general", "", "x").name)
    stepped(chosen, 1)
    assert bodies(chosen) == [WRONG]
    _, requests = stepped(chosen, 2)
    assert bodies(chosen) == [WRONG, RIGHT]
    writings = "".join(each.prompt for each in requests if each.role == "curate")
    assert not any(task.id in writings for task in VALIDATION)


@pytest.mark.parametrize(("least_uses", "steps"), [(6, 3), (24, 4)])  # a step uses it six times
def test_slim_retires_only_after_both_three_weak_audits_and_enough_uses(least_uses, steps):
    chosen = stocked("slim", RIGHT, "Be calm.", audit_every=1, least_uses=least_uses)
    chosen.library.retire(chosen.library.add("general", "", "x").name)
    chosen.library.note("s0", weak_audits=3)  # a good audit starts the count again
    for number in range(1, steps + 1):
        assert bodies(chosen) == [RIGHT, "Be calm."]
        stepped(chosen, number)
    assert bodies(chosen) == [RIGHT]


def test_skill0_withdraws_its_skills_and_is_evaluated_without():
    shares = (Fraction(step, 180) for step in (59, 60, 119, 120, 180))
    assert [budget_after(done, [6, 3, 0]) for done in shares] == [6, 3, 3, 0, 0]
    helps = {"general": -0.5, "a": 0.1, "b": 0.3, "harms": -0.1, "c": 0.0}
    assert kept(helps, ["general"], 3) == ["general", "b", "a"] and "harms" not in kept(
        helps, [], 9
    )
    chosen = stocked("skill0", RIGHT, measure_every=1, budgets=[6, 0])
    chosen.library.add("general", "", "Be quick.")
    wins = [stepped(chosen, n, total=4)[0][0].episodes[0].won for n in (1, 2, 3)]
    assert wins == [True, True, False]
    assert [each.utility for each in chosen.library.entries()] == [1, 0]
    assert chosen.choose(TASKS[0], "Find the") == []


def test_skill_sd_picks_by_an_upper_bound_and_the_student_never_sees_it():
    chosen = stocked("skill-sd", WRONG, RIGHT)
    chosen.library.rate("s0", 0.9, uses=8)
    assert most_promising(chosen.library.entries()).name == "s1"
    for uses, best in ((2, "s1"), (6, "s0")):  # 0.9 + 0.76 < 0.3 + 1.52, then 0.9 > 0.3
        chosen.library.rate("s1", 0.3, uses=uses)
        assert most_promising(chosen.library.entries()).name == best
    group, requests = stepped(chosen)
    assert not any("Look in" in each.prompt for each in requests if each.role == "solve")
    assert chosen.library.get("s0").utility == pytest.approx(0.9 * 8 / 9)
    (samples,) = chosen.credit_step([group], lambda c, p: [Scored((-len(each),), ()) for each in p])
    taught = [each for each in samples if each.term == "distillation"]
    assert targets(taught) == [-len(s.call.prompt.replace("none", WRONG)) for s in taught] != []


def test_skill_sd_writes_seldom_enough_to_choose_among_tried_skills():
    chosen = method("skill-sd", write_every=4)
    scripts = (partial(follower, written=f"note {n}") for n in range(1, 8))
    groups = [stepped(chosen, n, script)[0] for n, script in enumerate(scripts, start=1)]
    taught = [group[0].episodes[0].privileged for group in groups]
    assert taught == ["", *["note 1"] * 3, *["note 4"] * 3]


def test_slim_adds_two_skills_for_its_whole_general_block():
    chosen = stocked("slim", WRONG, audit_every=1, least_failures=1)
    for name in "abc":
        chosen.library.add(name, "", name)
    stepped(chosen, script=lambda request: follower(request, written=f"note {request.key}"))
    assert len(bodies(chosen, family="")) == 3 + 2


def test_a_start_is_frozen_in_play_and_brings_nothing_of_another_method(tmp_path):
    first = method("d2skill")
    stepped(first)
    first.library.add("long", "", "x" * 4000)
    first.save(tmp_path)
    second = method("retroagent", library=str(tmp_path / "library.sqlite"))
    second.restore(None)
    assert second.remarks() == ["Over method.skill_tokens, so never shown: 1 skill."]
    with pytest.raises(skillrise.InputError, match="is frozen"):
        second.library.retire("long")
    assert stepped(second)[0][0].episodes[0].won
    with pytest.raises(skillrise.InputError, match="fits in"):
        method("skillrl", library=second.config.library, skill_tokens=1).restore(None)


def test_the_distillation_loss_has_the_gradient_of_the_reverse_divergence():
    logits, teacher = (
        torch.tensor([0.3, -1.0, 0.8], requires_grad=True),
        torch.tensor([0.7, 0.2, 0.1]),
    )
    logprobs = logits.log_softmax(0)
    tokens = Tokens(logprobs, logprobs.detach(), logprobs, teacher.log())
    estimate = logprobs.exp().detach() @ distillation_loss(
        tokens, LearnerConfig(distillation_weight=1)
    )
    exact = logprobs.exp() @ (logprobs - teacher.log())
    found, expected = (
        torch.autograd.grad(e, logits, retain_graph=True)[0] for e in (estimate, exact)
    )
    assert torch.allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("first", "second", "used", "expected"),
    [(1, 1, 1, [2, 2]), (1, 1, 0, [1, 1]), (0, 1, 1, [0, 2]), (1, 0, 1, [1, 0])],
)
def test_sage(first, second, used, expected):
    later = replace(episode(second, "x"), skills=("use routine 1",) * used)
    assert returns([first, second], Trial((episode(first, "x"), later))) == expected
    assert returns([0], Trial((episode(False, None),))) == [-1]


def test_sage_centres_each_position_and_does_not_divide_by_the_deviation():
    first, saved = episode(True, "x"), (Curation(said("go"), "macro"),)
    laters = (replace(first, skills=("use routine 1",)), episode(False, "x"))
    group = [Trial((first, later), saved) for later in laters]  # returns: 2, 2 and 1, 0
    assert targets(method("sage").credit(group)) == [5, 5, 10, -5, -5, -10]


def test_a_macro_runs_its_actions_in_one_turn():
    def script(request):
        if request.role == "curate":
            return max(request.choices.options, key=len)
        return "use routine 1" if "| use routine 1" in request.prompt else follower(request)

    (trial, _), _ = stepped(method("sage"), script=script, tasks=TASKS[:2])
    opener, later = trial.episodes
    assert len(opener.turns) == 5 and (later.won, later.skills) == (True, ("use routine 1",))
    assert later.turns[0].result == "\n".join(turn.result for turn in opener.turns)


def test_skillos_gives_every_rewrite_of_a_stream_one_advantage():
    calls = "<skill>insert A b: one\nupdate nope: x\nDELETE old\ninsert a-b: twice</skill>"
    assert carried_out({"old": "x"}, calls) == ({"a-b": "one"}, 0.5)
    assert carried_out({"old": "x"}, "update old: y\nupdate old:") == ({"old": "y"}, 0.5)

    def stream(wins, size, *texts):
        edits = (Curation(Call("curate", "p" * 100, t, ids=(1,)), "d" * size) for t in texts)
        return Trial(tuple(episode(won, "x") for won in wins), tuple(edits))

    group = [
        stream([0, 1, 0], 20, "insert a: x", "delete a"),  # 0.5 + 1 + 0.05 x 0.8
        stream([1, 0, 0], 60, "delete a", "plain"),  # 0 + 0.5 + 0.05 x 0.4
    ]
    assert targets(method("skillos").credit(group)) == pytest.approx([5.1, 5.1, -5.1, -5.1])
    (trial, _), _ = stepped(method("skillos"))
    assert [each.won for each in trial.episodes] == [False, True, True]


def test_a_revision_of_the_shown_lines_inserts_updates_and_deletes():
    skills = {"note-1": "a", "note-2": "b", "note-3": "hidden"}
    after = partial(revised, skills, ("note-1", "note-2"))
    assert after("a\nb\n c  d\nhidden") == skills | {"note-4": "c d"}
    assert after("a\nB") == skills | {"note-2": "B"}
    assert after("b") == {"note-2": "b", "note-3": "hidden"}


def test_skillos_uses_all_three_operations_with_short_prompts():
    edits = iter(["+ one\n+ two", "- one\n+ uno\n+ tre", "- two"])

    def script(request):
        return next(edits) if request.role == "curate" else follower(request)

    chosen, settings = method("skillos"), {"prompts": "terse", "curation": "edit"}
    settings |= {"max_document_chars": 7}  # which the library may outgrow
    with scripted_agent(script, "house", {"lasting": True}, **settings) as (agent, scheduler):
        trial = scheduler.run(chosen.play(agent, [*LATER, replace(LATER[0], position=3)], (0,)))
    held = [sorted(each.document.splitlines()) for each in trial.episodes]
    assert held == [[], ["one", "two"], ["tre", "two", "uno"], ["tre", "uno"]]
    assert chosen.metrics([trial]) == {"inserted": 3, "updated": 1, "deleted": 1}


@pytest.mark.parametrize(
    ("edit", "left", "fault"), [("- one", "", None), (" ", "one", "empty"), ("=", "one", None)]
)
def test_skillos_may_delete_its_only_skill_but_silence_deletes_nothing(edit, left, fault):
    edits = iter(["+ one", edit])

    def script(request):
        return next(edits) if request.role == "curate" else follower(request)

    chosen, settings = method("skillos"), {"prompts": "terse", "curation": "edit"}
    with scripted_agent(script, "house", {"lasting": True}, **settings) as (agent, scheduler):
        trial = scheduler.run(chosen.play(agent, LATER, (0,)))
    assert (trial.episodes[-1].document, trial.curations[-1].fault) == (left, fault)
    assert chosen.metrics([trial])["deleted"] == (not left)


def test_skill_r1_pays_the_editor_for_the_gain_over_the_last_generation():
    assert advantages([[0, 1], [1, 1], [0, 0]], 0.5) == [[-0.5, 0.5], [0.25, 0.25], [-0.5, -0.5]]
    chosen = method("skill-r1")
    group, requests = stepped(chosen)
    assert len({each.task.id for trial in group for each in trial.episodes}) == 1
    edits = [each.prompt for each in requests if each.role == "curate"]
    assert len(edits) == 2 and "Result: failure" in edits[1] and "Result: success" in edits[1]
    for edit in group[0].curations:
        object.__setattr__(edit.call, "ids", (1,))
    assert targets(chosen.credit(group)) == [10, 0]


@pytest.fixture
def start(tmp_path):
    with skillrise.Library(tmp_path / "start") as library:
        for task in {task.family: task for task in LASTING.tasks("train")}.values():
            for body in (LASTING.privileged(task), "Be calm."):
                library.add(task.family, f"{task.family}: Find the", body, family=task.family)
    return {"method.library": tmp_path / "start", "env.lasting": True, "warm_start.steps": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("ucob", {"method.train_writing_after": 1, "agent.max_curate_tokens": 300}),
        ("slim", {"method.audit_every": 1}),
        ("skill-sd", {}),
        ("skill1", {}),
    ],
)
def test_a_resume_is_exact_and_needs_no_starting_library(name, own, start, tmp_path):
    settings = start | own | {"method": name, "train.validate_every": 0, "train.groups": 1}
    train = partial(skillrise.train, SMOKE)
    given = (tmp_path / "start").read_bytes()
    whole = train(tmp_path / "a" / "run", settings | {"train.steps": 2})
    broken = train(tmp_path / "b" / "run", settings | {"train.steps": 1})
    assert (tmp_path / "start").read_bytes() == given
    (tmp_path / "start").unlink()
    train(broken, settings | {"train.steps": 2}, resume=True)
    skillrise.evaluate(broken, {"eval.sequences": 2}, controls=False)
    assert contents(broken) == contents(whole)
    assert all(row["sampler_gap"] < 1e-4 for row in metrics(whole, "train"))
    assert (metrics(whole, "train")[0]["measuring_episodes"] > 0) == (name == "slim")
    with skillrise.open_library(whole) as library:
        assert any(each.uses for each in library.entries())
        with pytest.raises(skillrise.InputError, match="is frozen"):
            library.retire("toy")
    assert len(list(skillrise.export(whole, weights=False).glob("skills/*/SKILL.md"))) >= 8
    assert "Skills: " in skillrise.show(whole)


@pytest.mark.slow
def test_skill0_withdraws_its_skills_within_a_budget_of_tokens(start, tmp_path):
    settings = start | {"method": "skill0", "method.budgets": [24, 0], "train.validate_every": 0}
    settings |= {"train.steps": 1000, "train.max_tokens": 5000, "train.groups": 1}
    rows = metrics(skillrise.train(SMOKE, tmp_path / "run", settings), "train")
    assert [rows[0]["method"]["with_skills"], rows[-1]["method"]["with_skills"]] == [1, 0]


@pytest.mark.slow
def test_another_model_can_write_the_skills(tmp_path):
    with MockServer(lambda body: answer("From outside.")) as server:
        writer = {"curator.url": server.url, "curator.model": "m", "train.steps": 1}
        run = skillrise.train(SMOKE, tmp_path / "run", writer | {"method": "skillrl"})
    with skillrise.open_library(RunFolder(run).checkpoint(1)) as library:
        assert {each.body for each in library.entries()} == {"From outside."}


def test_bad_settings_are_refused_before_a_model_loads(tmp_path, no_model):
    writer = {"curator.url": "http://localhost/v1", "curator.model": "m"}
    for settings, complaint in (
        ({"method": "d2skill", "train.trials": 3}, "Make train.trials even"),
        *(
            ({"method": name} | writer, "never calls")
            for name in ("skill1", "retroagent", "ucob", "sage", "grpo")
        ),
        ({"method": "skillrl", "method.library": tmp_path / "none"}, "no such library"),
        ({"method": "skillrl", "method.library": tmp_path}, "holds no SKILL.md"),
    ):
        with pytest.raises(skillrise.InputError, match=complaint):
            skillrise.train(SMOKE, tmp_path / "run", settings)
