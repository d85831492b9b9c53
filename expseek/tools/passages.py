"""Picks the parts of a text that serve a goal, with no model call."""

from expseek.tools.ranking import best_first, relevance
from expseek.tools.splitting import LONGEST_SENTENCE, Span, chunks, sentence_spans

_NEIGHBOUR_SHARE = 0.2
_GAP = 2


def sentences(text: str) -> list[str]:
    """The sentences, headings, list items and table rows of a text, verbatim."""
    return [text[start:end] for start, end in sentence_spans(text)]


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
