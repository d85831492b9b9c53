import json

import orjson
from hypothesis import given
from hypothesis import strategies as st

from expseek.prompts import as_text
from expseek.protocol.parser import parse_step
from expseek.text import storable

TAGS = [f"<{end}{tag}>" for tag in ("think", "thought", "tool_call", "answer") for end in ("", "/")]
PIECES = [*TAGS, "```", "{", "}", "[", '"name":', '"arguments":', '"x"', ",", "1e999", "\\ud800"]
noise = (
    st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25).map("".join).map(storable)
)
prose = noise.map(as_text).map(str.strip)
arguments = st.dictionaries(
    noise, noise | st.integers(0, 99) | st.lists(noise, max_size=2), max_size=3
)


@given(noise, st.booleans())
def test_any_reply_is_exactly_one_of_a_call_an_answer_and_a_problem(text, cut):
    parsed = parse_step(text, cut=cut)
    assert [bool(parsed.calls), bool(parsed.answer), bool(parsed.problem)].count(True) == 1
    assert orjson.loads(orjson.dumps(parsed.calls)) == parsed.calls


@given(prose, arguments, st.sampled_from(["", "<think>\n</think>"]), st.booleans())
def test_a_call_survives_whatever_its_arguments_hold(thought, arguments, prefix, closed):
    call = {"name": "search", "arguments": arguments}
    text = f"{prefix}<thought>{thought}</thought><tool_call>{json.dumps(call)}"
    parsed = parse_step(text + "</tool_call>" * closed)
    assert (parsed.thought, parsed.calls, parsed.answer) == (thought, [call], None)


@given(prose, prose)
def test_an_answer_survives(thought, text):
    answer = f"a{text}z"
    assert parse_step(f"<thought>{thought}</thought>\n<answer>{answer}</answer>").answer == answer


@given(st.data())
def test_a_cut_reply_never_gives_part_of_an_answer(data):
    whole = "<think>a</think><thought>b</thought><answer>1874 or so</answer>"
    assert parse_step(whole[: data.draw(st.integers(0, len(whole) - 1))], cut=True).answer is None
