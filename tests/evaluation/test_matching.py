import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expseek.evaluation.matching import contains, exact_match, f1

CASES = [json.loads(line) for line in Path(__file__).with_name("grading.jsonl").open("rb")]
SAME = [
    ("The Pittsburgh Steelers.", "pittsburgh steelers"),
    ("A lighthouse", "lighthouse"),
    ("**1874**", "1874"),
    ("“Kittiwake”", "Kittiwake"),
    ("J.K. Rowling", "J. K. Rowling"),
    ("well known", "well-known"),
    ("Paris Texas", "Paris, Texas"),
    ("1000", "1,000"),
    ("1\u202f000 m", "1000 m"),
    ("3.0", "3"),
    (".50", "0.5"),
    ("Four.", "4"),
    ("twenty-one", "21"),
    ("two thousand three hundred and five", "2305"),
    ("−5", "-5"),
    ("2011–2012", "2011-2012"),
    ("5km", "5 km"),
    ("３０８", "308"),
    ("北京。", "北京"),
    ("November 29th, 2024", "2024-11-29"),
    ("Sept 5, 2024", "2024-09-05"),
    ("29 Nov 2024", "29.11.2024"),
    ("a", "A"),
    ("+", "+"),
]
NOT_SURELY_SAME = [
    ("35", "3.5"),
    ("-5", "5"),
    ("(5)", "5"),
    ("5%", "5"),
    ("5'", '5"'),
    ("$5", "€5"),
    ("1,000", "1"),
    ("1,5", "15"),
    ("200，100", "200100"),
    ("01234", "1234"),
    ("10³", "103"),
    ("1/2", "1.2"),
    ("1:2", "1-2"),
    ("x != y", "x = y"),
    ("(a+b)*c", "a+b*c"),
    ("Python 3.10", "Python 3.1"),
    ("__init__", "init"),
    ("twenty-one", "20"),
    ("two three", "23"),
    ("5 million", "5"),
    ("the 1990s", "1990"),
    ("2, 1", "1, 2"),
    ("A, B", "B"),
    ("Vitamin", "Vitamin A"),
    ("Hepatitis virus", "Hepatitis A virus"),
    ("C++", "C"),
    ("año", "ano"),
    ("कम", "काम"),
    ("1 February 2024", "01/02/2024"),
    ("2024-09-11", "2024-11-09"),
    ("November 2024", "1 November 2024"),
    ("29 Nov 2024 or 30 Nov 2024", "2024-11-29"),
    ("It was 1874", "1874"),
    ("", "Paris"),
    ("Paris", ""),
    ("", ""),
]


@pytest.mark.parametrize(("answer", "gold"), SAME)
def test_spellings_of_one_answer(answer, gold):
    assert exact_match(answer, ["other", gold])
    assert exact_match(gold, [answer])
    assert f1(answer, [gold]) == 1


@pytest.mark.parametrize(("answer", "gold"), NOT_SURELY_SAME)
def test_whatever_may_differ_is_left_to_the_judge(answer, gold):
    assert not exact_match(answer, [gold])
    assert not exact_match(gold, [answer])


def test_code_passes_no_wrong_answer():
    wrong = [case for case in CASES if not case["right"]]
    assert len(wrong) == 27
    assert [case for case in wrong if exact_match(case["answer"], [case["gold"]])] == []


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("黑豹队丢了308分。", "308", True),
        ("It is Tesla's.", "Tesla", True),
        ("from 2011-2012", "2012", True),
        ("She had twenty-one.", "21", True),
        ("Ask Zoe.", "ZOË", True),
        ("It came on November 29th, 2024, at last.", "2024-11-29", True),
        ("It came on November 28th, 2024.", "2024-11-29", False),
        ("Parisian", "Paris", False),
        ("3.5", "3", False),
        ("1308分", "308", False),
    ],
)
def test_a_mention_is_found_in_any_spelling(text, phrase, found):
    assert contains(text, phrase) == found


def test_f1_takes_the_nearest_alternative():
    assert f1("the Denver Broncos team", ["Steelers", "Broncos"]) == pytest.approx(0.5)
    assert f1("北京大学", ["北京"]) == pytest.approx(2 / 3)
    assert f1("Paris", []) == 0


@given(st.text(), st.text())
def test_the_measures_agree(answer, gold):
    assert 0 <= f1(answer, [gold]) <= 1
    assert exact_match(answer, [gold]) == exact_match(gold, [answer])


@given(st.text().filter(str.strip))
def test_any_answer_matches_itself(text):
    assert exact_match(text, [text])


@given(st.integers(-(10**30), 10**30), st.integers(-(10**6), 10**6))
def test_numbers_match_by_value(number, other):
    assert exact_match(f"{number:,}.0", [str(number)])
    assert contains(f"about {number:,}.", str(other)) == (number == other)


@pytest.mark.parametrize(("gold", "given"), [("3.10", "3.1"), ("3.1", "3.10"), ("0", "O")])
def test_what_only_looks_like_the_same_number_is_left_to_the_judge(gold, given):
    assert not exact_match(given, [gold])
