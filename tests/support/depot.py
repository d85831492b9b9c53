"""A user's own tool, metric and tasks, and a scripted model that works with them."""

import json
import re
from pathlib import Path

from tests.support.scripted import answer, call, prompt_of

TASKS = [
    {"question": "How many bolts are in stock?", "count": 12, "aisle": "north"},
    {"question": "How many nails are in stock?", "count": 70, "aisle": "south"},
]
TOOLS = '''
def stock(item: str) -> str:
    """Counts an item."""
    return f"counted {dict(bolts=12, nails=7)[item]}"

tools = [stock]
'''
METRIC = """
def metric(task, answer):
    return (1, "") if answer == str(task["count"]) else (0.25, "A box holds ten.")
"""
OWN = ("--tools", "depot.py:tools", "--metric", "marking.py:metric")


def write_depot():
    Path("depot.py").write_text(TOOLS)
    Path("marking.py").write_text(METRIC)
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, TASKS)))
    return "tasks.jsonl"


def clerk(body):
    prompt = prompt_of(body)
    item = re.findall(r"How many (\w+) are in stock", prompt)[-1]
    counted = re.search(r"counted (\d+)", body["messages"][-1]["content"])
    return answer(counted[1]) if counted else call("stock", item=item)
