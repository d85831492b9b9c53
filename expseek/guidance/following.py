"""Whether an answer follows the user's correction, which is then its source."""

import re

from text_to_num import alpha2digit

from expseek.records import Citation, Correction, Run
from expseek.text import STOP_WORDS, UNSPACED

_WORD = re.compile(rf"(?:(?<!\w)-)?\d+(?:\.\d+)*|[^\W\d{UNSPACED}]+[+#]*|[{UNSPACED}]")
_GROUPING = re.compile(r"(?<=\d),(?=\d{3}\b)|(?<=\d)\.0+\b(?!\.\d)")
_NEGATIONS = frozenset(["no", "not", "never", "cannot", "不", "没"])


def follows_correction(answer: str, run: Run) -> bool:
    """It says all that the correction adds to the question, or the part that sets it apart."""
    if not (correction := run.get("correction")):
        return False
    if answer.casefold().split() == correction["answer"].casefold().split():
        return True
    said, right = _words(answer), _words(correction["answer"])
    wrong, asked = set(_words(correction["wrong"])), set(_words(run["question"]))
    if not said or not right or set(said) == wrong:
        return False
    if set(_affirmed(right)) - asked:  # In "90, not 84" only the 90 is the answer.
        if said == right:
            return True
        said, right = _affirmed(said), _affirmed(right)
    added = [word for word in right if word not in asked]
    if not added:  # One of the choices that the question offers.
        return said[: len(right)] == right
    if set(added) <= _NEGATIONS:  # "I do not know" has the word too.
        return said[0] == "no" or (len(right) > 1 and set(right) <= set(said))
    if set(added) <= set(said):
        return not set(added) <= wrong - asked <= set(said)
    key = next((word for word in added if word[-1].isdigit() and word not in wrong), added[0])
    return key in said and set(said) - asked <= set(added) and not set(said) <= wrong


def citation_of(correction: Correction) -> Citation:
    why = correction["why"] and f" ({correction['why']})"
    source = f"the user's correction {correction['id']}"
    return Citation(source=source, quote=correction["answer"] + why)


def _words(text: str) -> list[str]:
    plain = re.sub("n['’]t\\b", " not", _GROUPING.sub("", alpha2digit(text, "en", 0)).casefold())
    words = _WORD.findall(plain)
    return [word for word in words if word not in STOP_WORDS] or words


def _affirmed(words: list[str]) -> list[str]:
    """Those before the first negation."""
    return words[: next((at for at, word in enumerate(words) if word in _NEGATIONS), None)]
