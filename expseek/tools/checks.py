"""Whether the tools can work: before a run, and for `expseek doctor`."""

from expseek.errors import ExpseekError, InputError
from expseek.settings import Settings
from expseek.tools.documents import library_for
from expseek.tools.documents.files import KINDS

Check = tuple[str, bool, str]

_NAMED_PROBLEMS = 20


def check_documents(settings: Settings) -> None:
    """Bring the index up to date. Raises InputError if `docs` holds nothing readable."""
    library = library_for(settings)
    if library and not library.has_documents():
        cause = _listed(library.report().problems, 3) or f"it has no {KINDS} file"
        raise InputError(f"--docs {settings.docs} has no readable document: {cause}")


def check_tools(settings: Settings) -> list[Check]:
    """The name of each check, whether it passed, and what was found or how to fix it."""
    checks = []
    for name, is_on, check in (
        ("documents", settings.docs, _describe_documents),
        ("web search", settings.uses_web, _describe_search),
    ):
        if is_on:
            try:
                checks.append((name, True, check(settings)))
            except ExpseekError as error:
                checks.append((name, False, str(error)))
    return checks


def _describe_documents(settings: Settings) -> str:
    check_documents(settings)
    library = library_for(settings)
    assert library
    report = library.report()
    skipped = _listed(report.problems, _NAMED_PROBLEMS)
    indexed = f"files indexed: {report.files}, documents: {report.documents}"
    return f"{indexed}; skipped: {skipped}" if skipped else indexed


def _describe_search(settings: Settings) -> str:
    from expseek.tools.web_search import search_web

    search_web("Wikipedia", settings)
    if settings.searxng_url:
        return "SearXNG answers"
    return "Tavily answers" + ("" if settings.tavily_api_key else ", without TAVILY_API_KEY")


def _listed(problems: list[str], most: int) -> str:
    rest = [f"and {len(problems) - most} more"] if len(problems) > most else []
    return "; ".join(problems[:most] + rest)
