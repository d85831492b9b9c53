"""Takes private keys out of a document's text, before it is indexed."""

import re

from expseek.tools.pages import Page

LEFT_OUT = "[private key left out]"

_BASE64 = "[A-Za-z0-9+/]"
# What stands between a key's lines once it is quoted, commented out or written as a string.
_GAP = r"""(?:\\++[nr]?|<br ?/?>|[\s>#*|;,.+"'`]|//(?=\s)){1,200}+"""
_LINES = (
    rf"{_BASE64}*+=*+(?:{_GAP}{_BASE64}{{16,}}+=*+)*+"
    rf"""(?:{_GAP}{_BASE64}++(?:=++|(?=[\n\\"'…]|\Z)))?"""
)
_ENCODED = rf"{_BASE64}{{16}}"
_RANDOM = "".join(rf"(?={_BASE64}{{0,31}}[{kind}])" for kind in ("0-9", "A-Z")) + _ENCODED * 2
_LABEL = r"[A-Z0-9 ]{0,30}(?:PRIVATE|SECRET|Static) [Kk][Ee][Yy]"
_DASHES = r"[-–—]{0,5}"  # Word processors join them.
# Each form has words without which it cannot occur, as looking for those is much quicker.
_FORMS = {
    # PEM, OpenSSH, PGP and OpenVPN. Text that only names their first line is no key.
    ("BEGIN ",): (
        rf"{_DASHES} ?BEGIN {_LABEL}(?: BLOCK| V1)? ?{_DASHES}"
        rf"(?=(?:{_GAP})?\w[\w+/-]{{15}}|(?:(?!BEGIN |END ).){{0,400}}?(?:{_RANDOM}|DEK-Info))"
        rf"(?:(?:(?!BEGIN ).){{0,20000}}?END {_LABEL}(?: BLOCK| V1)? ?{_DASHES}"
        rf"|(?:(?:{_GAP})?{_ENCODED}|(?:.{{0,400}}?DEK-Info: \S+)?.{{0,400}}?{_RANDOM}){_LINES})"
    ),
    ("Private-Lines",): (
        r"(?:PuTTY-User-Key-File-(?:(?!PuTTY-).){0,4000}?)?"
        rf"Private-Lines: \d+{_GAP}{_ENCODED}{_LINES}(?:\s*Private-MAC: \w+)?"
    ),
    # Without that first line: how PKCS #8, PKCS #1, SEC 1 and OpenSSH keys begin in base64.
    ("AgEA", "IBAA", "IBADA", "CAQAw", "CAQEE", "AgEBB", "b3BlbnNzaC1r"): (
        rf"(?:MII{_BASE64}{{3}}IBA(?:AK|DA)|MI[GH]{_BASE64}AgE(?:AM|BB)|M[CE]{_BASE64}CAQAw"
        rf"|MH{_BASE64}CAQEE|b3BlbnNzaC1rZXktdjE){_ENCODED}{_LINES}"
    ),
    # A PEM file in base64 again, as Kubernetes keeps it: "PRIVATE" at each of its three offsets.
    (
        "LS0tLS1CRUdJTi",
    ): rf"LS0tLS1CRUdJTi{_BASE64}{{0,20}}?(?:UFJJVkFU|BSSVZBVE|QUklWQVRF){_LINES}",
    ("AGE-SECRET-KEY-",): r"AGE-SECRET-KEY-[A-Z0-9-]{50,}",
    ("kty",): r"""(?<=["'])(?:d|p|q|dp|dq|qi|k)\\?["']\s*:\s*\\?["'][\w-]{20,}""",
}
_PATTERNS = {words: re.compile(form, re.S) for words, form in _FORMS.items()}


def without_keys(text: str) -> str:
    for words, pattern in _PATTERNS.items():
        if any(word in text for word in words):
            text = pattern.sub(LEFT_OUT, text)
    return text


def page_without_keys(page: Page) -> tuple[Page, int]:
    """Also how many there were."""
    margins = without_keys("\n".join(page["margins"]))
    cleaned = Page(
        title=without_keys(page["title"]),
        text=without_keys(page["text"]),
        margins=margins.split("\n") if LEFT_OUT in margins else page["margins"],
        links={
            url: without_keys(label)
            for url, label in page["links"].items()
            if without_keys(url) == url
        },
    )
    if cleaned == page:
        return page, 0
    return cleaned, max(1, cleaned["text"].count(LEFT_OUT) + margins.count(LEFT_OUT))
