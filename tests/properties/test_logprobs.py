import json

from hypothesis import example, given
from hypothesis import strategies as st

from expseek.models.logprobs import read_completion, read_tokens

texts = st.text(st.characters() | st.sampled_from('"\\{}\ud83d'), max_size=6)
logprobs = st.none() | st.floats(max_value=0)
tokens = st.fixed_dictionaries(
    {
        "token": texts,
        "logprob": logprobs,
        "top_logprobs": st.lists(st.fixed_dictionaries({"logprob": logprobs}), max_size=3),
    },
    optional={"bytes": st.lists(st.integers(0, 255), max_size=3)},
)
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | texts,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["content", "logprob", "token", "top_logprobs"]), inner)
    ),
    max_leaves=8,
)


def read(text, given_logprobs, **style):
    choice = {"message": {"content": text}, "logprobs": given_logprobs}
    (choice,) = read_completion(json.dumps({"choices": [choice]}, **style).encode())["choices"]
    return choice["message"]["content"], read_tokens(choice["logprobs"])


@given(st.lists(tokens, max_size=4), st.sampled_from([None, 1]))
@example([{"token": "\ud83d", "logprob": -1.0, "top_logprobs": [{"logprob": -1.0}]}], None)
def test_tokens_are_read_as_a_plain_parser_reads_them(content, indent):
    quoting = json.dumps({"content": content}, indent=indent)
    text, found = read(quoting, {"content": content}, indent=indent)
    assert text == quoting
    assert [(each.token, each.logprob, each.alternatives) for each in found] == [
        (each["token"], each["logprob"], [top["logprob"] for top in each["top_logprobs"]])
        for each in json.loads(quoting)["content"]
    ]


@given(json_values)
def test_malformed_logprobs_never_cost_the_reply(malformed):
    assert read("1874", malformed)[0] == "1874"
