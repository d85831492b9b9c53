import pytest

from expseek.knowledge import Experience, Skill
from expseek.learning.leaks import without_gold
from expseek.learning.screening import reason_to_hold


def screened(gold, text):
    lesson = without_gold(Experience(action=text), "What is it?", [gold])
    return lesson and lesson.action


@pytest.mark.parametrize(
    ("gold", "text"),
    [
        ("1", "Check more than one source in step 1."),
        ("2", "Compare two sources, and resize((w * 2, h * 2))."),
        ("90", "Call rotate(90, expand=True)."),
        ("right", "Check that you have the right year."),
        ("B", "A table beats plan B."),
        ("no", "Say so when there is no result."),
        ("When Harry Met Sally", "When a film is asked for, search its title."),
        ("Check the Search page of the library for its opening hours.", "Check it. Search again."),
    ],
)
def test_everyday_words_are_left_alone(gold, text):
    assert screened(gold, text) == text


@pytest.mark.parametrize(
    ("gold", "text", "expected"),
    [
        ("Bruce Lee", "The answer was Lee, not Chan.", "The answer was [ANSWER], not Chan."),
        ("Émile Durkheim", "Look for Émile.", "Look for [ANSWER]."),
        ("5 years", "It should have answered 5.", "It should have answered [ANSWER]."),
        ("B", "The correct option is B.", "The correct option is [ANSWER]."),
        ("工厂大脑、企业大脑", "应当提到企业大脑。", "应当提到[ANSWER]。"),
        ("1,874 metres", "Look for 1874.", None),
        ("24 points", "It should have said twenty-four.", None),
    ],
)
def test_the_answer_and_its_parts_never_show(gold, text, expected):
    assert screened(gold, text) == expected


@pytest.mark.parametrize(
    ("code", "held"),
    [
        ("image_1.crop((0, box.top, image_1.width/2, img.height/scale)); img.info", False),
        ('visit("https://[SITE]/[PAGE]")', False),
        ('visit("facts.example/check")', True),
        ("visit(https://facts.example)", True),
    ],
)
def test_code_is_held_only_for_a_real_address(code, held):
    skill = Skill(name="Read", description="For signs.", body=f"```\n{code}\n```")
    assert bool(reason_to_hold(skill, "?", [])) == held
