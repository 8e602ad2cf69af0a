"""SkillRise with branches: rewrites of one attempt are compared on the same tasks and draws.

A group is a tree. At each task of its trunk, one attempt is rewritten several times. Each rewrite,
and the unchanged document, is then held by a few solvers for the following tasks. A solver's random
key depends on its number and the task, never on its document. The trunk goes on from the first
rewrite's first solver, so it is an ordinary trial.
"""

import statistics
from collections.abc import Sequence
from itertools import compress, product

from pydantic import Field

from skillrise.agents.agent import Agent
from skillrise.common.config_base import Count, Share
from skillrise.errors import InputError
from skillrise.methods.base import Method, MethodConfig
from skillrise.methods.shared.advantages import among_peers, left_out
from skillrise.methods.shared.plays import in_turn
from skillrise.types import Curation, Ending, Episode, Group, Key, Sample, Task, Trial, distinct


class BranchConfig(MethodConfig):
    gamma: Share = Field(
        default=0.6,
        description="The discount on later tasks in the worth of a rewrite. The task that is n "
        "places after the rewrite counts `gamma` to the power of n.",
    )
    solvers: int = Field(
        default=2,
        ge=2,
        le=4096,
        description="How many solvers play with each rewrite. A solver is compared with the "
        "others that held the same document, so at least two are needed.",
    )
    lookahead: Count | None = Field(
        default=None,
        description="How many of the following tasks judge a rewrite. Unless set, all of them do.",
    )
    forks: Count | None = Field(
        default=None,
        description="How many of a sequence's first attempts are rewritten in training. The later "
        "tasks then only judge. Unless set, every attempt but the last is rewritten.",
    )
    judge_unchanged: bool = Field(
        default=True,
        description="Also play the following tasks with the unchanged document, and compare each "
        "rewrite with it too. With false, rewrites are compared only with each other.",
    )


class SkillRiseBranch(Method):
    """skillrise with several rewrites of each attempt, which are compared with each other."""

    Config = BranchConfig
    config: BranchConfig

    async def play(
        self, agent: Agent, tasks: Sequence[Task], key: Key, until_won: bool = False
    ) -> Trial:
        return await in_turn(agent, tasks, key, until_won, agent.curate)

    def check_group(self, trials: int, tasks: int) -> None:
        if tasks < 2:
            raise InputError("skillrise-branch has nothing to branch on. Raise train.tasks.")
        least = 1 if self.config.judge_unchanged else 2
        if self._rewrites(trials, tasks) < least:
            needed = -(-self.config.solvers * (tasks + least * self._judged(tasks)) // tasks)
            raise InputError(
                f"the episodes of {trials} trials leave no room for a branch. Raise train.trials "
                f"to {needed}{', or lower method.solvers' * (self.config.solvers > 2)}."
            )

    async def play_group(
        self, agent: Agent, tasks: Sequence[Task], trials: int, key: Key
    ) -> list[Trial]:
        """Returns each path of the tree as a trial. Paths share the objects before their fork."""
        solvers, played = range(self.config.solvers), dict[tuple[str, int, int], Episode]()

        async def hold(documents: Sequence[str], positions: range) -> None:
            # With the same document and key, a second play would repeat the first.
            wanted = product(dict.fromkeys(documents), positions, solvers)
            new = [each for each in wanted if each not in played]
            jobs = (agent.solve(tasks[j], document, (*key, m, j)) for document, j, m in new)
            played.update(zip(new, await agent.together(jobs), strict=True))

        await hold([""], range(1))
        paths = [Trial((played["", 0, m],)) for m in solvers]
        trunk = paths[0]
        for k in self._forks(len(tasks)):
            if trunk.crashed:
                break
            attempt = trunk.episodes[k]
            siblings = range(max(self._rewrites(trials, len(tasks)), 1))
            rewrites = await agent.together(agent.curate(attempt, (*key, b, k)) for b in siblings)
            unchanged = [None] * self.config.judge_unchanged
            documents = [(each or attempt).document for each in (*unchanged, *rewrites)]
            await hold(documents, ahead := _needed(self._ahead(k, len(tasks)), documents))
            for rewrite, m in product([*rewrites, *unchanged], solvers):
                document = (rewrite or attempt).document
                paths.append(_grown(trunk, rewrite, [played[document, j, m] for j in ahead]))
            trunk = _grown(trunk, rewrites[0], [played[rewrites[0].document, k + 1, 0]])
        return paths

    def credit(self, group: Group) -> list[Sample]:
        episodes = distinct((e, k) for trial in group for k, e in enumerate(trial.episodes))
        held = [(episode.document, k) for episode, k in episodes]
        rewards = [self.reward(episode) for episode, _ in episodes]
        samples = []
        for (episode, _), gain in zip(episodes, among_peers(rewards, held, left_out), strict=True):
            samples += self.solving(episode, gain, self.reward(episode))

        earned: dict[tuple[str, int], list[float]] = {}
        for place, reward in zip(held, rewards, strict=True):
            earned.setdefault(place, []).append(reward)
        tasks = max((len(trial.episodes) for trial in group), default=0)

        def worth(document: str, k: int, ahead: range) -> float | None:
            """A document's discounted mean reward after task k, or None if crashes left a gap."""
            if any((document, j) not in earned for j in ahead):
                return None
            gamma = self.config.gamma
            return sum(gamma ** (j - k) * statistics.mean(earned[document, j]) for j in ahead)

        for k in range(tasks - 1):
            forks = [trial for trial in group if k < len(trial.curations)]
            rewrites = [each for (each,) in distinct((trial.curations[k],) for trial in forks)]
            unchanged = [t.episodes[k].document for t in forks[: self.config.judge_unchanged]]
            documents = [each.document for each in rewrites] + unchanged
            ahead = _needed(self._ahead(k, tasks), documents)
            values = [worth(document, k, ahead) for document in documents]
            returns = [value for value in values if value is not None]
            judged = compress(rewrites, (value is not None for value in values))
            samples += map(self.curating, judged, left_out(returns), returns)
        return samples

    def _forks(self, tasks: int) -> range:
        return range(tasks - 1)[: self.config.forks]

    def _ahead(self, k: int, tasks: int) -> range:
        """The tasks that judge a rewrite after task k."""
        return range(k + 1, tasks)[: self.config.lookahead]

    def _judged(self, tasks: int) -> int:
        return sum(len(self._ahead(k, tasks)) for k in self._forks(tasks))

    def _rewrites(self, trials: int, tasks: int) -> int:
        """How many rewrites of each attempt fit in a budget of `trials * tasks` episodes.

        Each solver also plays each task at most once with an unchanged document.
        """
        return (trials * tasks // self.config.solvers - tasks) // self._judged(tasks)


def _needed(ahead: range, documents: Sequence[str]) -> range:
    """Equal documents need no judging, so only the trunk's next task is played."""
    return ahead if len(set(documents)) > 1 else ahead[:1]


def _grown(trunk: Trial, rewrite: Curation | None, episodes: list[Episode]) -> Trial:
    crashes = [n for n, episode in enumerate(episodes) if episode.ending is Ending.CRASHED]
    episodes = episodes[: crashes[0] + 1] if crashes else episodes
    return Trial((*trunk.episodes, *episodes), (*trunk.curations, *filter(None, [rewrite])))


METHOD = SkillRiseBranch
