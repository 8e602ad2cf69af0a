"""The user's code and templates, for the copy that a run keeps. Nothing ever loads that copy."""

import inspect
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skillrise.common.files import read_text
from skillrise.common.plugins.files import is_installed
from skillrise.common.transcripts.masking import mask_secrets
from skillrise.runtime.code_digests import named_files
from skillrise.runtime.config import RunConfig
from skillrise.runtime.objects import given_code
from skillrise.skills.private import is_private

# Settings files are left out, as they may hold credentials or a whole data set.
_PROMPTS = (".txt", ".md", ".j2", ".jinja", ".jinja2")
_PRIVATE = re.compile(r"key|token|secret|pass|cred|auth|login", re.IGNORECASE)
_MOST_BYTES = 2**20


def code_copies(config: RunConfig) -> dict[Path, str]:
    """Each file's text, with what looks like a key masked, by a path such as method/mine.py."""
    return {path: mask_secrets(text) for path, text in _texts(config)}


def _texts(config: RunConfig) -> Iterator[tuple[Path, str]]:
    for key, files in named_files(config):
        own = {file.resolve() for file in files if _is_copied(file)}
        root = os.path.commonpath([file.parent for file in own]) if own else ""
        for file in own:
            if not _is_private(name := file.relative_to(root), file):
                yield Path(_folder(key), name), file.read_text("utf-8", "replace")
    for key, path in config.agent:
        if key.endswith("_template") and path:
            yield (
                Path("templates", f"{key.removesuffix('_template')}.txt"),
                read_text(Path(path), 1),
            )
    for key, reference in given_code(config).items():
        with suppress(OSError, TypeError):  # Python does not know the source of every object
            yield Path(_folder(key), "object.py"), inspect.getsource(reference.value)


def _is_copied(file: Path) -> bool:
    if is_installed(file) or file.stat().st_size > _MOST_BYTES:
        return False
    if file.suffix not in _PROMPTS:
        return file.suffix == ".py"
    # Masking cannot recognise a bare key, so only a file with a sentence counts as a prompt.
    return bool(re.search(rb"(?:\S+ ){3}\S", file.read_bytes()))


def _is_private(name: Path, file: Path) -> bool:
    is_suspect = file.suffix in _PROMPTS and _PRIVATE.search(str(name))
    return bool(is_suspect) or is_private(name, file.read_bytes)


def _folder(key: str) -> str:
    return key.removesuffix(".name").replace(".", "-")
