"""Finds the skills nearest to a query: by BM25, by embeddings, or by both."""

import math
import re
import unicodedata
from bisect import bisect, insort
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, Literal, TypeVar, get_args

from skillrise.errors import InputError, suggest
from skillrise.skills.library.database import Database
from skillrise.skills.library.embedding import EMBEDDING_MODEL, embed

T = TypeVar("T")

Retrieval = Literal["words", "embeddings", "both"]

_QUERY_CHARS, _QUERY_WORDS = 2000, 32
_MATCHES_SCORED = 8000
_WEIGHTS = {"heads": 2, "bodies": 1}
_FUSION = 60  # the usual constant of reciprocal rank fusion
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and any are as at be but by can do for from has have how i if in is it its me my of "
        "on or our should so that the their them they this to was we what when which with you your",
    )
)
_CHOSEN = "NOT retired AND family = coalesce(?, family) AND pool = coalesce(?, pool)"
_EMBEDDED = "replace(name, '-', ' ') || ': ' || description"

_Embedded = tuple[int, int, str]
"""A skill's id, version and text. After a purge, the first two may be given to another text."""


def within_budget(ranked: Iterable[T], text: Callable[[T], str], tokens: int | None) -> list[T]:
    """Keeps items in order, skipping those that no longer fit. Three bytes count as a token."""
    kept, room = [], math.inf if tokens is None else 3 * tokens
    for each in ranked:
        if (size := len(text(each).encode(errors="replace"))) <= room:
            kept.append(each)
            room -= size
    return kept


def _fitting(counted: list[tuple[int, str]]) -> int:
    """How many of the rarest words can be searched within `_MATCHES_SCORED` matches."""
    return bisect(list(accumulate(matches for matches, _ in counted)), _MATCHES_SCORED)


