"""SkillOS (arXiv 2605.06614): a curator keeps a library through a stream of tasks.

A stream is one trial. The curator changes its library by calls to insert, update and delete. The
short prompts ask for no calls: there a skill is a line, and the curator revises the lines.

r = mean success after the first task + valid + 0.05 compression
valid        the mean share of a rewrite's calls that could be carried out
compression  the mean of 1 - (the library's length / the length of the curator's prompt)

Every rewrite of a stream gets the same advantage, and the solver gets none.
"""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise, zip_longest

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, NonNegative
from skillrise.methods.base import FROM_ABSTRACT, Method, MethodConfig
from skillrise.methods.shared.advantages import centred
from skillrise.methods.shared.plays import in_turn
from skillrise.skills.document import EMPTY
from skillrise.skills.library.store import Library
from skillrise.skills.names import skill_name
from skillrise.types import Curation, Episode, Group, Key, Sample, Task, Trial

Skills = Mapping[str, str]

_CALL = re.compile(r"^ *(insert|update|delete) +([\w -]+?) *(?::|$)", re.I | re.M)
_PROMPT = """\
You keep a library of skills for an agent. These ones were found for its last task:
{document}

# Task
{goal}

# What it did
{history}
The attempt was a {result}. Change the library, so that later tasks go better. Write one call on \
each line, all between <skill> and </skill>:
insert NAME: TEXT
update NAME: TEXT
delete NAME"""


class SkillOsConfig(MethodConfig):
    shown: Count = Field(
        default=3, description="The number of skills that the solver is shown for a task."
    )
    valid_weight: NonNegative = Field(
        default=1.0,
        description="The weight of the reward for the share of the curator's operations that "
        "could be carried out. It takes the place of `malformed_penalty`.",
    )
    compression_weight: NonNegative = Field(
        default=0.05,
        description="The weight of the reward for keeping the library short, compared with the "
        "curator's prompt.",
    )


def carried_out(skills: Skills, calls: str) -> tuple[dict[str, str], float]:
    """Applies the curator's calls. Returns the new skills, and the share of calls that were valid.

    A response that holds no call counts as one insert of its whole text.
    """
    after, valid = dict(skills), []
    lead, *parts = _CALL.split(calls.rpartition("<skill>")[2].partition("</skill>")[0])
    parts = parts or ["insert", f"note {len(after) + 1}", lead]
    for verb, title, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        verb, name, text = verb.lower(), skill_name(title), " ".join(text.split())
        valid.append((name in after) == (verb != "insert") and bool(text or verb == "delete"))
        if valid[-1] and verb == "delete":
            del after[name]
        elif valid[-1]:
            after[name] = text
    return after, statistics.fmean(valid)


def revised(skills: Skills, shown: Sequence[str], document: str) -> dict[str, str]:
    """The skills after the `shown` ones were revised into `document`, which has one on each line.

    A new line updates a skill whose line is gone. What is left over is inserted, or deleted.
    """
    after, lines = (
        dict(skills),
        dict.fromkeys(" ".join(each.split()) for each in document.split("\n")),
    )
    gone = [name for name in shown if skills[name] not in lines]
    unused = (name for n in count(1) if (name := f"note-{n}") not in skills)
    for name, line in zip_longest(gone, (e for e in lines if e and e not in skills.values())):
        if line:
            after[name or next(unused)] = line
        else:
            del after[name]
    return after


