"""From a file to tasks: read the table, check the rows, fill in families, split."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from skillrise.common.files import UTF8, decode_export, read_bytes
from skillrise.envs.task_files.commas import refuse_unclear_numbers
from skillrise.envs.task_files.config import TaskFileConfig
from skillrise.envs.task_files.delimited import read_delimited
from skillrise.envs.task_files.in_memory import Rows, new_table
from skillrise.envs.task_files.parquet import read_parquet
from skillrise.envs.task_files.records import read_records
from skillrise.envs.task_files.rows import RowCheck, TaskRow, graded_by, read_rows
from skillrise.envs.task_files.shaping import shape_rows
from skillrise.envs.task_files.splitting import POOL, WHOLE, Splits, split_tasks
from skillrise.envs.task_files.spreadsheets import read_workbook
from skillrise.envs.task_files.table import (
    MAX_LINES,
    MAX_MIB,
    Table,
    find_columns,
    find_prose_columns,
    quoted,
)
from skillrise.errors import InputError, counted
from skillrise.types import Task

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
_FENCE = re.compile(r"\s*```\w*\n")  # as a chat model writes a file
_ACCENTED = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")


@dataclass(frozen=True)
class TaskFile:
    tasks: list[Task]
    """Every task that was read, before small families were pooled or left out."""
    splits: Splits
    remarks: list[str]
    marks_test: bool
    skills: dict[str, str]
    definitions: dict[str, str]
    """`skills` and `definitions` are keyed by task id."""
    has_splits: bool


def load_tasks(
    path: Path,
    config: TaskFileConfig,
    needs_answer: bool = True,
    check: RowCheck = lambda row: None,
    guesses_numbers: bool = False,
) -> TaskFile:
    """`check` raises ValueError for a row that cannot be used.

    `guesses_numbers` says that the grader reads numbers, and was not told the decimal mark.
    """
    table = read_table(path, config)
    prose = find_prose_columns(table, config)
    if config.rules_version == 1:
        columns, used = find_columns(table, config, needs_answer), list[str]()
    else:
        columns, used = shape_rows(table, config, needs_answer, partial(_passes, check))
    rows = read_rows(table, columns, needs_answer, check, [*prose.values(), *used])
    if guesses_numbers and config.rules_version > 1:
        answers = ((row.place, str(graded_by(row.data))) for row in rows)
        refuse_unclear_numbers(table, sorted(answers))
    inferred = bool(config.families) or not any(row.family for row in rows)
    _fill_families(table, rows, config)
    if config.hold_out == "families":
        _check_whole_families(table, rows)
    tasks = [Task(row.id, row.family, row.difficulty, row.data) for row in rows]
    given = {row.id: row.split for row in rows if row.split}
    splits, remarks = split_tasks(tasks, given, config, inferred)
    marks_test = any(row.split == "test" for row in rows)
    skills, definitions = (_prose(rows, prose.get(role)) for role in ("skill", "definition"))
    remarks = table.remarks + remarks
    return TaskFile(tasks, splits, remarks, marks_test, skills, definitions, bool(given))


def _passes(check: RowCheck, data: dict[str, Any]) -> bool:
    try:
        check(data)
    except ValueError:
        return False
    return True


def _prose(rows: list[TaskRow], column: str | None) -> dict[str, str]:
    """A row that leaves the column empty takes its family's text, which is often written once."""
    given = ((row, row.data.get(column or "")) for row in rows)
    texts = ((row, text.strip()) for row, text in given if isinstance(text, str))
    own = {row.id: unicodedata.normalize("NFC", text) for row, text in texts if text}
    shared = {row.family: own[row.id] for row in rows if row.id in own}
    return {row.id: own.get(row.id) or shared[row.family] for row in rows if row.family in shared}


def _check_whole_families(table: Table, rows: list[TaskRow]) -> None:
    firsts: dict[str, TaskRow] = {}
    for row in sorted((row for row in rows if row.split), key=lambda row: row.place):
        if (first := firsts.setdefault(row.family, row)).split != row.split:
            raise table.fault(
                row.place,
                f"the family {quoted([row.family])} is for {row.split} here and for {first.split} "
                f'on {table.unit} {first.place}, but env.hold_out = "families". Give a family one '
                'split, or set env.split_column = "".',
            )


