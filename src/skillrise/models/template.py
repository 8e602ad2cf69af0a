"""A model's chat template. Its thinking and tool-call formats are found by rendering examples."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError

from skillrise.errors import InputError, UnusablePrompt, describe
from skillrise.models.control_tokens import ControlTokens
from skillrise.models.tool_syntax import ToolSyntax, learn_syntax
from skillrise.models.words import Words
from skillrise.types import Conversation, Message, ToolCall

PLAIN_TEMPLATE = "{{ bos_token or '' }}{% for m in messages %}{{ m['content'] + '\n' }}{% endfor %}"
_QUESTION, _THOUGHT, _ANSWER = Message("user", "Go."), "probeThought", "probeAnswer"
_PARAMETERS = {"type": "object", "properties": {"text": {"type": "string", "description": "A"}}}
_TOOL = {"name": "find", "description": "probeDescription", "parameters": _PARAMETERS}
_TOOLS_IN_WORDS = """\
You can use these tools:
{}

To use one, write the following. You may do so several times in a reply.
<tool_call>
{{"name": "the tool", "arguments": {{"a parameter": "its value"}}}}
</tool_call>"""


@dataclass(frozen=True)
class Thinking:
    opening: str = "<think>\n"
    """Empty if the prompt already holds it."""
    closing: str = "\n</think>\n\n"


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._sources = [_source(tokenizer, tools) for tools in (None, [_TOOL])]
        self._controls = ControlTokens(tokenizer, "\n".join(self._sources))
        if _ANSWER not in self._sample((Message("user", _ANSWER),), add_generation_prompt=True):
            raise InputError("the model's chat template does not take plain text. Choose another.")

    def ids(self, conversation: Conversation, thinking: bool) -> tuple[int, ...]:
        """The prompt for the next reply, as a server would build it."""
        if conversation.tools and not self.has_tools:
            conversation = _with_tools_in_words(conversation)
        elif not self._takes_several_calls(conversation):
            conversation = _one_call_a_message(conversation)
        first, *rest = conversation.messages
        if first.role == "system" and not self._has_system:
            merged = replace(rest[0], text=f"{first.text}\n\n{rest[0].text}")
            conversation = replace(conversation, messages=(merged, *rest[1:]))
        try:
            if self._is_plain(conversation):
                text = self._render(conversation, thinking, add_generation_prompt=True)
                return self.words.ids(text)
            text = self._render(conversation, thinking, cut=True, add_generation_prompt=True)
            return self._controls.ids(text)
        except (TemplateError, TypeError, ValueError) as error:
            raise UnusablePrompt(
                f"the chat template refused a prompt ({describe(error)})"
            ) from None

    @cached_property
    def after_reply(self) -> str:
        return self._written(Message("assistant", _ANSWER)).partition(_ANSWER)[2]

    @cached_property
    def thinking(self) -> Thinking:
        prompt = self._sample((_QUESTION,), add_generation_prompt=True)
        written = self._written(Message("assistant", _ANSWER, _THOUGHT))
        head, shown, rest = written.partition(_THOUGHT)
        if shown and head.startswith(prompt) and (closing := rest.partition(_ANSWER)[0]).strip():
            return Thinking(head.removeprefix(prompt), closing)
        return Thinking(opening="") if prompt.rstrip().endswith("<think>") else Thinking()

    @cached_property
    def always_thinks(self) -> bool:
        """Whether the template opens a thinking block even with thinking switched off."""
        off = self._sample((_QUESTION,), thinking=False, add_generation_prompt=True)
        return not self.thinking.opening and off.rstrip().endswith("<think>")

    @property
    def has_tools(self) -> bool:
        """Whether we can read the template's tool calls. If not, we ask for Hermes's format."""
        return self._own_syntax is not None

    @property
    def has_unread_tools(self) -> bool:
        """Whether the model was trained on a tool-call format that we cannot parse."""
        source = self._sources[True]
        # gpt-oss's template writes calls in one order, and the model in another.
        return "tool_calls" in source and ("<|channel|>" in source or not self.has_tools)

    @cached_property
    def tool_syntax(self) -> ToolSyntax:
        syntax = self._own_syntax or learn_syntax(_hermes_calls)
        assert syntax is not None
        return syntax

    def write_calls(self, calls: Sequence[ToolCall]) -> str:
        if not self.has_tools:
            return _hermes_calls(calls)
        return self._own_calls(calls) or "\n".join(self._own_calls([call]) for call in calls)

    @cached_property
    def words(self) -> Words:
        return Words(self._tokenizer)

    def _is_plain(self, conversation: Conversation) -> bool:
        return not conversation.tools and all(
            not message.tool_calls and self.words.suits(message.text + message.reasoning)
            for message in conversation.messages
        )

    @cached_property
    def _own_syntax(self) -> ToolSyntax | None:
        listed = str(_TOOL["description"]) in self._sample((_QUESTION,), (_TOOL,))
        return learn_syntax(self._own_calls) if listed else None

    @cached_property
    def _has_system(self) -> bool:
        return _ANSWER in self._sample((Message("system", _ANSWER), _QUESTION))

    def _takes_several_calls(self, conversation: Conversation) -> bool:
        return not conversation.tools or self._several_calls

    @cached_property
    def _several_calls(self) -> bool:
        return self._own_calls([ToolCall("probeTool", {})] * 2).count("probeTool") >= 2

    def _own_calls(self, calls: Sequence[ToolCall]) -> str:
        """What a reply with these calls has in place of a plain reply's text."""
        text = self._written(Message("assistant", "", tool_calls=tuple(calls)))
        before, _, after = self._written(Message("assistant", _ANSWER)).partition(_ANSWER)
        same = takewhile(lambda pair: pair[0] == pair[1], zip(before, text, strict=False))
        return text[len(list(same)) :].removesuffix(after).strip()

    def _written(self, reply: Message) -> str:
        return self._sample((_QUESTION, reply))

    def _sample(
        self,
        messages: tuple[Message, ...],
        tools: tuple[Mapping[str, Any], ...] = (),
        thinking: bool = True,
        **options: Any,
    ) -> str:
        """Renders example messages, or returns "" if the template refuses them."""
        try:
            return self._render(Conversation(messages, tools), thinking, **options)
        except (TemplateError, TypeError, ValueError):
            return ""

    def _render(
        self, conversation: Conversation, thinking: bool, cut: bool = False, **options: Any
    ) -> str:
        given = conversation.plain_messages(), conversation.plain_tools()
        messages, tools = self._controls.cut(given) if cut else given
        text: str = self._tokenizer.apply_chat_template(
            messages,
            tools=tools or None,
            chat_template=self._sources[bool(conversation.tools)],
            enable_thinking=thinking,
            thinking=thinking,  # DeepSeek's name for it
            tokenize=False,
            **options,
        )
        return text


