"""Text to tokens and back, in the model's own chat format."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from skillrise.models.template import Template
from skillrise.types import Conversation, Message, Prompt


class Chat:
    """Tokenises prompts and replies. Text in a message never becomes a control token."""

    def __init__(self, tokenizer: Any, more_end_ids: Iterable[int] = ()) -> None:
        self.tokenizer, self.template = tokenizer, Template(tokenizer)
        ends = [end for end in (tokenizer.eos_token_id, *more_end_ids) if end is not None]
        self.end_ids = frozenset(ends)
        # Some templates close a turn with a token other than the tokeniser's own end token.
        closers = self._encode(self.template.after_reply, plain=False)
        self.end_id: int = next((token for token in closers if token in self.end_ids), ends[0])
        self.text_ids = lru_cache(maxsize=8192)(self._encode)
        self._message_ids = lru_cache(maxsize=512)(self._prompt_ids)

    def prompt_ids(self, prompt: Prompt, thinking: bool = False) -> tuple[int, ...]:
        if isinstance(prompt, str):
            return self._message_ids(prompt, thinking)
        return self._prompt_ids(prompt, thinking)

    def decode(self, ids: Sequence[int], markup: bool = False) -> str:
        if (known := self.template.words.text(ids)) is not None:
            return known
        text: str = self.tokenizer.decode(
            list(ids), skip_special_tokens=not markup, clean_up_tokenization_spaces=False
        )
        return text

    def continuation_ids(self, text: str, markup: bool = False) -> tuple[int, ...]:
        """Tokens for text in mid-response, without the space that SentencePiece would put first."""
        lead, ids = self.text_ids("\n"), self.text_ids(f"\n{text}", not markup)
        return ids[len(lead) :] if ids[: len(lead)] == lead else self.text_ids(text, not markup)

    def _prompt_ids(self, prompt: Prompt, thinking: bool) -> tuple[int, ...]:
        if isinstance(prompt, str):
            prompt = Conversation((Message("user", prompt),))
        ids = self.template.ids(prompt, thinking)
        if self.template.always_thinks and not thinking:
            ids += self.continuation_ids(self.template.thinking.closing, markup=True)
        return ids

    def _encode(self, text: str, plain: bool = True) -> tuple[int, ...]:
        encoded = self.tokenizer(
            text, add_special_tokens=False, split_special_tokens=plain, verbose=False
        )
        return tuple(encoded["input_ids"])
