import skillrise


class BestRewrites(skillrise.Method):
    """Imitate the rewrites after which the next task was won."""

    async def play(self, agent, tasks, key, until_won=False):
        episodes, curations, document = [], [], ""
        for position, task in enumerate(tasks):
            episodes.append(episode := await agent.solve(task, document, (*key, position)))
            if episode.error or (until_won and episode.won) or position == len(tasks) - 1:
                break
            curations.append(await agent.curate(episode, (*key, position)))
            document = curations[-1].document
        return skillrise.Trial(tuple(episodes), tuple(curations))

    def credit(self, group):
        return [
            skillrise.Sample.uniform(curation.call, float(following.won), "imitation")
            for trial in group
            for curation, following in zip(trial.curations, trial.episodes[1:], strict=True)
            if not curation.fault
        ]
