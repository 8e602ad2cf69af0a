"""Imports and exports SKILL.md folders, byte for byte. Nothing in them is ever run."""

import os
import tempfile
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skillrise.common.progress import Progress
from skillrise.errors import InputError
from skillrise.skills.bundle import SKILL_FILE, find_skill_file, list_bundle
from skillrise.skills.drafts import clean_draft
from skillrise.skills.folder import Skill, holds_skill, read_skill, write_skill
from skillrise.skills.library.entries import (
    FILE,
    FOLDER,
    GENERAL,
    LINK,
    MAIN,
    TOLD,
    Entry,
    File,
    Origin,
)
from skillrise.skills.library.exports import Exports
from skillrise.skills.library.store import Library
from skillrise.skills.names import skill_name
from skillrise.skills.private import is_private
from skillrise.skills.spec import NOTE
from skillrise.skills.staging import replacing
from skillrise.skills.stamp import notes_in

_MOST_FOLDERS = 1_000_000


def skill_folders(path: Path, progress: Progress | None = None) -> list[Path]:
    """Finds skills at any depth, but not inside another. It follows only links to skills."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}. Check the path.")

    if holds_skill(path):
        return [path.parent if path.is_file() else path]
    found = []
    for seen, (folder, inner, _) in enumerate(os.walk(path, onerror=refuse)):
        inner[:] = sorted(name for name in inner if name != ".git")
        if find_skill_file(Path(folder)):
            found.append(Path(folder))
            inner.clear()
        for link in filter(Path.is_symlink, (Path(folder, name) for name in inner)):
            if holds_skill(link):
                found.append(link)
            elif progress:
                progress.note(
                    f"Left out {link}: a link, and not to a skill. To search it for skills, import "
                    "that path itself."
                )
        if seen > _MOST_FOLDERS:
            raise InputError(f"{path} holds over a million folders. Give one nearer the skills.")
    if not found:
        raise InputError(f"{path} holds no SKILL.md. Give a skill's folder, or one above it.")
    return found


def import_folders(library: Library, folders: list[Path], progress: Progress) -> dict[str, str]:
    """Maps each name to "added", "revised" or "unchanged". One bad skill undoes the import."""
    done: dict[str, str] = {}
    progress.stage("importing", len(folders))
    with library.writing():
        sources, exports = library.sources(), Exports(library)
        for folder in folders:
            name, change = _import(library, folder, sources, exports, progress)
            if done.get(name, "unchanged") == "unchanged":
                done[name] = change
            progress.advance()
    return done


def _import(
    library: Library, folder: Path, sources: dict[str, str], exports: Exports, progress: Progress
) -> tuple[str, str]:
    skill, files = read_skill(folder), sorted(_files(folder, progress), key=_path)
    if not skill.body.strip():
        progress.note(f"{folder} has no instructions in its SKILL.md.")
    origin, notes = Origin(source=str(skill.source)), notes_in(skill.front)
    family, pool = notes.get("family", GENERAL), notes.get("pool", "")
    earlier = sources.get(origin.source)
    if earlier and _last_imported(library, earlier, origin.source) == files:
        return earlier, "unchanged"
    if exported := None if earlier else exports.origin_of(skill):
        if exports.is_unedited(exported, files):
            return exported, "unchanged"
        entry = library.get(earlier := exported)
        family, pool = notes.get("family", entry.family), notes.get("pool", entry.pool)
    if not earlier and library.holds(skill.name):
        numbers = (version.number for version in library.history(skill.name))
        if any(library.files(skill.name, number) == files for number in numbers):
            return skill.name, "unchanged"
    if not earlier:
        text = (skill.name, skill.description, skill.body)
        name = library.add(*text, family=family, pool=pool, origin=origin, files=files).name
        if told := notes.get(TOLD):
            library.note(name, **{TOLD: told})
        if name != skill.name:
            progress.note(f"{folder} is called {name} here. Its SKILL.md still says {skill.name}.")
        return name, "added"
    was_retired = library.get(earlier).retired
    library.revise(earlier, skill.body, description=skill.description, origin=origin, files=files)
    library.place(earlier, family, pool)
    if was_retired:
        library.retire(earlier)
    return earlier, "revised"


def _last_imported(library: Library, name: str, source: str) -> list[File]:
    """The files as last imported from `source`.

    Comparing with the current files would let an unchanged folder undo a roll back or a merge.
    """
    versions = [each for each in library.history(name) if each.origin.source == source]
    # A purge may have left only versions that came from a roll back.
    imported = [each for each in versions if each.change != "roll back"] or versions
    return library.files(name, imported[-1].number)


def export_folders(library: Library, out: Path, progress: Progress) -> list[Path]:
    """Exports into a new or empty folder, which appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Move it, or choose another --out.")
    progress.stage("exporting", len(entries := library.entries()))
    with replacing(real := out.resolve()) as staged:
        for entry in entries:
            _write(
                entry,
                list(_without_credentials(entry, library.files(entry.name), progress)),
                staged,
            )
            progress.advance()
    Exports(library).add((real / e.name, list(_files(real / e.name, Progress()))) for e in entries)
    return [out / entry.name for entry in entries]


