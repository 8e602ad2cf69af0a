"""SKILL.md folders: read leniently, written strictly."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillrise.errors import InputError, counted
from skillrise.skills.bundle import SKILL_FILE, Bundle, find_skill_file, list_bundle
from skillrise.skills.front_matter import Parts, split_skill
from skillrise.skills.names import skill_name, skill_names
from skillrise.skills.spec import KEYS, NOTE, SIGNATURE, as_text, breaches, strict_header
from skillrise.skills.staging import replacing
from skillrise.textfile import read_text

__all__ = [
    "Skill",
    "check_target",
    "holds_skill",
    "read_skill",
    "skill_digest",
    "skill_name",
    "skill_names",
    "skill_report",
    "write_skill",
]

_LIMIT_MIB = 1
_LISTED = 8


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    front: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of the front matter."""
    source: Path | None = None
    """The folder whose bundled files belong to it."""


def holds_skill(path: Path) -> bool:
    """Whether `path` is a SKILL.md, or a folder with one."""
    try:
        return _skill_file(Path(os.path.expanduser(path))) is not None
    except (OSError, ValueError):
        return False


def read_skill(path: Path) -> Skill:
    """From a folder or its SKILL.md. The name is valid and the description is never empty."""
    with _blaming(f"cannot read {path}"):
        file = _find(Path(os.path.expanduser(path)))
        parts, folder = _parts(file), file.parent.resolve()
        list_bundle(folder)  # refused now, and not when it is first copied
    unused = set(KEYS) - parts.keys.keys()
    front = {key.lower() if key.lower() in unused else key: v for key, v in parts.keys.items()}
    name = skill_name(as_text(front.pop("name", None), " ").strip() or folder.name)
    description = as_text(front.pop("description", None), ", ").strip()
    return Skill(name, description or _first_words(parts.body) or name, parts.body, front, folder)


def write_skill(skill: Skill, parent: Path, notes: Mapping[str, str] = {}) -> Path:
    """Writes parent/NAME. `notes` take the place of all earlier notes in its metadata."""
    target = check_target(skill, parent)
    with _blaming(f"cannot write {target}"), replacing(target) as folder:
        if skill.source:
            list_bundle(skill.source).copy_to(folder)
        with (folder / SKILL_FILE).open("wb") as file:
            file.write(_text(skill, notes).encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
    return target


def check_target(skill: Skill, parent: Path) -> Path:
    """The folder that `write_skill` would write, if it may."""
    target = parent / skill_name(skill.name)
    with _blaming(f"cannot write {target}"):
        if skill.source and (_within(target, skill.source) or _within(skill.source, target)):
            raise InputError(
                f"{target} would change the original skill in {skill.source}. "
                "Choose an --out outside it."
            )
        if os.path.lexists(target) and not _replaceable(target):
            raise InputError(
                f"{target} was not written by skillrise. Move it, or choose another --out."
            )
    return target


def skill_digest(skill: Skill) -> str:
    """Of the text and the bundled files. Notes and the folder's place do not count."""
    with _blaming(f"cannot read {skill.source}"):
        files = list(list_bundle(skill.source).fingerprints()) if skill.source else []
    return hashlib.sha256(json.dumps([_text(skill, {}), files]).encode()).hexdigest()


def skill_report(skill: Skill) -> list[str]:
    """What `skillrise check` says of a skill."""
    size = f"{len(skill.body):,} characters in {counted(len(skill.body.splitlines()), 'line')}"
    lines = [f"Skill: {skill.name}", f"Description: {skill.description}", f"Length: {size}"]
    with _blaming(f"cannot read {skill.source}"):
        lines += _bundle_lines(list_bundle(skill.source) if skill.source else Bundle(Path()))
        file = find_skill_file(skill.source) if skill.source else None
        faults = list(_breaches(file)) if file else []
    metadata = skill.front.get("metadata")
    verdict = metadata.get(f"{NOTE}verdict") if isinstance(metadata, Mapping) else None
    lines.append(f"Verdict: {as_text(verdict) or 'none stored'}")
    lines += [f"Breaks the Agent Skills format: {fault}" for fault in faults]
    if file and not faults:
        lines.append("Follows the Agent Skills format.")
    # A skill is a stranger's text: its control characters must not reach the terminal.
    return ["".join(char if char.isprintable() else " " for char in line) for line in lines]


def _skill_file(path: Path) -> Path | None:
    if path.is_dir():
        return find_skill_file(path)
    return path if path.name.lower() == SKILL_FILE.lower() and path.is_file() else None


def _find(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: no such folder. Give the folder that holds a SKILL.md.")
    if not (file := _skill_file(path)):
        inner = next(filter(holds_skill, sorted(path.glob("*/"))), None)
        fix = f"Give one skill's folder, such as {inner}." if inner else "Check the path."
        raise InputError(f"{path} is neither a SKILL.md nor a folder with one. {fix}")
    real = file.resolve()
    if real.name.lower() != SKILL_FILE.lower() and not _within(real, file.parent):
        raise InputError(f"{file} is a link to {real}, outside the skill. Put a copy in its place.")
    return file


def _parts(file: Path) -> Parts:
    try:
        return split_skill(read_text(file, _LIMIT_MIB))
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None


def _text(skill: Skill, notes: Mapping[str, str]) -> str:
    name = skill_name(skill.name)
    description = skill.description.strip() or _first_words(skill.body) or name
    keys = {**skill.front, "name": name, "description": description}
    return strict_header(keys, notes) + skill.body


def _first_words(body: str) -> str:
    """The first line that says something, in place of a description."""
    lines = (line.strip().lstrip("#").strip() for line in body.splitlines())
    return next((line[:200].strip() for line in lines if re.search(r"\w", line)), "")


def _within(path: Path, folder: Path) -> bool:
    """By identity, as links and letter case give one folder many names."""
    real = Path(os.path.realpath(path))
    places = filter(os.path.exists, (real, *real.parents))
    return folder.exists() and any(place.samefile(folder) for place in places)


def _replaceable(target: Path) -> bool:
    if target.is_symlink() or not target.is_dir():
        return False
    if not (file := target / SKILL_FILE).is_file():
        return not any(target.iterdir())
    return SIGNATURE in file.read_text("utf-8", "replace").partition("\n---\n")[0] + "\n"


def _breaches(file: Path) -> Iterator[str]:
    parts = _parts(file)
    if file.name != SKILL_FILE:
        yield f"its file is called {file.name}, not {SKILL_FILE}"
    if parts.header is not None and not file.read_bytes().startswith(b"---"):
        yield 'a BOM or blank space comes before the first "---"'
    yield from breaches(parts, file.parent.name)


def _bundle_lines(bundle: Bundle) -> Iterator[str]:
    if paths := [*bundle.files, *bundle.links]:
        yield f"Bundled files: {len(paths):,}, of {bundle.size:,} bytes, never run: {_some(paths)}"
    else:
        yield "Bundled files: none"
    if bundle.left_out:
        yield f"Left out, as neither a file nor a link inside the skill: {_some(bundle.left_out)}"


def _some(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _LISTED:,} more" if len(paths) > _LISTED else ""
    return ", ".join(path.as_posix() for path in paths[:_LISTED]) + more


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise InputError(
            f"{what}: {error.strerror or error}{place}. Check the path, its permissions and the "
            "free space."
        ) from error