class Retriever:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._vectors: dict[_Embedded, Any] = {}
        self._tables: dict[tuple[str | None, str | None], tuple[list[int], Any]] = {}
        self._as_of: object = None

    def reuse_vectors(self, other: "Retriever") -> None:
        self._vectors |= other._vectors

    def nearest(
        self, query: str, count: int, by: Retrieval, family: str | None, pool: str | None
    ) -> list[tuple[int, float]]:
        """Returns skill ids, each with its relevance. The older skill wins a tie."""
        if by not in get_args(Retrieval):
            raise InputError(f'cannot search by "{by}". {suggest(by, get_args(Retrieval))}')
        ways = {"words": self._by_words, "embeddings": self._by_embeddings}
        query = query[:_QUERY_CHARS].encode(errors="replace").decode()
        if by in ways:
            return ways[by](query, count, family, pool)
        fused: dict[int, float] = {}
        for way in ways.values():
            for rank, (skill, _) in enumerate(way(query, count, family, pool)):
                fused[skill] = fused.get(skill, 0) + _FUSION / (_FUSION + rank) / len(ways)
        return sorted(fused.items(), key=lambda each: (-each[1], each[0]))[:count]

    def _by_words(
        self, query: str, count: int, family: str | None, pool: str | None
    ) -> list[tuple[int, float]]:
        """Ranks by BM25. Names and descriptions ("heads") have an index of their own.

        A word that occurs in most bodies can still be rare, and so informative, in the heads.
        """
        found = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", query))
        every = list(dict.fromkeys(word.lower() for word in found))
        words = [f'"{w}"' for w in [w for w in every if w not in _STOP_WORDS] or every][
            :_QUERY_WORDS
        ]
        if not (asked := self._rarest_words(words)):
            return []
        scores = " UNION ALL ".join(
            f"SELECT rowid AS found, {_WEIGHTS[i]} * bm25({i}) AS score FROM {i} WHERE {i} MATCH ?"
            for i in asked
        )
        chosen = () if family is None and pool is None else (family, pool)
        among = f"JOIN skills ON id = found AND {_CHOSEN}" if chosen else ""
        rows = self._db.rows(
            f"WITH scores AS MATERIALIZED ({scores}) SELECT found, sum(score) FROM scores {among} "
            "GROUP BY found ORDER BY 2, 1 LIMIT ?",
            *(*map(" OR ".join, asked.values()), *chosen, count),
        )
        return [(skill, score / rows[0][1]) for skill, score in rows]

    def _rarest_words(self, words: list[str]) -> dict[str, list[str]]:
        """Picks each index's rarest words, since a search takes time for each match it scores."""
        counted = {index: self._counted(index, words) for index in _WEIGHTS}
        asked = {index: each[: _fitting(each)] for index, each in counted.items() if _fitting(each)}
        # If every word is too common, search for a single one.
        asked = asked or dict([(index, each[:1]) for index, each in counted.items() if each][:1])
        return {index: [word for _, word in each] for index, each in asked.items()}

    def _counted(self, index: str, words: list[str]) -> list[tuple[int, str]]:
        """Each word with its number of matches, rarest first.

        A count is cut short once it shows that the word is too common to be searched.
        """
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {index} WHERE {index} MATCH ? LIMIT ?)"
        counted, limit = list[tuple[int, str]](), _MATCHES_SCORED + 1
        for word in sorted(words, key=len, reverse=True):  # a long word is likely to be rare
            if matches := self._db.rows(sql, word, limit)[0][0]:
                insort(counted, (matches, word))
            if dropped := counted[_fitting(counted) :]:
                limit = min(limit, dropped[0][0] + 1)
        return counted

    def _by_embeddings(
        self, query: str, count: int, family: str | None, pool: str | None
    ) -> list[tuple[int, float]]:
        """Relevance is the cosine with the name and description, or 0 if that is negative."""
        import numpy as np

        if self._as_of != self._db.changes:
            self._tables.clear()
        if (family, pool) not in self._tables:
            sql = f"""SELECT id, version, {_EMBEDDED} FROM skills
                JOIN versions ON skill = id AND number = version WHERE {_CHOSEN} ORDER BY id"""
            self._load(wanted := self._db.rows(sql, family, pool))
            table = np.array([self._vectors[each] for each in wanted])
            self._tables[family, pool] = [skill for skill, *_ in wanted], table
            self._as_of = self._db.changes
        skills, table = self._tables[family, pool]
        if not skills:
            return []
        # Not BLAS, whose idle threads would spin while the next query is embedded.
        cosines = np.einsum("sd,d->s", table, embed([query])[0])
        last = -min(count, len(skills))
        near = np.flatnonzero(cosines >= np.partition(cosines, last)[last])
        best = near[np.argsort(-cosines[near], kind="stable")][:count]
        return [(skills[row], min(max(float(cosines[row]), 0.0), 1.0)) for row in best]

    def _load(self, wanted: list[_Embedded]) -> None:
        """Loads vectors, computes missing ones, and stores those if the file is writable."""
        import numpy as np

        db = self._db
        if any(each not in self._vectors for each in wanted):
            sql = f"""SELECT skill, number, {_EMBEDDED}, vector FROM vectors
                JOIN versions USING (skill, number) JOIN skills ON id = skill WHERE model = ?"""
            for skill, number, text, vector in db.rows(sql, EMBEDDING_MODEL):
                self._vectors[skill, number, text] = np.frombuffer(vector, "<f4")
        if not (missing := [each for each in wanted if each not in self._vectors]):
            return
        texts = [text for *_, text in missing]
        # Training's library is in memory, and embeds texts one by one: batching changes the
        # rounding, and a resumed run must retrieve the same skills.
        vectors = embed(texts) if db.path else [embed([text])[0] for text in texts]
        self._vectors.update(zip(missing, vectors, strict=True))
        if db.path and not db.frozen:
            rows = [(EMBEDDING_MODEL, *key[:2], self._vectors[key].tobytes()) for key in missing]
            with db.writing():
                db.many("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)", rows)
