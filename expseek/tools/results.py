"""Shares the room of one observation between search results, or between visited pages."""

from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from expseek.errors import ServiceError
from expseek.prompts import as_text, render
from expseek.records import Passage
from expseek.text import clip, one_line
from expseek.tools.observation import Call, Hit, Observation, size, source_line
from expseek.tools.pages import Page
from expseek.tools.passages import LONGEST_SENTENCE, best_passages
from expseek.tools.ranking import best_first, relevance

_SHORTEST_EXCERPT = 60
_RESULTS_PER_SHARE = 5

_MARGIN_LINES = 3
_LINK_SHARE = 5
_MOST_LINKS = 30
_LINKS_LINE = "Links:"
_GOAL_CHARS = 500


def show_hits(call: Call[list[Hit]], found: list[tuple[str, list[Hit]]]) -> Observation:
    """The lists take turns, best first. Passages of one source are shown together."""
    rankings = [[(query, hit) for hit in hits] for query, hits in found if hits]
    answered = {query for query, hits in found if hits}
    for query in dict.fromkeys(query for query, _ in found if query not in answered):
        call.note(query, "No results")
    room = call.room
    share = room // max(1, len(rankings))
    longest = max(LONGEST_SENTENCE, share // _RESULTS_PER_SHARE)
    sections: dict[str, list[str]] = {}
    seen: set[str] = set()
    for rank, turn in enumerate(zip_longest(*rankings)):
        for query, hit in filter(None, turn):
            section = sections.get(hit["source"], [])
            new = [] if section else [source_line(hit["source"], hit["title"])]
            if (header := hit.get("table_header")) and header not in section:
                new.append(header)
            space = min(longest, max(_SHORTEST_EXCERPT, share - size(new) - 1))
            if rank == 0:
                space = min(space, room - size(new) - 1)
            excerpts = best_passages(hit["text"], query, space)
            unseen = [text for text in excerpts if not _is_shown(text, section, seen)]
            if (unseen or not hit["text"]) and size(new + unseen) <= room:
                sections[hit["source"]] = section + new + unseen
                seen.update(unseen)
                room -= size(new + unseen)
    passages = [
        Passage(source=source, text=text)
        for source, section in sections.items()
        for text in section[1:]
    ]
    return call.observation([line for section in sections.values() for line in section], passages)


def _is_shown(text: str, section: list[str], seen: set[str]) -> bool:
    """Two sources may share a short line, such as a price, and mean different things by it."""
    is_copy = len(text) >= _SHORTEST_EXCERPT and text in seen
    return is_copy or any(text in line for line in section[1:])


class Visit(NamedTuple):
    source: str
    page: Page
    summary: str = ""


def summarized(visit: Visit, goal: str, summarize: Callable[[str], str], limit: int) -> Visit:
    """With a summary of the `limit` characters that best serve the goal, if the model gives one."""
    prompt = render(
        "summarize_page",
        goal=as_text(clip(goal, _GOAL_CHARS)) or "the main points",
        page=as_text("\n".join(best_passages(_text_for(visit.page, goal), goal, limit))),
    )
    try:
        return visit._replace(summary=one_line(summarize(prompt)))
    except ServiceError:
        return visit


def show_pages(call: Call[Visit], visits: list[Visit], goal: str) -> Observation:
    """Each page has an equal share, and what a short one leaves goes to the longer ones."""
    by_source = {visit.source: visit for visit in visits}
    sections: dict[str, tuple[list[str], list[str]]] = {}
    room = call.room
    for visit in sorted(by_source.values(), key=lambda visit: len(visit.page["text"])):
        sections[visit.source] = _section(visit, goal, room // (len(by_source) - len(sections)))
        room -= size(sections[visit.source][0])
    return call.observation(
        [line for source in by_source for line in sections[source][0]],
        [Passage(source=source, text=text) for source in by_source for text in sections[source][1]],
    )


def _section(visit: Visit, goal: str, room: int) -> tuple[list[str], list[str]]:
    """The lines to show, and those of them that are the page's own text."""
    page = visit.page
    opening = [clip(source_line(visit.source, page["title"]), room // 2)]
    if visit.summary:
        opening.append(clip(f"Summary: {visit.summary}", (room - size(opening)) // 2))
    room -= size(opening)
    wanted, others = _rank_links(page["links"], goal)
    reserved = size(_link_lines(page, wanted, room // _LINK_SHARE))
    if wanted and not reserved:
        reserved = size(_link_lines(page, wanted[:1], room // 2))
    passages = best_passages(_text_for(page, goal), goal, room - reserved - 1)
    shown = "\n".join(passages)
    others.sort(key=lambda url: page["links"][url] not in shown)
    links = _link_lines(page, wanted + others, room - size(passages))
    return opening + passages + links, passages


def _text_for(page: Page, goal: str) -> str:
    scores = relevance(page["margins"], goal)
    best = sorted(position for position in best_first(scores)[:_MARGIN_LINES] if scores[position])
    return "\n\n".join([page["text"], *(page["margins"][position] for position in best)])


def _rank_links(links: dict[str, str], goal: str) -> tuple[list[str], list[str]]:
    """The links that match the goal, best first, and the rest in page order."""
    urls = list(links)
    scores = relevance([f"{links[url]} {unquote(urlsplit(url).path)}" for url in urls], goal)
    ranked = [urls[position] for position in best_first(scores)]
    matches = sum(map(bool, scores))
    return ranked[:matches], ranked[matches:]


def _link_lines(page: Page, urls: list[str], room: int) -> list[str]:
    lines = [_LINKS_LINE]
    for url in urls[:_MOST_LINKS]:
        line = f"{page['links'][url]} [{url}]"
        if size([*lines, line]) <= room:
            lines.append(line)
    return lines if len(lines) > 1 else []
