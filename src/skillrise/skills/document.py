"""What may become a skill document, and how two versions differ."""

import difflib

EMPTY = "empty"


def document_fault(text: str, max_chars: int) -> str | None:
    """Why `text` cannot replace a document. A long one is refused, never cut."""
    if not text:
        return EMPTY
    if len(text) > max_chars:
        return f"{len(text):,} characters, over the limit of {max_chars:,}"
    return None


def document_diff(old: str, new: str) -> list[str]:
    """Every line of both versions, led by "- ", "+ " or two spaces."""
    lines = difflib.ndiff(old.splitlines(), new.splitlines())
    return [line for line in lines if not line.startswith("?")]
