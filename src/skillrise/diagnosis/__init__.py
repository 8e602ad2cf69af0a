"""Plays an environment with scripted players, to find what would spoil training."""

import re
import time
from collections.abc import Iterator

from skillrise.diagnosis.bench import AIMLESS_TURNS, Bench
from skillrise.diagnosis.replays import nondeterminism
from skillrise.envs.pool import Worker, close_workers
from skillrise.errors import InputError, counted
from skillrise.plan import Plan
from skillrise.players import IDLE_ACTION, Seen, expert, idle, tasks_to_play
from skillrise.randomness import rng_for
from skillrise.types import Ending, Key

_TASKS = 12
_SECONDS = 15  # after which no further task is begun
_PATIENT_TURNS = 500
_NO_EXPERT = "expert raised NotImplementedError"


def diagnose(plan: Plan) -> list[str]:
    """What was tried, and any cautions. Faults are raised together, as one InputError."""
    bench, deadline = Bench(plan, Worker(plan.config.env)), time.monotonic() + _SECONDS
    tasks = tasks_to_play(plan, None, _TASKS)
    try:
        for placed in tasks:
            bench.play(placed, idle)
            bench.play(placed, _explorer)
            if plan.env.offers("expert"):
                error = bench.play(placed, expert, _PATIENT_TURNS).played.error
                if error and error.startswith(_NO_EXPERT):
                    bench.tries.pop()
            if time.monotonic() > deadline:
                break
        faults = [*_crashes(bench), *_idling(bench), *_expertise(bench), *_endlessness(bench)]
        summary = list(_summary(bench))
        faults += nondeterminism(bench)
    finally:
        close_workers([bench.worker])
    if faults:
        listed = "".join(f"\n- {fault}" for fault in faults)
        raise InputError(f"the environment has {counted(len(faults), 'fault')}:{listed}")
    return summary


async def _explorer(env: Worker, seen: Seen, key: Key) -> str:
    """Where no actions are listed, it tries the words in front of it, and small numbers."""
    shown = f"{getattr(seen, 'goal', '')} {seen.text} {seen.hint}"
    return rng_for(*key).choice(seen.actions or [*re.findall(r"\w+", shown), *"0123456789"])


def _summary(bench: Bench) -> Iterator[str]:
    experts, limit = bench.by(expert), bench.plan.config.env.max_turns
    yield (
        f"Played {counted(len(bench.by(idle)), 'task')}: episodes repeat exactly, doing nothing "
        f"scores 0, and {'the expert wins' if experts else 'there is no expert to try'}."
    )
    if all(each.played.ending is Ending.OUT_OF_TURNS for each in bench.tries):
        yield "Every episode ran out of turns. If it never ends by itself, it can never be won."
    if experts and (lacking := len(bench.by(idle)) - len(experts)):
        yield f"For {counted(lacking, 'task')} of those, no winning answer is known."
    if len(aimless := bench.by(_explorer)) > 5 and all(each.played.won for each in aimless):
        yield "Random play won every task. See that a wrong answer loses."
    if (longest := max((len(each.played.actions) for each in experts), default=0)) > limit:
        yield f"The expert took up to {longest} turns, and env.max_turns is {limit}."


def _crashes(bench: Bench) -> Iterator[str]:
    if crashed := [each.played for each in bench.tries if each.played.error]:
        first = crashed[0]
        after = f" after the action {first.actions[-1]!r:.60}" if first.actions else ""
        advice = " A model may send any text, so answer a wrong action with an Outcome."
        by_odd_text = str(first.error).startswith("step raised") and IDLE_ACTION in first.actions
        advised = by_odd_text and any(not each.played.error for each in bench.tries)
        yield (
            f'It crashes, in {len(crashed)} of {len(bench.tries)} episodes. On "{first.task}"'
            f"{after}: {first.error}.{advice * advised}"
        )


def _idling(bench: Bench) -> Iterator[str]:
    for each in bench.by(idle):
        if each.played.won or each.played.score > 0:
            gain = "wins" if each.played.won else f"scores {each.played.score:g}"
            yield (
                f'It rewards doing nothing: on "{each.played.task}", only ever saying "do nothing" '
                f"{gain}. Give a win or a score for progress alone."
            )
            return


def _expertise(bench: Bench) -> Iterator[str]:
    endings = {each.played.ending: each.played for each in reversed(bench.by(expert))}
    if played := endings.get(Ending.OUT_OF_TURNS):
        yield (
            f'It never ends: on "{played.task}", the expert was still playing after '
            f"{_PATIENT_TURNS} turns. Return Outcome(..., won=True) or done=True at the end."
        )
    if played := endings.get(Ending.LOST):
        yield (
            f'The expert loses: on "{played.task}", it ended with {played.actions[-1]!r:.60} and '
            "no win. Mend the expert, or what counts as a win."
        )


def _endlessness(bench: Bench) -> Iterator[str]:
    """Without an expert, an environment that only a win ends looks the same as a broken one."""
    if bench.by(expert) or any(t.played.ending is not Ending.OUT_OF_TURNS for t in bench.tries):
        return
    config, first = bench.plan.config.env, bench.tries[0]
    states_limit = len(first.played.actions) < min(config.max_turns, AIMLESS_TURNS)
    if states_limit or "max_turns" in config.model_fields_set:
        return
    if bench.play(first.placed, _explorer, _PATIENT_TURNS).played.ending is Ending.OUT_OF_TURNS:
        yield (
            f"It never ends: no episode was done, even after {_PATIENT_TURNS} turns. Return "
            "Outcome(..., won=True) or done=True at the end. If only skill can end it, add an "
            "expert(), or set env.max_turns."
        )
