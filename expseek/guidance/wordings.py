"""English wordings that ask for the same thing. A word that is not here equals only itself."""

import re

# An upper-case name says what is asked for, and may stand anywhere in a question.
# The rows are applied in order, and each alternative is a regular expression.
_SAME = {
    "": r"please|(?:can|could|would) you (?:please )?(?:tell|remind|give|show) me|do you know"
    r"|(?:tell|remind|give|show) me|i(?: would| 'd)? (?:like|want|need) to know|i wonder"
    r"|^(?:hi|hello|hey|name|list)|thanks$|thank you$|exactly|the name of|^请 问"
    r"|how much(?=.* (?:costs?|fare|price|weighs?)\b)",
    "WHEN": r"(?:what|which) year|the year (?:that|when|in which)|what time(?= do| does| is)"
    r"|^when|when(?= (?:is|are|was|were|do|does|did|will)\b)|when$",
    "WHERE": r"where|location of",
    "WHO": r"who|(?:which|what) person",
    "WHY": r"why|for what reason|the reason (?:that|why|for)|how come",
    "POPULATION": r"population|(?:how many|number of) (?:people (?:live|reside)|inhabitants"
    r"|residents)",
    "PRICE": r"how much(?= (?:is|are|was|were)\b)|how expensive|prices?|costs?",
    "PRICE ticket": r"fares?",
    "COUNT": r"how many|the (?:total )?number of(?! the)",
    "HEIGHT": r"how (?:tall|high)|height",
    "DURATION": r"duration|how (?:long|much time)(?=.* (?:takes?|last$|trip|journey|crossing))",
    "LENGTH": r"how long|length",
    "DEPTH": r"how deep|depth",
    "WIDTH": r"how wide|width",
    "WEIGHT": r"how heavy|weighs?|weight",
    "SPEED": r"how fast|speed",
    "SIZE": r"how (?:big|large)|size",
    "AGE": r"how old|age",
    "DISTANCE": r"how far(?: away)?|distance",
    "FREQUENCY": r"how (?:often|frequently)|frequency",
    "HOW": r"how (?:(?:do|can|should) (?:i|we|you)|to)|the way to",
    "write": r"wrote|written|(?:(?:is|was) the )?(?:author|writer) of|authored",
    "found": r"founded|(?:(?:is|was) the )?founder of|established",
    "invent": r"(?:(?:is|was) the )?inventor of",
    "own": r"owner of",
    "direct": r"director of",
    "build": r"built|constructed|erected",
    "start": r"begins?|began|begun|commences?",
    "end": r"finish(?:es|ed)?",
    "buy": r"bought|purchased?",
    "sell": r"sold",
    "win": r"won|winner of",
    "beat": r"defeat(?:s|ed)?",
    "die": r"pass(?:ed)? away",
    "include": r"comes? with",
    "enable": r"(?:turn|switch) on",
    "disable": r"(?:turn|switch) off",
    "fix": r"repair",
    "get": r"obtain|receive",
    "use": r"utili[sz]e",
    "close": r"shuts?",
    "leave": r"departs?|departed",
    "need": r"requires?|required",
    "allow": r"permitted",
    "largest": r"biggest",
    "cheapest": r"least expensive",
    "about": r"approximately|roughly",
    "annual": r"yearly",
    "current": r"currently|right now|now|at present|at the moment",
    "1st": r"for the 1st time|originally",
    "doctor": r"physician",
    "car": r"automobiles?",
    "maximum": r"max",
    "minimum": r"min",
    "child": r"children|kids?",
    "employee": r"staff(?: members?)?",
    "phone": r"telephone",
    "film": r"movies?",
    "per": r"each(?= (?:hour|day|week|month|year))|an?(?= (?:hour|day|week|month|year)$)",
    "%": r"percent|per cent",
    "and": r"&",
}
_PATTERNS = {name: re.compile(rf"(?<!\S)(?:{wordings})(?!\S)") for name, wordings in _SAME.items()}
_IMPLIED = {"DURATION": ["take", "takes", "trip", "journey"], "WHERE": ["located", "situated"]}
_PASSIVES = [
    re.compile(pattern)
    for pattern in (
        r"by whom? (?:was|were) (?P<thing>.+) (?P<verb>\w+)",
        r"whom? (?:was|were) (?P<thing>.+) (?P<verb>\w+) by",
        r"(?P<thing>.+) (?:was|were) (?P<verb>\w+) by whom?",
    )
]

TENSES = {
    **dict.fromkeys(["is", "are", "am", "do", "does", "has", "have"], "present"),
    **dict.fromkeys(["was", "were", "did", "had"], "past"),
    "will": "future",
}
DO = frozenset(["do", "does", "did"])
OPENERS = frozenset(["what", "which", "WHO", "WHEN", "WHERE", "WHY", "HOW", "COUNT"])
LINKS = frozenset(["of", "in", "on", "at", "for", "during"])
"""What follows one describes what comes before it."""
DIRECTIONS = frozenset(["from", "to", "into", "by", "than", "per", "before", "after", "not"])
"""Each belongs to the word that follows it."""
EMPTY = frozenset(["a", "an", "the", "that", "there", "it", "be", "been", "'s", *TENSES])


def standardised(words: list[str]) -> list[str]:
    text = " ".join(words)
    for passive in _PASSIVES:
        if found := passive.fullmatch(text):
            text = found.expand(r"who \g<verb> \g<thing>")
    for name, pattern in _PATTERNS.items():
        text = " ".join(pattern.sub(name, text).split())
    implied = {word for asked, words in _IMPLIED.items() if asked in text for word in words}
    return [word for word in text.split() if word not in implied]
