"""SAGE (arXiv 2512.17102): a bonus for a skill that a later task uses and wins with.

A skill is a macro: a named run of actions. With r for wins, and used = 1 if the next task called
the macro of this one:

R1 = r1 + r1 r2 used        R2 = r2 + r2 used
"""

from collections.abc import Sequence
from dataclasses import replace

from skillrise.agents.agent import Agent
from skillrise.agents.prompts import attempt_text
from skillrise.envs.base import Environment
from skillrise.errors import InputError
from skillrise.methods.base import FROM_ABSTRACT, Method
from skillrise.methods.shared.advantages import by_position, centred
from skillrise.types import Curation, Episode, Group, Key, Sample, Task, Trial

Macros = dict[str, tuple[str, ...]]
_LONGEST, _OFFERED = 8, 40
_ASK = "{}\n\nWhich of these actions, in a row, would be worth repeating in a similar task?"


def macro_name(position: int) -> str:
    return f"use routine {position + 1}"


def returns(rewards: Sequence[float], trial: Trial) -> list[float]:
    """Each reward, from 0 to 1, plus its bonuses. An episode without any action loses 1."""
    episodes, found = trial.episodes, []
    for k, (reward, episode) in enumerate(zip(rewards, episodes, strict=True)):
        paid_off = any(e.won and macro_name(k) in (e.skills or ()) for e in episodes[k + 1 :])
        idle = all(turn.action is None for turn in episode.turns)
        found.append(reward + episode.won * (paid_off + bool(episode.skills)) - idle)
    return found


class Sage(Method):
    """Save runs of actions as macros, with a bonus where a later task wins by calling one."""

    can_swap = takes_teacher = False
    caveat = FROM_ABSTRACT

    def check_env(self, env: Environment) -> None:
        if env.offers("tools"):
            raise InputError(
                "sage's macros are runs of plain actions. Use an environment without tools."
            )

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        episodes, curations, macros = [], list[Curation](), Macros()
        for position, task in enumerate(tasks):
            solver = replace(agent, macros=dict(macros))
            episode = await solver.solve(task, _listing(macros), (*key, position))
            called = (turn.action for turn in episode.turns if turn.action in macros)
            episodes.append(replace(episode, skills=tuple(dict.fromkeys(filter(None, called)))))
            if episode.error or (until_won and episode.won) or position == len(tasks) - 1:
                break
            runs = self.offered(episode, macros)
            prompt = _ASK.format(attempt_text(episode))
            call = await agent.answer(prompt, (*key, position, "macro"), (*runs, "none"))
            if steps := runs.get(call.text.strip()):
                macros[macro_name(position)] = steps
            curations.append(Curation(call, _listing(macros)))
        return Trial(tuple(episodes), tuple(curations))

    def offered(self, episode: Episode, macros: Macros) -> Macros:
        """The runs of actions that the model may save as a macro, latest first.

        Only actions that were really taken are offered, so every macro has already run once.
        """
        actions = [
            a
            for turn in episode.turns
            if turn.action
            for a in macros.get(turn.action, [turn.action])
        ]
        ends = range(len(actions), 0, -1)
        runs = [
            tuple(actions[max(end - size, 0) : end])
            for end in ends
            for size in range(1, _LONGEST + 1)
        ]
        return {"; ".join(run): run for run in list(dict.fromkeys(runs))[:_OFFERED]}

    def metrics(self, trials: Sequence[Trial]) -> dict[str, float | None]:
        holding = [each for trial in trials for each in trial.episodes if each.document]
        called = sum(bool(each.skills) for each in holding)
        return {"with_macros": len(holding), "calling_macros": called}

    async def demonstrate(self, agent: Agent, tasks: Sequence[Task], key: Key) -> Trial:
        jobs = (agent.solve(task, "", (*key, k)) for k, task in enumerate(tasks))
        return Trial(tuple(await agent.together(jobs)))

    def credit(self, group: Group) -> list[Sample]:
        win, samples = self.config.win_reward, []
        earned = [returns([self.reward(e) / win for e in t.episodes], t) for t in group]
        for trial, own, advantages in zip(group, earned, by_position(earned, centred), strict=True):
            for k, (episode, saved) in enumerate(trial.steps()):
                advantage, return_ = win * advantages[k], win * own[k]
                samples += self.solving(episode, advantage, return_)
                samples += [self.curating(saved, advantage, return_)] if saved else []
        return samples


def _listing(macros: Macros) -> str:
    return "\n".join(f'"{name}" does: {"; ".join(steps)}' for name, steps in macros.items())


METHOD = Sage