def _without_credentials(entry: Entry, files: list[File], progress: Progress) -> Iterator[File]:
    """An older library may have stored a skill's credentials."""
    for file in files:
        if holds_credentials(file):
            progress.note(f"{entry.name}: Left behind, as it may hold credentials: {file.path}")
        else:
            yield file


def holds_credentials(file: File) -> bool:
    return is_private(Path(file.path), lambda: file.content)


def stored_verdict(files: list[File], body: str) -> str:
    """The verdict that `learn` wrote into an imported SKILL.md, unless the body has changed."""
    main = next((f for f in files if f.kind == MAIN and NOTE.encode() in f.content), None)
    skill = main and _as_skill(main)
    return notes_in(skill.front).get("verdict", "") if skill and skill.body == body else ""


def _files(folder: Path, progress: Progress) -> Iterator[File]:
    bundle, main = list_bundle(folder), find_skill_file(folder)
    assert main
    for remark in bundle.remarks():
        progress.note(f"{folder}: {remark}")
    for name in (path.as_posix() for path in (*bundle.files, *bundle.folders, *bundle.links)):
        if any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
            raise InputError(f"{folder} holds {name!a}, whose name is not plain text. Rename it.")
    yield File(main.name, MAIN, main.stat().st_mode & 0o777, main.read_bytes())
    yield from (File(path.as_posix(), FOLDER) for path in bundle.folders)
    yield from (File(path.as_posix(), LINK, 0, to.encode()) for path, to in bundle.links.items())
    for path, mode in bundle.files.items():
        yield File(path.as_posix(), FILE, mode, (bundle.root / path).read_bytes())


def _write(entry: Entry, files: list[File], parent: Path) -> None:
    """Writes an imported SKILL.md unchanged. A revised one keeps the rest of its front matter."""
    version, main = entry.version, next((file for file in files if file.kind == MAIN), None)
    imported = _as_skill(main) if main else Skill("", "", "")
    body, description = version.body, version.description
    if version.origin.task and not main:  # as a model wrote it in training
        body, description = clean_draft(body, description)
    now = replace(imported, name=entry.name, description=description, body=body)
    folder = parent.resolve() / skill_name(entry.name)
    if (
        main
        and imported.body == now.body
        and (now.description == imported.description or not now.body.strip())
    ):
        folder.mkdir()
    else:
        notes = {"family": entry.family, "pool": entry.pool, "run": version.origin.run}
        notes[TOLD] = entry.notes.get(TOLD, "")
        write_skill(replace(now, source=None), parent, {k: v for k, v in notes.items() if v})
        files = [file for file in files if file is not main]
    own_name = main.path if main else SKILL_FILE
    for file in sorted(files, key=lambda file: (file.kind == LINK, file.path)):
        target = _inside(folder, folder / file.path, entry)
        if file.kind == FOLDER:
            target.mkdir()
        elif file.kind == LINK:
            to = Path(file.content.decode())
            is_to_main = _inside(folder, target.parent / to, entry).resolve() == folder / SKILL_FILE
            target.symlink_to(to.with_name(own_name) if is_to_main else to)
        else:
            target.write_bytes(file.content)
            target.chmod(file.mode & 0o777)


def _inside(folder: Path, path: Path, entry: Entry) -> Path:
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"a file of {entry.name} leads out of its folder. Retire that skill.")
    return path


def _as_skill(main: File) -> Skill:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / Path(main.path).name).write_bytes(main.content)
        file.chmod(main.mode & 0o777 | 0o400)
        return read_skill(Path(scratch))


def _path(file: File) -> str:
    return file.path
