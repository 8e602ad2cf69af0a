from typing import Literal

from pydantic import Field

from skillrise.common.config_base import Count, CountOrOff, PathSetting, Section
from skillrise.types import MainRole


class AgentConfig(Section):
    """The prompts and token limits of the two roles.

    The solver attempts a task, and the curator then revises the skill document.
    """

    prompts: Literal["full", "terse", "plain", "pairs"] = Field(
        default="full",
        description='The style of the built-in prompts. "full" asks for brief reasoning, and for '
        'the answer between tags. "terse" has short prompts, with no reasoning and no tags, so '
        'the whole response is the answer. "plain" is like it, but shows `Question:` and '
        '`Answer:` under the document, which suits a small model in `learn`. "pairs" is for short '
        "questions: it shows `question =>` under the document, has no instructions, and so needs "
        "a warm start.",
    )
    curation: Literal["rewrite", "edit"] = Field(
        default="rewrite",
        description='With "rewrite", the curator writes out the whole new document. With "edit", '
        "it answers with lines to add (`+ text`) and to remove (`- text`), which costs fewer "
        "tokens.",
    )
    solve_template: PathSetting = Field(
        default=None,
        description="A text file with your own prompt for the solver. It must hold `{document}`, "
        '`{goal}` and `{history}`, and may hold `{rules}` and `{actions}`. With the "full" '
        "prompts it must ask for `<action>` tags.",
    )
    curate_template: PathSetting = Field(
        default=None,
        description="A text file with your own prompt for the curator. It must hold `{document}` "
        "and `{history}`, and may hold `{rules}`, `{goal}`, `{result}`, `{score}`, `{expected}` "
        'and `{max_chars}`. With the "full" prompts it must ask for `<skill>` tags.',
    )
    remember_template: PathSetting = Field(
        default=None,
        description="A text file with your own prompt for rewriting a user's memory, in the "
        "method `memory`. It must hold `{document}` and `{records}`, and may hold `{max_chars}`. "
        'With the "full" prompts it must ask for `<skill>` tags.',
    )
    system_template: PathSetting = Field(
        default=None,
        description="A text file with your own system prompt, for an environment with tools. It "
        "must hold `{document}`, and may hold `{rules}` and `{goal}`.",
    )
    restrict_actions: bool = Field(
        default=False,
        description="Sample only allowed actions, where the environment lists them. The reasoning "
        "before the action stays free. It does not apply to a frozen solver, or to a chat with "
        "tools.",
    )
    list_actions: bool = Field(
        default=True,
        description="Show the environment's allowed actions and its hint in the solver's prompt.",
    )
    history_turns: CountOrOff = Field(
        default=15,
        description="The solver sees at least this many of the latest turns, if they fit in its "
        "prompt. It does not apply to a chat with tools.",
    )
    history_block: Count | None = Field(
        default=None,
        description="Older turns are dropped this many at a time, so that successive prompts "
        "share a longer prefix. Unless set, it is half of `history_turns`. With 1 you get the "
        "paper's sliding window.",
    )
    max_prompt_tokens: Count | None = Field(
        default=None,
        description="The most tokens in a prompt. A longer one loses its oldest turns first. "
        "Unless set, it is 4,096 for a model that skillrise runs, and `context_tokens` for one "
        "behind a server. It is always capped by the model's context, less the response. In "
        "`learn`, the curator may read twice this, plus the skill.",
    )
    max_solve_tokens: Count = Field(
        default=1024,
        description="The most tokens in a response of the solver, not counting its thinking. A "
        "response that reaches the limit is malformed.",
    )
    max_curate_tokens: Count = Field(
        default=1024,
        description="The most tokens in a response of the curator, not counting its thinking. A "
        "response that reaches the limit is malformed, and the old document stays.",
    )
    solve_thinking_tokens: CountOrOff = Field(
        default=0,
        description="Switches on the model's thinking mode for the solver, with this budget on "
        "top of `max_solve_tokens`. With 0 it is off. A hosted model that always thinks needs a "
        "budget.",
    )
    curate_thinking_tokens: CountOrOff = Field(
        default=0,
        description="Switches on the model's thinking mode for the curator, with this budget on "
        "top of `max_curate_tokens`. With 0 it is off. A hosted model that always thinks needs a "
        "budget.",
    )
    max_document_chars: Count = Field(
        default=4000,
        description="The most characters in a skill document. A longer rewrite is malformed, "
        "while edits make room by dropping the oldest lines. In `learn --skill`, your skill may "
        "grow by this many.",
    )

    @property
    def local_prompt_tokens(self) -> int:
        """The prompt limit of a local model, whose memory grows with its prompts."""
        return self.max_prompt_tokens or 4096

    def tokens_of(self, role: MainRole) -> tuple[int, int]:
        """The token limits on a role's answer, and on its thinking before that."""
        return getattr(self, f"max_{role}_tokens"), getattr(self, f"{role}_thinking_tokens")
