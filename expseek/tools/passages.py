"""Cuts text into sentences and chunks, verbatim, and picks those that serve a goal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from expseek.tools.ranking import best_first, relevance

Span = tuple[int, int]

LONGEST_SENTENCE = 500
_CHUNK_BYTES = 360
_PARAGRAPH_BYTES = 120
_SHORTEST_WRAPPED_LINE = 45
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_BLOCK_START = re.compile(r"[|#]|[-*+•] |\d{1,3}[.)] ")
_HEADING = re.compile(r"#{1,6} ")
_SENTENCE_END = re.compile(r"""[.!?।؟]["'”’)]*(?:\[\d+\])*(?=\s+(\S))|[。！？]+[”’」』）]*""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|No|vs|Gen|Rev|Fig|Vol|ca)|^\d{1,3})\.\Z"
)
_PAUSES = ("\n", "},", "; ", "；", ", ", "，", " ")
_WORD = re.compile(r"\w")
_VISIBLE = re.compile(r"\S")

_NEIGHBOUR_SHARE = 0.2
_GAP = 2


class Chunk(NamedTuple):
    """A few sentences or one table row, with the text that it needs to be understood."""

    span: Span
    heading: str
    table_header: Span | None

    @property
    def spans(self) -> list[Span]:
        return [self.table_header, self.span] if self.table_header else [self.span]

    def quotes(self, text: str) -> list[str]:
        return [text[start:end] for start, end in self.spans]

    def in_context(self, text: str) -> str:
        return "\n".join([self.heading, *self.quotes(text)])


def sentences(text: str) -> list[str]:
    """The sentences, headings, list items and table rows of a text, verbatim."""
    return [text[start:end] for start, end in _sentence_spans(text)]


def best_passages(text: str, goal: str, limit_chars: int) -> list[str]:
    """Verbatim passages in their own order, at most `limit_chars` long when joined by newlines.

    Room that matches leave goes to their neighbours, then to the start of the text.
    """
    text = text.strip()
    if len(text) <= limit_chars:
        return [text] if text else []
    if limit_chars < 1:
        return []
    candidates = chunks(text, min(LONGEST_SENTENCE, limit_chars))
    scores = _with_neighbours(relevance([chunk.in_context(text) for chunk in candidates], goal))
    chosen: dict[str, Span] = {}
    room = limit_chars + _GAP
    for position in best_first(scores):
        chunk = candidates[position]
        quotes = zip(chunk.quotes(text), chunk.spans, strict=True)
        new = {quote: span for quote, span in quotes if quote not in chosen}
        if not chosen and _cost(new) > room:
            new = dict([new.popitem()])  # A row without its header beats nothing.
        if _cost(new) <= room:
            chosen |= new
            room -= _cost(new)
        elif not scores[position] or room < LONGEST_SENTENCE // 10:
            break
    return [text[start:end] for start, end in _merged(sorted(chosen.values()))]


def _cost(quotes: dict[str, Span]) -> int:
    return sum(len(quote) + _GAP for quote in quotes)


def _with_neighbours(scores: list[float]) -> list[float]:
    padded = [0.0, *scores, 0.0]
    return [
        score + _NEIGHBOUR_SHARE * max(before, after)
        for before, score, after in zip(padded, scores, padded[2:], strict=False)
    ]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in spans:
        touches = merged and start - merged[-1][1] <= _GAP
        merged.append((merged.pop()[0] if touches else start, end))
    return merged


def _sentence_spans(text: str, longest: int = LONGEST_SENTENCE) -> Iterator[Span]:
    """Sentences, headings, list items and table rows. Longer ones are cut at a pause."""
    for start, end in _blocks(text):
        if text[start] != "|":
            for stop in _SENTENCE_END.finditer(text, start, end):
                before = text[max(start, stop.start() - 5) : stop.start() + 1]
                if not (stop[1] or "").islower() and not _ABBREVIATION.search(before):
                    yield from _pieces(text, start, stop.end(), longest)
                    start = stop.end()
        yield from _pieces(text, start, end, longest)


def chunks(text: str, longest: int = LONGEST_SENTENCE) -> list[Chunk]:
    found: list[Chunk] = []
    heading, table_header, previous_end = "", None, 0
    for start, end in _sentence_spans(text, longest):
        gap, previous_end = text[previous_end:start], end
        starts_line = "\n" in gap or not found
        if starts_line and (text[start] != "|" or gap.count("\n") > 1):
            table_header = None
        if not _WORD.search(text, start, end):
            continue
        if starts_line and text[start] == "|" and not table_header:
            table_header = (start, end)
            found.append(Chunk(table_header, heading, None))
        elif starts_line and _HEADING.match(text, start):
            heading = text[start:end]
            found.append(Chunk((start, end), "", None))
        elif found and not table_header and _has_room(text, found[-1], end, starts_line, longest):
            found[-1] = found[-1]._replace(span=(found[-1].span[0], end))
        else:
            found.append(Chunk((start, end), heading, table_header))
    return found


def _has_room(text: str, chunk: Chunk, new_end: int, starts_line: bool, longest: int) -> bool:
    start, end = chunk.span
    if text[start] == "|" or (starts_line and _weight(text[start:end]) >= _PARAGRAPH_BYTES):
        return False
    return new_end - start <= longest and _weight(text[start:new_end]) <= _CHUNK_BYTES


def _weight(text: str) -> int:
    """In UTF-8 bytes, since a Chinese character says about as much as three letters."""
    return len(text.encode(errors="replace"))


def _blocks(text: str) -> list[Span]:
    """Lines, with hard-wrapped ones joined."""
    blocks: list[Span] = []
    previous = ""
    for line in _LINE.finditer(text):
        is_wrapped = (
            previous
            and previous[0] not in "|#"
            and text.count("\n", blocks[-1][1], line.start()) == 1
            and not _BLOCK_START.match(line[0])
            and (len(previous) >= _SHORTEST_WRAPPED_LINE or line[0][0].islower())
        )
        blocks.append((blocks.pop()[0] if is_wrapped else line.start(), line.end()))
        previous = line[0]
    return blocks


def _pieces(text: str, start: int, end: int, longest: int) -> Iterator[Span]:
    while visible := _VISIBLE.search(text, start, end):
        start, cut = visible.start(), end
        if end - start > longest:
            window = (start + longest // 2, start + longest)
            pauses = (at + len(p) for p in _PAUSES if (at := text.rfind(p, *window)) >= 0)
            cut = next(pauses, start + longest)
        yield start, start + len(text[start:cut].rstrip())
        start = cut
