"""A response token by token, each in a colour and over its number."""

import math
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from skillrise.common.display import printable
from skillrise.evaluation.stored.tokens import Vocabulary
from skillrise.evaluation.stored.trials import CreditedCall, StoredTrial

MEASURES = {"logprob": "z.2f", "advantage": "+z.2f"}
"""What can stand under a token, with its format."""

_MARGIN = " " * 4
_VISIBLE = str.maketrans({" ": "·", "\n": "\\n", "\t": "\\t"})
# From pale to deep, among a terminal's 256 colours. Black text is legible on each.
_AMBERS, _GREENS, _REDS = (230, 229, 221, 214), (194, 157, 120, 77), (224, 217, 210, 203)


class TokenPainter:
    def __init__(self, vocabulary: Vocabulary, measure: str, group: Sequence[StoredTrial]) -> None:
        """The largest advantage in `group` gets the deepest colour."""
        self._vocabulary, self._measure = vocabulary, measure
        calls = [call for trial in group for each in trial.episodes for call in each.calls]
        calls += [call for trial in group for call in trial.others]
        sizes = (abs(a or 0) for call in calls for a in call.token_advantages or [call.advantage])
        self._largest = max(sizes, default=0.0)
        self._has_tokens = any(each.call.ids for each in calls)

    def lines(self, credited: CreditedCall, width: int) -> Iterator[Text]:
        """Pairs of lines: the tokens, and their numbers."""
        above, below = Text(_MARGIN), _MARGIN
        for token in self._vocabulary.tokens(credited):
            value = token.logprob if self._measure == "logprob" else token.advantage
            text = printable(token.text.translate(_VISIBLE)) or "…"
            number = "-" if value is None else format(value, MEASURES[self._measure])
            room = max(cell_len(text), len(number))
            if below != _MARGIN and len(below) + room > width:
                yield from _pair(above, below)
                above, below = Text(_MARGIN), _MARGIN
            above.append(text, self._style(value)).append(" " * (room + 1 - cell_len(text)))
            below += number.ljust(room + 1)
        if below != _MARGIN:
            yield from _pair(above, below)

    def remarks(self) -> Iterator[str]:
        if not self._has_tokens:
            yield "These calls have no tokens, because the trained model did not write them."
            return
        if self._measure == "logprob":
            yield "Under each token is its log-probability. The deeper the colour, the less likely."
        else:
            yield "Under each token is its advantage. Green is a gain, and red is a loss."
        yield 'A "-" marks a token that had no alternative, or no credit. A "·" is a space.'
        yield from self._vocabulary.remarks()

    def _style(self, value: float | None) -> str:
        if not value:
            return ""
        if self._measure == "logprob":
            shades, depth = _AMBERS, 1 - math.exp(min(value, 0))
        else:
            shades, depth = _GREENS if value > 0 else _REDS, abs(value) / self._largest
        shade = shades[min(int(depth * len(shades)), len(shades) - 1)]
        return f"color(16) on color({shade})" if depth >= 0.05 else ""


def _pair(tokens: Text, numbers: str) -> tuple[Text, Text]:
    tokens.rstrip()
    return tokens, Text(numbers.rstrip(), "dim")
