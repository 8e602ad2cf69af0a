"""Fills the manual's tables from the stored results. The prose is left as it is."""

import re
from pathlib import Path

import grader_agreement

from study import (
    branch_tables,
    family_tables,
    learn_tables,
    multi_turn_tables,
    real_tables,
    rule_tables,
    system_tables,
)

_DOCS = Path(__file__).parents[2] / "docs"
_SLOT = re.compile(r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end -->)", re.S)
_TABLES = rule_tables.TABLES | system_tables.TABLES | learn_tables.TABLES | family_tables.TABLES
_TABLES |= {"graders": grader_agreement.table} | multi_turn_tables.TABLES | real_tables.TABLES
_TABLES |= branch_tables.TABLES


def pages() -> list[Path]:
    return [page for page in sorted(_DOCS.rglob("*.md")) if _SLOT.search(page.read_text())]


def filled(page: str) -> str:
    return _SLOT.sub(lambda slot: f"{slot[1]}{_TABLES[slot[2]]()}{slot[3]}", page)


def fill_all() -> None:
    for page in pages():
        page.write_text(filled(page.read_text()))
