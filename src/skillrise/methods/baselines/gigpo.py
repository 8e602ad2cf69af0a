"""GiGPO: an episode's advantage, plus each turn's among the turns with the same observation."""

from functools import partial

from pydantic import Field

from skillrise.common.config_base import NonNegative, Share
from skillrise.methods.base import MethodConfig
from skillrise.methods.shared.advantages import DivideByStd, among_peers, centred
from skillrise.methods.shared.plain import Plain
from skillrise.types import Group, Sample


class GigpoConfig(MethodConfig):
    turn_discount: Share = Field(
        default=0.95,
        description="A turn's return is the episode's reward, multiplied by this for each turn "
        "that follows it.",
    )
    turn_weight: NonNegative = Field(
        default=1.0,
        description="The weight of a turn's advantage over the turns that saw the same "
        "observation. It is added to the episode's advantage.",
    )
    divide_by_std: DivideByStd = False


class Gigpo(Plain):
    """No document; also compares the turns of a task's plays that saw the same observation."""

    Config = GigpoConfig
    config: GigpoConfig

    def credit(self, group: Group) -> list[Sample]:
        config = self.config
        baseline = partial(centred, divide_by_std=config.divide_by_std)
        placed = [(k, episode) for trial in group for k, episode in enumerate(trial.episodes)]
        overall = among_peers([self.reward(e) for _, e in placed], [k for k, _ in placed], baseline)
        returns = [
            config.turn_discount**turns_left * self.reward(episode)
            for _, episode in placed
            for turns_left in reversed(range(len(episode.turns)))
        ]
        states = [(k, seen) for k, episode in placed for seen in episode.observations()]
        local = iter(among_peers(returns, states, baseline))
        samples, earned = [], iter(returns)
        for (_, episode), advantage in zip(placed, overall, strict=True):
            each = [advantage + config.turn_weight * next(local) for _ in episode.turns]
            samples += self.solving(episode, each, [next(earned) for _ in each])
        return samples


METHOD = Gigpo