def read_table(path: Path, config: TaskFileConfig) -> Table:
    """Tasks that were passed as an object come with the config, and `path` is only their name."""
    if isinstance(rows := getattr(config, "data", None), Rows):
        return _read_passed(rows, config)
    table, suffix, raw = Table(path), path.suffix.lower(), read_bytes(path, MAX_MIB)
    if suffix in WORKBOOKS:
        read_workbook(table, raw, config)
    elif config.sheet:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove env.sheet.")
    elif suffix == ".parquet":
        read_parquet(table, raw)
    else:
        _read_text(table, raw, config)
    if not table.rows:
        raise InputError(f"{path} holds no tasks. Add a row for each, with its question.")
    return table


def _read_passed(rows: Rows, config: TaskFileConfig) -> Table:
    table = new_table()
    if config.sheet:
        raise InputError(f"{table.path} is not a workbook, so it has no sheets. Remove env.sheet.")
    if len(rows.content) > MAX_MIB * 2**20:
        raise InputError(f"{table.path}: past the limit of {MAX_MIB} MiB as JSON. Make it smaller.")
    read_records(table, rows.content.decode(), config)
    if not table.rows:
        raise InputError(f"{table.path} holds no tasks. Add a row for each, with its question.")
    return table


def _read_text(table: Table, raw: bytes, config: TaskFileConfig) -> None:
    path = table.path
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15")):
        raise InputError(
            f"{path}: a workbook or an archive, not text. Save it as CSV, or give it the right "
            "extension, such as .xlsx or .parquet."
        )
    # Version 1 of the rules read every single-byte encoding as Western. Its tasks must not change.
    western = config.rules_version == 1
    text, encoding = decode_export(path, raw, config.encoding, "env.encoding", western)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: past the limit of {MAX_LINES:,} lines. Make it smaller.")
    if encoding not in (UTF8, config.encoding):
        words = dict.fromkeys(_ACCENTED.findall(text, 0, 100_000))
        sample = f", with {quoted(list(words)[:3])}" if words else ""
        table.remarks.append(f"Read as {encoding}{sample}. If that is wrong, set env.encoding.")
    if (fenced := _FENCE.match(text)) and text.rstrip().endswith("\n```"):
        text = "\n" * fenced[0].count("\n") + text.rstrip()[fenced.end() : -3]
    is_json = path.suffix.lower() in _JSON or _JSON_OPENING.match(text)
    (read_records if is_json else read_delimited)(table, text, config)


def _fill_families(table: Table, rows: list[TaskRow], config: TaskFileConfig) -> None:
    named = [] if config.families else [row for row in rows if row.family]
    unnamed = [row for row in rows if config.families or not row.family]
    if not unnamed:
        return
    from skillrise.envs.task_files import clustering  # numpy is slow to import

    questions = [row.question for row in unnamed]
    if named:
        found = clustering.nearest_families(questions, [(r.question, r.family) for r in named])
        families = [family or POOL for family in found]
        first = min(row.place for row in unnamed)
        table.remarks.append(
            f"No family is given for {counted(len(unnamed), 'task')}, such as on {table.unit} "
            f"{first}. Each was put in the family with the most similar wording: "
            f"{_tally(families)}."
        )
    else:
        found = clustering.cluster(questions, 2 * config.sequence_length, config.families)
        families = [family or WHOLE for family in found]
        table.remarks.append(_inference(families, config))
    for row, family in zip(unnamed, families, strict=True):
        row.family = family


def _inference(families: list[str], config: TaskFileConfig) -> str:
    number = len(set(families))
    if config.families:
        short = " (there are too few tasks for more)" if number < config.families else ""
        made = f"{counted(number, 'family')}{short}: {_tally(families)}"
        return f"With env.families = {config.families}, the questions form {made}."
    found = "the questions show no groups, so they are one family"
    if number > 1:
        found = f"the questions were clustered by their words: {_tally(families)}"
    return f"No families are given, and {found}. To choose, set env.family_column or env.families."


def _tally(families: list[str]) -> str:
    counts = sorted(Counter(families).items(), key=lambda item: (-item[1], item[0]))
    shown = ", ".join(f"{quoted([name])} ({size})" for name, size in counts[:8])
    return shown + (f" and {len(counts) - 8} more" if len(counts) > 8 else "")
