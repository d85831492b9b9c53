"""The form of a guide's reply: its grammar, and how it is read."""

import re

import json_repair

from expseek.protocol.grammar import TEXT_RULES
from expseek.protocol.parser import FENCE, without_thinking
from expseek.text import clip

_GUIDANCE_CHARS = 1500
_TOPICS = re.compile(r"<topics>(.*?)(?:</topics>|(?=<guidance>)|\Z)", re.S | re.I)
_GUIDANCE = re.compile(r"<guidance>(.*?)(?:</guidance>|\Z)", re.S | re.I)
_THOUGHT = re.compile(r"<thought>.*?</thought>", re.S)
_LABEL = re.compile(r"^\W*(topics|guidance)\**:\**", re.I | re.M)
_AGENT_ACTION = re.compile(r"<(tool_call|answer)>", re.I)
_LAST_SENTENCE_END = re.compile(r".*[.!?。！？]", re.S)

VERDICT_GRAMMAR = 'root ::= "YES" | "NO"'


def grammar(*, topics: int = 0, picks: int = 0, guidance: bool = True) -> str:
    parts, rules = [], TEXT_RULES
    if picks:
        parts.append('"<topics>" ' + ' ", " '.join(["topic"] * picks) + ' "</topics>"')
        rules += "topic ::= " + " | ".join(f'"{number}"' for number in range(1, topics + 1))
    if guidance:
        parts.append('"<guidance>" line "</guidance>"')
    return "root ::= " + r' "\n" '.join(parts) + rules


def _tagged(reply: str) -> str:
    """With our tags in place of JSON keys or labels, which some models prefer."""
    reply = FENCE.sub("", _THOUGHT.sub("", without_thinking(reply))).strip()
    fields = json_repair.loads(reply) if reply.startswith("{") else None
    if isinstance(fields, dict):
        topics = fields.get("topics") or ""
        listing = ", ".join(map(str, topics)) if isinstance(topics, list) else topics
        return f"<topics>{listing}</topics><guidance>{fields.get('guidance') or ''}</guidance>"
    return reply if "<guidance>" in reply else _LABEL.sub(lambda f: f"<{f[1].lower()}>", reply)


def read_topics(
    reply: str, offered: list[str], *, bare: bool = False
) -> tuple[list[str], list[str]]:
    """The known topics named, by number or in words, and the unknown ones.

    `bare` says that nothing but topics was asked for, so the tags may be missing.
    """
    reply = _tagged(reply)
    found = _TOPICS.search(reply)
    listing = found[1] if found else reply if bare else ""
    for number, name in sorted(enumerate(offered, 1), key=lambda pair: -len(pair[1])):
        if not name.isdigit():
            listing = re.sub(re.escape(name), f" {number} ", listing, flags=re.I)
    by_number = {str(number): name for number, name in enumerate(offered, 1)}
    named = re.findall(r"\d+", listing) or re.findall(r"[^\s,;][^,;\n]*", listing)
    known = dict.fromkeys(by_number[item] for item in named if item in by_number)
    return list(known), [clip(item, 60) for item in named if item not in by_number]


def read_guidance(reply: str, *, cut: bool) -> str:
    """Empty when the guide gave none, or took a step as if it were the agent."""
    reply = _tagged(reply)
    found = _GUIDANCE.search(reply)
    text = found[1] if found else _TOPICS.sub("", reply).strip().strip("`")
    if not found and _AGENT_ACTION.search(text):
        return ""
    if cut and "</guidance>" not in reply:
        whole = _LAST_SENTENCE_END.match(text)
        text = whole[0] if whole else ""
    return "" if text.strip() == "your advice" else clip(text.strip(), _GUIDANCE_CHARS)


def read_verdict(reply: str) -> bool | None:
    verdict = re.search(r"\b(yes|no)\b", without_thinking(reply), re.I)
    return verdict[1].lower() == "yes" if verdict else None
