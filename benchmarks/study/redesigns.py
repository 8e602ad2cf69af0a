"""Variants of methods that gained nothing on real tasks. Each tests one likely cause."""

from dataclasses import replace
from types import SimpleNamespace

from skillrise.agents.agent import Agent
from skillrise.agents.note_taker import form
from skillrise.agents.prompts import pair_text
from skillrise.common.seeds import rng_for
from skillrise.methods.baselines.lamer import Lamer
from skillrise.methods.explore_then_act import ExploreThenAct
from skillrise.methods.sage import Sage
from skillrise.methods.shared.plays import in_turn
from skillrise.methods.skillos import SkillOs
from skillrise.skills.line_edits import REMOVE
from study.answer_memory import AnswerMemory


class EditingLamer(Lamer):
    """Reflects with the curator's prompt, which the warm start has taught."""

    async def play(self, agent, tasks, key, until_won=False):
        return await in_turn(agent, tasks, key, until_won, agent.curate)


class TaughtLamer(Lamer):
    """Its warm start shows reflections of the form `question => answer`."""

    async def demonstrate(self, agent, tasks, key):
        async def reflect(script, episode, place):
            return await Agent.reflect(replace(script, memory=pair_text(episode)), episode, place)

        return await in_turn(agent, tasks, key, False, replace(agent, source=reflect).curate)


class TaughtMemory(AnswerMemory):
    """Its warm start shows a memory that keeps the last three records."""

    async def demonstrate(self, agent, tasks, key):
        def kept(document, records):
            return "\n".join([*document.splitlines(), *records][-3:])

        return await self.play(
            replace(agent, script=SimpleNamespace(example_memory=kept)), tasks, key
        )


class TaughtSkillOs(SkillOs):
    """Its warm start also updates and deletes, so that RL can choose."""

    async def demonstrate(self, agent, tasks, key):
        async def edit(script, episode, place):
            noted, rng = await form(script, episode, place), rng_for(*place, "operation")
            if not (episode.document and noted.call.ids):
                return noted
            add = noted.call.text.splitlines()[-1]
            remove = f"{REMOVE} {rng.choice(episode.document.splitlines()).split()[0]}"
            response = rng.choice([add, f"{remove}\n{add}", remove])
            return replace(noted, call=(await script.saying(response, episode, place)).call)

        return await super().demonstrate(replace(agent, source=edit), tasks, key)


class GoalSummary(ExploreThenAct):
    """The curator reads the exploration as a failed attempt at the first task."""

    async def _acting(self, agent, explored, tasks, key, until_won):
        goal = (await agent.ask("reset", tasks[0], key)).goal
        attempt = replace(explored, goal=goal, task=tasks[0])
        return await super()._acting(agent, attempt, tasks, key, until_won)


class LongSage(Sage):
    """A macro has at least three actions."""

    def offered(self, episode, macros):
        return {name: run for name, run in super().offered(episode, macros).items() if run[2:]}


class FetchingSage(Sage):
    """The only macro on offer repeats the attempt from the place where it took something."""

    def offered(self, episode, macros):
        actions = [a for t in episode.turns if t.action for a in macros.get(t.action, [t.action])]
        took = next((k for k, each in enumerate(actions) if each.startswith("take ")), 0)
        went = [k for k, each in enumerate(actions[:took]) if each.startswith("go to ")]
        return {"; ".join(actions[k:]): tuple(actions[k:]) for k in went[-1:]}