def _source(tokenizer: Any, tools: list[Any] | None) -> str:
    """The template's source with a fixed date, as today's would change a resumed run's prompts."""
    source = tokenizer.get_chat_template(tools=tools) if tokenizer.chat_template else PLAIN_TEMPLATE
    today = r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""
    return re.sub(today, lambda found: json.dumps(date(2025, 1, 1).strftime(found[2])), source)


def _hermes_calls(calls: Sequence[ToolCall]) -> str:
    objects = ({"name": call.name, "arguments": call.arguments} for call in calls)
    return "\n".join(f"<tool_call>\n{_json(each)}\n</tool_call>" for each in objects)


def _with_tools_in_words(conversation: Conversation) -> Conversation:
    system, *rest = conversation.messages
    tools = _TOOLS_IN_WORDS.format("\n".join(map(_json, conversation.tools)))
    messages = [replace(system, text=f"{system.text}\n\n{tools}")]
    for message in rest:
        if message.role != "tool":
            text = f"{message.text}\n{_hermes_calls(message.tool_calls)}".strip()
            messages.append(replace(message, text=text, tool_calls=()))
        else:
            earlier = f"{messages.pop().text}\n" if messages[-1].role == "user" else ""
            result = f"<tool_response>\n{message.text}\n</tool_response>"
            messages.append(Message("user", earlier + result))
    return Conversation(tuple(messages))


def _one_call_a_message(conversation: Conversation) -> Conversation:
    messages, waiting = [], list[Message]()
    for message in conversation.messages:
        if message.tool_calls:
            waiting = [replace(message, tool_calls=(call,)) for call in message.tool_calls]
        else:
            messages += [waiting.pop(0), message] if message.role == "tool" else [message]
    return replace(conversation, messages=tuple(messages))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
