"""Shares one observation between the results of several queries."""

from itertools import zip_longest

from expseek.records import Passage
from expseek.tools.observation import Call, Hit, Observation, size, source_line
from expseek.tools.passages import best_passages
from expseek.tools.splitting import LONGEST_SENTENCE

_SHORTEST_EXCERPT = 60
_RESULTS_PER_SHARE = 5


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
