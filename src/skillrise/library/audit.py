"""A screen for near-duplicates, secrets, hidden text and measured harm. It is no guarantee."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skillrise.library.entries import Entry
from skillrise.library.folders import FILE, MAIN, stored_verdict
from skillrise.library.store import Library
from skillrise.logs.secrets import secret_spans
from skillrise.progress import Progress

CAVEAT = "This is a screen, not a guarantee. Read a stranger's skill before an agent does."

_ALIKE = 0.8
_BANDS, _ROWS = 24, 4  # a pair at 0.8 shares no band 3 times in a million
_PEERS_IN_A_BAND = 8
_SCANNED = 2**20
_HIDDEN = {
    "invisible characters": "[\u00ad\u180e\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]"
    "|[\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]{3}|(?<=[ -~])[\u200c\u200d]",
    "marks that reorder text": "[\u202a-\u202e\u2066-\u2069]",
    "control characters": "[\x00-\x08\x0b\x0e-\x1f\x7f]",
    "text pushed out of sight": r"(?<! ) {200,}+\S",
}
_HIDDEN_IN_MARKDOWN = {
    "a comment, which a rendered page does not show": r"<!--|^\[[^\]\n]{0,40}\]: *(?:#|<>) +[(\"']",
    "HTML that hides its text": r"(?i)<\w[^<>]{0,300}(?:\bhidden\b|display: *none|font-size: *0)",
}
_CODE = re.compile(r"^ *(`{3,}|~{3,})[^\n]*\n.*?^ *\1|`[^`\n]+`", re.S | re.M)


@dataclass(frozen=True)
class Finding:
    skill: str
    kind: str
    """One of "duplicate", "secret", "hidden", "harm" and "unread"."""
    detail: str
    """It never quotes a secret."""


def audit(library: Library, progress: Progress) -> list[Finding]:
    progress.stage("auditing", len(entries := library.entries()))
    found = list(_duplicates(entries))
    for entry in entries:
        found += [Finding(entry.name, *each) for each in _faults(library, entry)]
        progress.advance()
    return sorted(found, key=lambda each: each.skill)


def _faults(library: Library, entry: Entry) -> Iterator[tuple[str, str]]:
    files, version = library.files(entry.name), entry.version
    texts = {"SKILL.md": f"{version.description}\n{version.body}"}
    for file in (each for each in files if each.kind in (MAIN, FILE)):
        try:
            text = file.content.decode("utf-8-sig")[:_SCANNED].replace("\r\n", "\n")
        except UnicodeError:
            yield "unread", f"{file.path} is not UTF-8 text"
            continue
        if len(file.content) > _SCANNED:
            yield "unread", f"{file.path}, beyond its first MiB"
        if file.kind == FILE:
            texts[file.path] = text
        elif version.body in text:
            texts["SKILL.md"] = text
        else:
            texts["SKILL.md as imported"] = text
    for path, text in texts.items():
        for line in sorted({_line(text, start) for start, _ in secret_spans(text)}):
            yield "secret", f"{path}, line {line}"
        yield from (("hidden", f"{path}, {each}") for each in _hidden(text, ".md" in path.lower()))
    if (gain := version.gain) and gain.high < 0:
        interval = f"[{100 * gain.low:.0f}, {100 * gain.high:.0f}]"
        yield "harm", f"{100 * gain.value:+.0f} points {interval}, on {gain.sequences} paired tasks"
    elif stored_verdict(files, version.body) == "harms":
        yield "harm", "its stored verdict says so"


def _hidden(text: str, is_markdown: bool) -> Iterator[str]:
    prose = _CODE.sub(lambda code: "\n" * code[0].count("\n"), text) if is_markdown else ""
    for searched, patterns in ((text, _HIDDEN), (prose, _HIDDEN_IN_MARKDOWN)):
        for what, pattern in patterns.items():
            if found := re.search(pattern, searched, re.M):
                yield f"line {_line(searched, found.start())}: {what}"


def _duplicates(entries: Sequence[Entry]) -> Iterator[Finding]:
    """MinHash picks pairs, whose share of three-word runs in common is then counted exactly."""
    salts = np.random.default_rng(0).integers(0, 2**63, (2, _BANDS * _ROWS, 1), np.uint64) | 1
    buckets: dict[tuple[int, bytes], list[Entry]] = {}
    for entry in entries:
        if not (runs := _runs(entry.body)):
            continue
        hashes = ((salts[0] * np.fromiter(runs, np.uint64) + salts[1]) >> 32).min(1)
        bands = (
            buckets.setdefault((n, band.tobytes()), [])
            for n, band in enumerate(hashes.reshape(_BANDS, _ROWS))
        )
        peers: dict[str, Entry] = {}
        for bucket in bands:
            peers |= {peer.name: peer for peer in bucket}
            bucket += [entry] * (len(bucket) < _PEERS_IN_A_BAND)
        for peer in peers.values():
            if (share := len(runs & (theirs := _runs(peer.body))) / len(runs | theirs)) >= _ALIKE:
                yield Finding(entry.name, "duplicate", f"{share:.0%} like {peer.name}")
                break


def _runs(text: str) -> set[int]:
    words = re.findall(r"\w+", text.lower())
    starts = range(max(len(words) - 2, bool(words)))
    return {zlib.crc32(" ".join(words[start : start + 3]).encode()) for start in starts}


def _line(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1
