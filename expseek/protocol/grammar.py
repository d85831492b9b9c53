"""GBNF grammars that hold a model to the step format, on servers that can follow one."""

import json
from functools import lru_cache
from typing import Any, Literal

Allowed = Literal["call", "answer", "either"]

# "<" may stand only where it cannot begin a tag.
TEXT_RULES = r"""
line ::= [^<\n ] ([^<\n] | "<" [ =0-9])*
text ::= [^<\n ] ([^<] | "<" [ =0-9])*
"""
# A string may close no brace before it opens one. A small model forgets a string's closing quote,
# ends its call inside the string, and then writes on until it is cut off.
_JSON_RULES = r"""
value ::= string | number | boolean | array | object | "null"
string ::= "\"" ([^"\\{}\x00-\x1f] | escape | " }")* ("{" ([^"\\\x00-\x1f] | escape)*)? "\""
escape ::= "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})
integer ::= "-"? ("0" | [1-9] [0-9]*)
number ::= integer ("." [0-9]+)?
boolean ::= "true" | "false"
array ::= "[" (value (", " value)*)? "]"
object ::= "{" (string ": " value (", " string ": " value)*)? "}"
"""
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object")


@lru_cache(maxsize=64)
def step_grammar(tools: str, allowed: Allowed) -> str:
    """`tools` is the JSON list of the tools' function schemas."""
    action = "(call | answer)" if allowed == "either" else allowed
    rules = [rf'root ::= "<thought>" line "</thought>\n" {action}']
    rules.append('answer ::= "<answer>" text "</answer>"')
    if allowed != "answer":
        calls = " | ".join(map(_call, json.loads(tools)))
        rules.append(f'call ::= "<tool_call>" ({calls}) "</tool_call>"')
    return "\n".join(rules) + TEXT_RULES + _JSON_RULES


def json_grammar(schema: dict[str, Any]) -> str:
    """For a JSON schema without references. Every property is written, in order."""
    return f"root ::= {_value(schema)}{_JSON_RULES}"


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _call(tool: dict[str, Any]) -> str:
    """Required arguments in order, then any of the optional ones."""
    schema = tool["parameters"]
    members = _members(schema)
    required = [members.pop(name) for name in schema.get("required", []) if name in members]
    arguments = ' ", " '.join(required)
    if members:
        optional = f"({' | '.join(members.values())})"
        more = f'(", " {optional}){{0,{len(members) - (not required)}}}'
        arguments = f"{arguments} {more}" if required else f"({optional} {more})?"
    opening = literal(f'{{"name": {literal(tool["name"])}, "arguments": {{')
    return f'{opening} {arguments} "}}}}"'


def _members(schema: dict[str, Any]) -> dict[str, str]:
    return {
        name: f"{literal(literal(name) + ': ')} {_value(details)}"
        for name, details in schema.get("properties", {}).items()
    }


def _value(schema: dict[str, Any]) -> str:
    if choices := schema.get("enum"):
        return f"({' | '.join(literal(json.dumps(choice)) for choice in choices)})"
    if choices := schema.get("anyOf"):
        return f"({' | '.join(map(_value, choices))})"
    if members := _members(schema):
        return '"{" ' + ' ", " '.join(members.values()) + ' "}"'
    if schema.get("items"):
        item, least, most = (
            _value(schema["items"]),
            schema.get("minItems", 1),
            schema.get("maxItems"),
        )
        items = f'{item} (", " {item}){{{max(0, least - 1)},{most - 1 if most else ""}}}'
        return f'"[" ({items}){"" if least else "?"} "]"'
    if schema.get("type") == "null":
        return '"null"'
    return schema["type"] if schema.get("type") in _JSON_TYPES else "value"
