import pytest
from hypothesis import given
from hypothesis import strategies as st

from expseek.evaluation.matching import contains, exact_match, f1, is_accurate

SAME = [
    ("The Pittsburgh Steelers.", "pittsburgh steelers"),
    ("Zoe", "ZOË"),
    ("US", "U.S."),
    ("1000", "1,000"),
    ("1\u202f000", "1000"),
    ("3.0", "3"),
    (".50", "0.5"),
    ("four", "4"),
    ("twenty-one", "21"),
    ("two thousand three hundred and five", "2305"),
    ("1.5 million", "1,500,000"),
    ("−5", "-5"),
    ("2011–2012", "2011-2012"),
    ("50 percent", "50%"),
    ("5km", "5 km"),
    ("second", "2nd"),
    ("2012 and 2011", "2011 and 2012"),
    ("blue, red & green", "red, green, blue"),
    ("上海和北京", "北京、上海"),
    ("200，100", "100，200"),
    ("３０８", "308"),
    ("ＡＢＣ", "abc"),
    ("November 29th, 2024", "2024-11-29"),
    ("2024-11-09", "2024年11月9日"),
    ("29 Nov 2024", "29.11.2024"),
    ("a", "A"),
    ("+", "+"),
]
DIFFERENT = [
    ("35", "3.5"),
    ("3.5", "35"),
    ("3.5", "3"),
    ("3.5", "5"),
    ("-5", "5"),
    ("5", "-5"),
    ("1,000", "1"),
    ("19960", "1996"),
    ("twenty-one", "20"),
    ("5 million", "5"),
    ("the 1990s", "1990"),
    ("H2O", "2"),
    ("Parisian", "Paris"),
    ("York New", "New York"),
    ("red, green", "red, green, blue"),
    ("1, 2", "1, 2, 2"),
    ("Vitamin C", "Vitamin A"),
    ("B, a dog", "A"),
    ("C++", "C"),
    ("南京", "北京"),
    ("1308分", "308"),
    ("1 February 2024", "01/02/2024"),
    ("", "Paris"),
    ("Paris", ""),
    ("", ""),
]
WORDS = st.text("bcdfgklmé", min_size=2, max_size=6)


@pytest.mark.parametrize(("answer", "gold"), SAME)
def test_spellings_of_one_answer(answer, gold):
    assert exact_match(answer, ["other", gold])
    assert is_accurate(answer, [gold])
    assert f1(answer, [gold]) == 1


@pytest.mark.parametrize(("answer", "gold"), DIFFERENT)
def test_different_answers(answer, gold):
    assert not contains(answer, gold)
    assert not is_accurate(answer, [gold])
    assert not exact_match(answer, [gold])


@pytest.mark.parametrize(
    ("answer", "gold"),
    [("黑豹队丢了308分。", "308"), ("It is Tesla's.", "Tesla"), ("from 2011-2012", "2012")],
)
def test_an_answer_inside_a_sentence_is_accurate_but_not_exact(answer, gold):
    assert is_accurate(answer, [gold]) and not exact_match(answer, [gold])


@pytest.mark.parametrize(("filler", "gold"), [("word ", "New York"), ("字", "北京")])
def test_ten_more_words_are_allowed(filler, gold):
    assert is_accurate(filler * 10 + gold, [gold])
    assert not is_accurate(filler * 11 + gold, [gold, "far longer " * 9])
    assert contains(filler * 11 + gold, gold)


def test_f1_takes_the_nearest_alternative():
    assert f1("the Denver Broncos team", ["Steelers", "Broncos"]) == pytest.approx(0.5)
    assert f1("北京大学", ["北京"]) == pytest.approx(2 / 3)
    assert f1("Paris", []) == 0


@given(st.text(), st.text())
def test_the_measures_agree(answer, gold):
    assert 0 <= f1(answer, [gold]) <= 1
    assert exact_match(answer, [gold]) <= is_accurate(answer, [gold]) <= contains(answer, gold)


@given(st.text().filter(str.strip))
def test_any_answer_matches_itself(text):
    assert exact_match(text, [text])


@given(st.integers(-(10**30), 10**30), st.integers(-(10**6), 10**6))
def test_numbers_match_by_value(number, other):
    assert exact_match(f"{number:,}.0", [str(number)])
    assert contains(f"about {number:,}.", str(other)) == (number == other)


@given(st.lists(WORDS, min_size=2, max_size=6), st.randoms())
def test_lists_match_in_any_order(items, random):
    shuffled = random.sample(items, len(items))
    assert exact_match(" and ".join(shuffled).upper(), [", ".join(items)])
