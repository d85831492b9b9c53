"""Whether the tools can work: before a run, and for `expseek doctor`."""

from typing import Literal

from expseek.errors import ExpseekError, InputError
from expseek.settings import Settings
from expseek.tools.documents import library_for
from expseek.tools.documents.scanning import KINDS
from expseek.tools.sandbox.interpreter import sandbox_problem
from expseek.tools.web_search import search_web

Check = tuple[str, Literal["ok", "warning", "failed"], str]

_NAMED_PROBLEMS = 20
_GET_A_SANDBOX = (
    "run expseek on Linux 5.13 or later (x86-64 or ARM64) with landlock in the lsm= boot option; "
    "elsewhere, use a Linux virtual machine or a container on such a kernel"
)


def check_documents(settings: Settings) -> None:
    """Bring the index up to date. Raises InputError if `docs` holds nothing readable."""
    library = library_for(settings)
    if library and not library.has_documents():
        cause = _listed(library.report().problems, 3) or f"it has no {KINDS} file"
        raise InputError(f"--docs {settings.docs} has no readable document: {cause}")


def check_tools(settings: Settings) -> list[Check]:
    """The name of each check, its status, and what was found or how to fix it."""
    checks: list[Check] = []
    for name, is_on, check in (
        ("documents", settings.docs, _describe_documents),
        ("web search", settings.uses_web, _describe_search),
    ):
        if is_on:
            try:
                checks.append((name, "ok", check(settings)))
            except ExpseekError as error:
                checks.append((name, "failed", str(error)))
    return [*checks, _check_sandbox()]


def _check_sandbox() -> Check:
    if problem := sandbox_problem():
        return "sandbox", "warning", f"run_python is off, as {problem}: {_GET_A_SANDBOX}"
    return "sandbox", "ok", "run_python is confined by Landlock and seccomp"


def _describe_documents(settings: Settings) -> str:
    check_documents(settings)
    library = library_for(settings)
    assert library
    report = library.report()
    skipped = _listed(report.problems, _NAMED_PROBLEMS)
    indexed = f"files indexed: {report.files}, documents: {report.documents}"
    indexed += f", images: {report.images}" if report.images else ""
    return f"{indexed}; skipped: {skipped}" if skipped else indexed


def _describe_search(settings: Settings) -> str:
    search_web("Wikipedia", settings)
    if settings.searxng_url:
        return "SearXNG answers"
    return "Tavily answers" + ("" if settings.tavily_api_key else ", without TAVILY_API_KEY")


def _listed(problems: list[str], most: int) -> str:
    rest = [f"and {len(problems) - most} more"] if len(problems) > most else []
    return "; ".join(problems[:most] + rest)
