"""A scripted model for cases/tickets, which wins only with the skill that it writes."""

import csv
import re
import shutil

from helpers import ROOT
from mock_server import answer

TICKETS = ROOT / "tests/cases/tickets"
RULE = "Mind the magic word."
QUEUES = {
    row["question"]: row["answer"]
    for row in csv.DictReader((TICKETS / "learn.csv").read_text().splitlines())
}


def tickets_in(folder):
    """Copies the tickets and their config, whose path it returns."""
    return shutil.copytree(TICKETS, folder, dirs_exist_ok=True) / "learn.toml"


def router(body):
    """Routes the tickets, and says numbers back, but only if it holds the rule."""
    prompt = body["messages"][-1]["content"]
    if "You maintain a skill" in prompt:
        return {"content": f"<skill>{RULE}</skill><description>For tickets.</description>"}
    right = [queue for ticket, queue in QUEUES.items() if ticket in prompt]
    right += re.findall(r"Say (\d+)", prompt)
    return {"content": f"<action>{right[0] if right and RULE in prompt else 'no'}</action>"}


def plainly(body):
    return answer(router(body)["content"])
