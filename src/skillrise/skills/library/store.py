"""Adds, revises, merges, retires and rolls back skills. Only a purge ever removes a version."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from skillrise.common.transcripts import mask_secrets
from skillrise.errors import InputError, suggest
from skillrise.skills.library.database import Database
from skillrise.skills.library.entries import GENERAL, MAIN, TOLD, Entry, File, Hit, Origin, Version
from skillrise.skills.library.retrieval import Retrieval, Retriever, within_budget
from skillrise.skills.names import NAME_CHARS, skill_name

_VERSION = "v.number, v.change, v.description, v.body, v.origin, v.measured, v.gain, v.squares"
_ENTRIES = f"""SELECT s.name, s.family, s.pool, s.retired, s.utility, s.uses, s.notes, {_VERSION}
    FROM skills s JOIN versions v ON v.skill = s.id AND v.number = s.version"""
_INDEXED = {"heads": "replace(s.name, '-', ' ') || ' ' || v.description", "bodies": "v.body"}
_IN_USE = """FROM skills s JOIN versions v ON v.skill = s.id AND v.number = s.version
    WHERE NOT s.retired"""
_CURRENT = f"{_IN_USE} AND s.id = ?"
MOST_HITS = 1000  # of one search
_NO_ORIGIN = Origin()


class Library:
    """A store of skills in one SQLite file, made if needed. With no path, it is in memory."""

    def __init__(self, path: str | Path | None = None, *, frozen: bool = False) -> None:
        self._db = Database(Path(path).expanduser() if path else None, frozen)
        self._retriever = Retriever(self._db)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def entries(
        self,
        *,
        family: str | None = None,
        pool: str | None = None,
        retired: bool = False,
        limit: int = -1,
    ) -> list[Entry]:
        """Lists the skills, oldest first. `retired=True` includes the retired ones."""
        where = "family = coalesce(?, family) AND pool = coalesce(?, pool) AND retired <= ?"
        rows = self._db.rows(
            f"{_ENTRIES} WHERE {where} ORDER BY s.id LIMIT ?", family, pool, retired, limit
        )
        return list(map(_entry, rows))

    def get(self, name: str) -> Entry:
        return self._entry(self._id(name))

    def history(self, name: str) -> list[Version]:
        sql = f"SELECT {_VERSION} FROM versions v WHERE skill = ? ORDER BY number"
        return list(map(_version, self._db.rows(sql, self._id(name))))

    def files(self, name: str, version: int | None = None) -> list[File]:
        sql = """SELECT path, kind, mode, content FROM files JOIN contents USING (digest)
            WHERE skill = ? AND number = ? ORDER BY path"""
        number = version or self.get(name).version.number
        return [File(*row) for row in self._db.rows(sql, self._id(name), number)]

    def search(
        self,
        query: str,
        limit: int = 5,
        *,
        by: Retrieval = "words",
        utility_weight: float = 0.2,
        max_tokens: int | None = None,
        family: str | None = None,
        pool: str | None = None,
    ) -> list[Hit]:
        """Finds relevant skills, and ranks them by relevance + `utility_weight` x utility."""
        if not 1 <= limit <= MOST_HITS or (max_tokens or 0) < 0:
            raise InputError(
                f"a search takes a limit of 1 to {MOST_HITS:,}, and no negative token budget."
            )
        hits = []
        for number, relevance in self._retriever.nearest(query, 4 * int(limit), by, family, pool):
            entry = self._entry(number)
            hits.append(Hit(entry, relevance, relevance + utility_weight * entry.utility))
        hits.sort(key=lambda hit: -hit.score)
        return within_budget(hits, lambda hit: hit.entry.body, max_tokens)[:limit]

    def add(
        self,
        name: str,
        description: str,
        body: str,
        *,
        family: str = GENERAL,
        pool: str = "",
        utility: float = 0.0,
        origin: Origin = _NO_ORIGIN,
        files: Iterable[File] = (),
    ) -> Entry:
        """Adds a skill. If the name is taken, a number is appended to it."""
        base = skill_name(name)
        numbered = (f"{base[: NAME_CHARS - 8].rstrip('-')}-{n}" for n in count(2))
        with self.writing():
            free = next(each for each in chain([base], numbered) if not self.holds(each))
            sql = "INSERT INTO skills (name, family, pool, utility) VALUES (?, ?, ?, ?)"
            self._db.rows(sql, free, _storable(family), pool, _number(utility, "a utility"))
            return self._new_version(free, "add", description, body, origin, files)

    def revise(
        self,
        name: str,
        body: str,
        *,
        description: str | None = None,
        origin: Origin = _NO_ORIGIN,
        files: Iterable[File] | None = None,
    ) -> Entry:
        """Adds a new version. The bundled files stay, unless `files` is given."""
        with self.writing():
            old = self.get(name)
            kept = self.files(name) if files is None else files
            text = description or old.version.description
            return self._new_version(name, "revise", text, body, _after(origin, old), kept)

    def merge(self, names: Sequence[str], body: str, *, origin: Origin = _NO_ORIGIN) -> Entry:
        """Gives the first skill `body` and the bundled files that it lacks. The rest retire."""
        with self.writing():
            if len(set(map(self._id, names))) < max(len(names), 2):
                raise InputError("a merge takes two or more different skills. Name each once.")
            first, *others = map(self.get, names)
            theirs = (f for each in others[::-1] for f in self.files(each.name) if f.kind != MAIN)
            files = {file.path: file for file in (*theirs, *self.files(first.name))}
            for other in others:
                self.retire(other.name)
            text, origin = first.version.description, _after(origin, first, *others)
            return self._new_version(first.name, "merge", text, body, origin, files.values())

    def retire(self, name: str) -> None:
        """Hides the skill from searches. Its history stays, and `roll_back` restores it."""
        with self.writing():
            self._unindex(number := self._id(name))
            self._db.rows("UPDATE skills SET retired = 1 WHERE id = ?", number)

    def roll_back(self, name: str, version: int) -> Entry:
        """Copies an earlier version, with its measured gains, to be the newest."""
        with self.writing():
            old = self._version(name, version)
            origin, files = (
                replace(old.origin, parents=(f"{name}@{version}",)),
                self.files(name, old.number),
            )
            self._new_version(name, "roll back", old.description, old.body, origin, files)
            self._add_gains(name, old.gains)
            return self.get(name)

    def purge(self, name: str, version: int | None = None) -> None:
        """Erases a version from the file, or with no `version` the whole skill.

        If the current version is erased, the one before it becomes current.
        """
        with self._db.erasing():
            db, skill, entry = self._db, self._id(name), self.get(name)
            number = None if version is None else self._version(name, version).number
            others = [
                each.number for each in self.history(name) if number not in (None, each.number)
            ]
            if not others:
                db.rows("DELETE FROM skills WHERE id = ?", skill)
            elif number == entry.version.number:
                self.roll_back(name, others[-1])
                db.rows("UPDATE skills SET retired = ? WHERE id = ?", entry.retired, skill)
            for table in ("versions", "files", "vectors"):
                sql = f"DELETE FROM {table} WHERE skill = ? AND number = coalesce(?, number)"
                db.rows(sql, skill, number)
            db.rows("DELETE FROM contents WHERE digest NOT IN (SELECT digest FROM files)")
            # Rebuild the indices, which would otherwise keep the words of deleted texts.
            for index, text in _INDEXED.items():
                db.rows(f"INSERT INTO {index} ({index}) VALUES ('delete-all')")
                db.rows(f"INSERT INTO {index} (rowid, text) SELECT s.id, {text} {_IN_USE}")

    def measure(self, name: str, gains: Sequence[float]) -> None:
        """Records paired gains: for each task, its score with the skill minus that without."""
        gains = [_number(gain, "a gain, the difference of two scores,", -1, 1) for gain in gains]
        self._add_gains(name, (len(gains), sum(gains), sum(gain * gain for gain in gains)))

    def rate(self, name: str, value: float | None = None, rate: float = 1.0, uses: int = 0) -> None:
        """Move the utility by `rate` of the way to `value`, and count uses."""
        sql = """UPDATE skills SET utility = utility + ? * (coalesce(?, utility) - utility),
            uses = uses + ? WHERE id = ?"""
        value = None if value is None else _number(value, "a utility")
        rate, uses = _number(rate, "a rate", 0, 1), int(_number(uses, "a count of uses", 0))
        with self.writing():
            self._db.rows(sql, rate, value, uses, self._id(name))

    def note(self, name: str, **notes: Any) -> None:
        with self.writing():
            text = json.dumps({**self.get(name).notes, **notes})
            self._db.rows("UPDATE skills SET notes = ? WHERE id = ?", text, self._id(name))

    def recall(self, key: str, default: Any = None) -> Any:
        """Reads a value that was stored with `keep`, such as a method's own state."""
        rows = self._db.rows("SELECT value FROM state WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else default

    def keep(self, key: str, value: Any) -> None:
        with self.writing():
            self._db.rows("INSERT OR REPLACE INTO state VALUES (?, ?)", key, json.dumps(value))

    def holds(self, name: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM skills WHERE name = ?", _storable(name)))

    def holds_text(self, body: str, family: str, pool: str) -> bool:
        where = "WHERE family = ? AND pool = ? AND NOT retired AND body = ? LIMIT 1"
        return bool(self._db.rows(f"{_ENTRIES} {where}", _storable(family), pool, _storable(body)))

    def sources(self) -> dict[str, str]:
        """For each folder that was ever imported, the name of its skill."""
        sql = """SELECT json_extract(origin, '$.source'), name FROM versions
            JOIN skills ON id = skill ORDER BY id"""
        return {source: name for source, name in self._db.rows(sql) if source}

    def place(self, name: str, family: str, pool: str) -> None:
        with self.writing():
            sql = "UPDATE skills SET family = ?, pool = ? WHERE id = ?"
            self._db.rows(sql, _storable(family), pool, self._id(name))

    def forget_method(self) -> None:
        """Drops a method's stored state and notes, which another method would misread.

        The note `TOLD` stays, as it is about the skill's text.
        """
        with self.writing():
            self._db.rows("DELETE FROM state")
            kept = f"json_object('{TOLD}', json_extract(notes, '$.{TOLD}'))"
            self._db.rows(f"UPDATE skills SET notes = json_patch('{{}}', {kept})")  # drops a null

    def reuse_vectors(self, other: "Library") -> None:
        """Spares embedding again the skills that `other` has already embedded."""
        self._retriever.reuse_vectors(other._retriever)

    def freeze(self, frozen: bool = True) -> None:
        self._db.frozen = frozen

    def writing(self) -> AbstractContextManager[None]:
        """Makes the changes inside it one transaction."""
        return self._db.writing()

    def in_memory(self) -> "Library":
        (copy := Library())._db.fill_from(self._db)
        return copy

    def save(self, path: Path) -> None:
        self._db.save(path)

    def _id(self, name: str) -> int:
        if not (rows := self._db.rows("SELECT id FROM skills WHERE name = ?", skill_name(name))):
            known = [known for (known,) in self._db.rows("SELECT name FROM skills LIMIT 2000")]
            fix = suggest(name, known) if known else "It is empty."
            raise InputError(f'{self._db.place} has no skill "{name:.80}". {fix}')
        return int(rows[0][0])

    def _entry(self, number: int) -> Entry:
        return _entry(self._db.rows(f"{_ENTRIES} WHERE s.id = ?", number)[0])

    def _version(self, name: str, number: int) -> Version:
        if not (found := {each.number: each for each in self.history(name)}).get(number):
            fix = f"Choose from {min(found)} to {max(found)}, as its history lists them."
            raise InputError(f"{name} has no version {number}. {fix}")
        return found[number]

    def _new_version(
        self, name: str, change: str, about: str, body: str, origin: Origin, files: Iterable[File]
    ) -> Entry:
        db, skill = self._db, self._id(name)
        if origin.task:  # a model wrote it, and may have copied a secret from that task
            about, body = mask_secrets(about), mask_secrets(body)
        self._unindex(skill)
        db.rows("UPDATE skills SET version = version + 1, retired = 0 WHERE id = ?", skill)
        ((number,),) = db.rows("SELECT version FROM skills WHERE id = ?", skill)
        db.rows(
            "INSERT INTO versions (skill, number, change, origin, description, body) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            *(skill, number, change, json.dumps(asdict(origin)), _storable(about), _storable(body)),
        )
        for file in files:
            digest = hashlib.sha256(file.content).hexdigest()
            db.rows("INSERT OR IGNORE INTO contents VALUES (?, ?)", digest, file.content)
            row = (skill, number, file.path, file.kind, file.mode, digest)
            db.rows("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", *row)
        for index, text in _INDEXED.items():
            db.rows(f"INSERT INTO {index} (rowid, text) SELECT s.id, {text} {_CURRENT}", skill)
        return self._entry(skill)

    def _unindex(self, skill: int) -> None:
        for index, text in _INDEXED.items():
            sql = f"INSERT INTO {index} ({index}, rowid, text) SELECT 'delete', s.id, {text}"
            self._db.rows(f"{sql} {_CURRENT}", skill)

    def _add_gains(self, name: str, sums: Sequence[float]) -> None:
        sql = """UPDATE versions SET measured = measured + ?, gain = gain + ?, squares = squares + ?
            WHERE skill = ? AND number = ?"""
        with self.writing():
            self._db.rows(sql, *sums, self._id(name), self.get(name).version.number)


def _entry(row: Sequence[Any]) -> Entry:
    name, family, pool, retired, utility, uses, notes, *version = row
    return Entry(
        name, family, pool, bool(retired), utility, uses, _version(version), json.loads(notes)
    )


def _version(row: Sequence[Any]) -> Version:
    number, change, description, body, stored, *gains = row
    origin = json.loads(stored)
    origin = Origin(**origin | {"parents": tuple(origin["parents"])})
    return Version(number, change, description, body, origin, tuple(gains))


def _after(origin: Origin, *parents: Entry) -> Origin:
    return replace(origin, parents=tuple(f"{e.name}@{e.version.number}" for e in parents))


def _number(value: float, what: str, least: float = -1e15, most: float = 1e15) -> float:
    """Checks the range and returns a plain float. SQLite would store NumPy's as bytes."""
    if not least <= value <= most:
        raise InputError(f"{what} cannot be {value}. Keep it from {least:g} to {most:g}.")
    return float(value)


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()  # SQLite takes no lone surrogate
