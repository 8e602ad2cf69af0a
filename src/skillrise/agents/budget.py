"""How many tokens a prompt may have: the model's context, less its response, within a set cap."""

from dataclasses import dataclass
from typing import Self

from skillrise.agents.config import AgentConfig
from skillrise.types import MainRole

_MARKUP_TOKENS = 256  # for the tags around a thought, and what a template says about thinking


def response_tokens(config: AgentConfig, role: MainRole) -> int:
    """The part of the context that a prompt must leave free."""
    answer, thought = config.tokens_of(role)
    return answer + (thought + _MARKUP_TOKENS if thought else 0)


@dataclass(frozen=True)
class PromptBudget:
    room: int
    """The context, less the longest response."""
    cap: int | None
    """What `agent.max_prompt_tokens` allows, if it sets a limit."""

    @property
    def limit(self) -> int:
        return min(self.cap or self.room, self.room)

    @classmethod
    def of_role(
        cls, config: AgentConfig, role: MainRole, context_tokens: int, is_server: bool
    ) -> Self:
        """For a call about one task. A local model always has a cap, to bound its memory."""
        cap = config.max_prompt_tokens if is_server else config.local_prompt_tokens
        return cls(context_tokens - response_tokens(config, role), cap)

    @classmethod
    def of_revision(cls, config: AgentConfig, context_tokens: int, skill_tokens: int = 0) -> Self:
        """For the curator of `learn`, which reads a whole skill and several attempts at once.

        No markup is reserved here. The journal finds a call by its prompt, so a job that resumed
        under another limit would pay again for each prompt that had been shortened.
        """
        cap = config.max_prompt_tokens and 2 * config.max_prompt_tokens + skill_tokens
        return cls(context_tokens - sum(config.tokens_of("curate")), cap)
