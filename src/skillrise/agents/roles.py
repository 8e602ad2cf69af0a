"""A further role of the policy, which a method defines."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from skillrise.agents.fitting import shrinking, without_middle
from skillrise.agents.prompts import PLACEHOLDER, filled, placeholder_name
from skillrise.errors import InputError, suggest
from skillrise.types import MainRole


@dataclass(frozen=True)
class Role:
    """Something that the policy does besides solving and curating. `Agent.speak` plays it.

    `Role("critic", "What went wrong here?\\n{attempt}", max_tokens=64)`
    """

    name: str
    """It marks the role's calls in stored trials, as `Call.role`."""
    template: str
    """The prompt. Each `{name}` is filled in by the argument of that name."""
    max_tokens: int = 256
    """The longest response."""
    example: str = ""
    """The response that a warm start teaches. Without one, it teaches nothing for this role."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]{1,40}", self.name) or self.name in get_args(MainRole):
            raise InputError(
                f'a role cannot be named {self.name!r:.60}. Use one word, not "solve" or "curate".'
            )
        if not isinstance(self.max_tokens, int) or self.max_tokens < 1:
            raise InputError(f"the role {self.name} needs a max_tokens of 1 or more.")

    def prompts(self, values: Mapping[str, object]) -> Iterator[str]:
        """The prompt, and then ever shorter ones, in which the longest values lose their middle."""
        texts = {name.lower(): str(value) for name, value in values.items()}
        used = set(map(placeholder_name, PLACEHOLDER.finditer(self.template)))
        if name := min(used - texts.keys(), default=None):
            raise InputError(f"the role {self.name} was given no {name}. Pass it to speak.")
        if unused := texts.keys() - used:
            name = min(unused)
            raise InputError(f"the role {self.name} has no {{{name}}}. {suggest(name, used)}")
        longest = max(map(len, texts.values()), default=0)
        for length in (longest, *shrinking(longest)):
            shortened = {name: without_middle(text, length) for name, text in texts.items()}
            yield filled(self.template, shortened)
