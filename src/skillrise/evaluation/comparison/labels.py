"""The text that stands for a row in tables and figures."""

import os

from skillrise.common.display import printable
from skillrise.errors import InputError

_LONGEST = 80


def checked_label(label: object) -> str:
    is_line = isinstance(label, str) and printable(label).splitlines() == [label]
    if not (is_line and 0 < len(text := " ".join(str(label).split())) <= _LONGEST):
        raise InputError(
            f"{label!r:.100} cannot be a label. Give one line of up to {_LONGEST} characters, in "
            "quotes."
        )
    return text


def short_path(text: str) -> str:
    """A table goes into a paper, so it must not show the folders on its author's machine."""
    shown = os.path.basename(text.rstrip("/")) if os.path.isabs(text) else text
    return " ".join(printable(shown).split())
