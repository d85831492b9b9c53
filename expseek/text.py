"""Words and budgets of text, in any script."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts that spaces do not split into words.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
)
STOP_WORDS = frozenset(
    "a an the and or but of in on at to for from by with as is are was were be been it its "  # noqa: SIM905
    "this that these those they he she his her their has have had do does did s "
    "what which who whom whose when where why how".split()
)
_RUNS = re.compile(f"([{UNSPACED}]+)|([^\\W_{UNSPACED}]+)")
_WORD = re.compile(f"[{UNSPACED}]{{1,2}}[，。、；：！？]*|[^\\s{UNSPACED}]+")
_WHOLE_SENTENCES = re.compile(r".*(?:[.!?]\s|[。！？\n])", re.S)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def terms(text: str) -> list[str]:
    """Case-folded words, in order. Unspaced scripts give overlapping pairs of characters."""
    found: list[str] = []
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            found.append(word)
        else:
            found.extend(unspaced[i : i + 2] for i in range(max(1, len(unspaced) - 1)))
    return found


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, ending in an ellipsis if any were dropped."""
    return text if len(text) <= limit else text[: max(0, limit - 1)] + "…"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 step" and "1,200 steps". Give `plural` where adding an s will not do."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def count_words(text: str) -> int:
    """Two characters of an unspaced script count as a word."""
    return len(_WORD.findall(text))


def first_words(text: str, limit: int) -> str:
    """At most `limit` words, ending with a whole sentence or line if one fits."""
    words = list(_WORD.finditer(text))
    if len(words) <= limit:
        return text
    head = text[: words[limit].start()]
    whole = _WHOLE_SENTENCES.match(head)
    return (whole[0] if whole else head).rstrip()


def estimate_tokens(text: str) -> int:
    """A little high for English prose, and about right for Chinese and for code."""
    return len(text.encode(errors="ignore")) // 3 + 4


def one_line(text: str) -> str:
    return " ".join(text.split())


def storable(text: str) -> str:
    """Without NULs and lone surrogates, which Postgres and UTF-8 refuse."""
    return _UNSTORABLE.sub("", text)
