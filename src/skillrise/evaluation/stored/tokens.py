"""The tokens of a stored response: the text, log-probability and advantage of each."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from skillrise.common.storage.folder import RunFolder
from skillrise.errors import InputError, describe
from skillrise.evaluation.stored.trials import CreditedCall

_FILE = "tokenizer.json"
_BROKEN = "\ufffd"
_LONGEST_CHARACTER = 4  # in bytes, and so in tokens


class ResponseToken(NamedTuple):
    """A token that had no alternative is not trained on, and has neither number."""

    id: int
    text: str
    logprob: float | None
    advantage: float | None


@lru_cache(maxsize=2)
def _parsed(content: bytes) -> Any:
    """The many runs of a comparison share one tokeniser, which is large."""
    from tokenizers import Tokenizer

    return Tokenizer.from_buffer(content)


class Vocabulary:
    """Reads the run's tokeniser when it is first needed, without torch and without the network."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._text = cache(self._decode)

    def tokens(self, credited: CreditedCall) -> list[ResponseToken]:
        call = credited.call
        chosen = set(call.chosen)
        advantages = credited.token_advantages or repeat(credited.advantage)
        rows = zip(call.ids, self._texts(call.ids), call.logprobs, advantages, strict=False)
        return [
            ResponseToken(*row) if place in chosen else ResponseToken(*row[:2], None, None)
            for place, row in enumerate(rows)
        ]

    def remarks(self) -> Iterator[str]:
        if self._tokenizer is None:
            yield (
                "Tokens are shown by their ids. Their text needs the package tokenizers, "
                f"and the model's {_FILE} in the run's folder."
            )

    def _texts(self, ids: tuple[int, ...]) -> Iterator[str]:
        """A character that is spread over several tokens stands on the last of them."""
        start = 0
        while start < len(ids):
            spans = (ids[start : start + n] for n in range(1, _LONGEST_CHARACTER + 1))
            span = next((s for s in spans if _BROKEN not in self._text(s)), ids[start : start + 1])
            yield from (*[""] * (len(span) - 1), self._text(span))
            start += len(span)

    def _decode(self, ids: Sequence[int]) -> str:
        if self._tokenizer is None:
            return f"#{ids[0]} "
        # At the start of a text, SentencePiece would drop a token's leading space.
        lead, whole = (
            self._tokenizer.decode([*self._lead, *each], skip_special_tokens=False)
            for each in ((), ids)
        )
        return str(whole.removeprefix(lead))

    @cached_property
    def _lead(self) -> list[int]:
        return list(self._tokenizer.encode("a", add_special_tokens=False).ids)

    @cached_property
    def _tokenizer(self) -> Any:
        if not (file := next((each for each in self._files() if each.is_file()), None)):
            return None
        try:
            content = file.read_bytes()
            content = gzip.decompress(content) if file.suffix == ".gz" else content
            return _parsed(content)
        except ImportError:
            return None
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise InputError(f"{file} is damaged ({describe(error)}). Delete it.") from error

    def _files(self) -> Iterator[Path]:
        """The run's own copy, or else wherever its model may be on this machine."""
        run = self._run
        yield from (run.tokenizer_file, run.path / _FILE)
        yield from (folder / _FILE for folder in reversed(run.weights(0)))
        manifest = run.manifest()
        name, revision = manifest.config["model"]["name"], manifest.versions.get("model")
        yield Path(name) / _FILE
        with suppress(ImportError, ValueError):  # the name of a folder is no valid name there
            from huggingface_hub import try_to_load_from_cache

            if isinstance(cached := try_to_load_from_cache(name, _FILE, revision=revision), str):
                yield Path(cached)
