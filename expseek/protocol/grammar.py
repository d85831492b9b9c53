"""GBNF grammars that hold a model to the step format, on servers that can follow one."""

import json
import re
from functools import lru_cache
from typing import Literal

Allowed = Literal["call", "answer", "either"]

# "<" may stand only where it cannot begin a tag.
TEXT_RULES = r"""
line ::= [^<\n ] ([^<\n] | "<" [ =0-9])*
text ::= [^<\n ] ([^<] | "<" [ =0-9])*
"""
_ACTIONS = {"call": "step-call", "answer": "step-answer", "either": "(step-call | step-answer)"}
_ANY_ARGUMENTS = {"type": "object"}


def step_grammar(tools: str, allowed: Allowed) -> str:
    """`tools` is the JSON list of the tools' function schemas."""
    rules = [
        rf'root ::= "<thought>" line "</thought>\n" {_ACTIONS[allowed]}',
        'step-answer ::= "<answer>" text "</answer>"',
    ]
    if allowed != "answer":
        rules += ['step-call ::= "<tool_call>" call "</tool_call>"', _call_rules(tools)]
    return "\n".join(rules) + TEXT_RULES


@lru_cache(maxsize=32)
def _call_rules(tools: str) -> str:
    from xllamacpp import json_schema_to_grammar

    def rules(arguments: dict[str, object]) -> str:
        calls = [
            {
                "type": "object",
                "properties": {"name": {"const": name}, "arguments": schema},
                "required": ["name", "arguments"],
            }
            for name, schema in arguments.items()
        ]
        grammar = json_schema_to_grammar(json.dumps({"anyOf": calls}))
        grammar = re.sub(r"^space ::= .*$", 'space ::= " "?', grammar, flags=re.M)
        return re.sub(r"^root ::=", "call ::=", grammar, flags=re.M)

    schemas = {tool["name"]: tool["parameters"] for tool in json.loads(tools)}
    try:
        return rules(schemas)
    except (ValueError, RuntimeError):  # A schema that llama.cpp cannot express.
        return rules(dict.fromkeys(schemas, _ANY_ARGUMENTS))