class SkillOs(Method):
    """Train only a curator, which inserts, updates and deletes skills over a sequence of tasks."""

    Config = SkillOsConfig
    config: SkillOsConfig
    caveat = FROM_ABSTRACT

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        episodes, curations, skills = [], list[Curation](), dict[str, str]()
        tagged = bool(agent.style.document_tags.opening)
        own = tagged and not agent.config.curate_template
        curator = agent.rewriting(_PROMPT) if own else _curator(agent)
        for position, task in enumerate(tasks):
            episode = await self._solve(agent, task, skills, (*key, position))
            episodes.append(episode)
            if episode.error or (until_won and episode.won) or position == len(tasks) - 1:
                break
            named = _listing({name: skills[name] for name in episode.skills or ()})
            seen = replace(episode, document=named) if tagged else episode
            curation = await _with_room(curator, seen.document).curate(seen, (*key, position))
            if curation.fault == EMPTY and not tagged and curation.call.text.strip():
                # Its edits removed every line. A document may not be empty, but a library may.
                curation = replace(curation, document="", fault=None)
            if not curation.fault and (tagged or _CALL.search(curation.call.text)):
                skills = carried_out(skills, curation.call.text)[0]
            elif not curation.fault:
                skills = revised(skills, episode.skills or (), curation.document)
            curations.append(replace(curation, document=_listing(skills)))
        return Trial(tuple(episodes), tuple(curations))

    async def demonstrate(self, agent: Agent, tasks: Sequence[Task], key: Key) -> Trial:
        return await in_turn(agent, tasks, key, False, _curator(agent).curate)

    def metrics(self, trials: Sequence[Trial]) -> dict[str, int]:
        found = dict.fromkeys(("inserted", "updated", "deleted"), 0)
        for trial in trials:
            for old, new in pairwise([{}, *(_listed(each.document) for each in trial.curations)]):
                found["inserted"] += len(new.keys() - old.keys())
                found["updated"] += sum(new.get(name, text) != text for name, text in old.items())
                found["deleted"] += len(old.keys() - new.keys())
        return found

    def credit(self, group: Group) -> list[Sample]:
        streams = [trial for trial in group if trial.curations]
        returns, win = list(map(self._return, streams)), self.config.win_reward
        return [
            Sample.uniform(curation.call, win * advantage, return_=win * earned)
            for trial, earned, advantage in zip(streams, returns, centred(returns), strict=True)
            for curation in trial.curations
        ]

    def _return(self, trial: Trial) -> float:
        config, skills, extras = self.config, dict[str, str](), []
        for each in trial.curations:
            skills, valid = (skills, 0.0) if each.fault else carried_out(skills, each.call.text)
            saved = 1 - len(each.document) / max(len(each.call.prompt), 1)
            extras.append(config.valid_weight * valid + config.compression_weight * saved)
        later = statistics.fmean(map(self.reward, trial.episodes[1:])) / config.win_reward
        return later + statistics.fmean(extras)

    async def _solve(self, agent: Agent, task: Task, skills: Skills, key: Key) -> Episode:
        """Solves with the skills that BM25 finds. If it finds too few, the newest are added."""
        names: list[str] = []

        def recall(goal: str) -> str:
            with Library() as library:
                for name, text in skills.items():
                    library.add(name, "", text)
                found = [hit.entry.name for hit in library.search(goal, self.config.shown)]
            names.extend(
                list(dict.fromkeys([*found, *reversed(list(skills))]))[: self.config.shown]
            )
            return "\n".join(skills[name] for name in names)

        episode = await agent.solve_recalling(task, recall, key)
        return replace(episode, skills=tuple(names))


def _curator(agent: Agent) -> Agent:
    """Between tags stands a list of calls, which must never be parsed as line edits."""
    return agent.rewriting(agent.style.curate) if agent.style.document_tags.opening else agent


def _with_room(curator: Agent, shown: str) -> Agent:
    """Edits push the oldest lines out of a full document, but only the curator deletes a skill."""
    if curator.config.curation != "edit":
        return curator
    room = curator.config.max_document_chars + len(shown) + 1
    return replace(curator, config=curator.config.model_copy(update={"max_document_chars": room}))


def _listed(listing: str) -> dict[str, str]:
    return dict(line.split(": ", 1) for line in listing.split("\n") if line)


def _listing(skills: Skills) -> str:
    return "\n".join(f"{name}: {text}" for name, text in skills.items())


METHOD = SkillOs
