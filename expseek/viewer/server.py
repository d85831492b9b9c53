"""Serves the pages, to this machine only. No request changes a run or an entry."""

import errno
import logging
import os
import socket
from collections.abc import Callable

import uvicorn
from jinja2 import TemplateError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from expseek.errors import ExpseekError, InputError
from expseek.viewer import pages
from expseek.viewer.catalog import MALFORMED, Catalog
from expseek.viewer.rendering import content_policy, render

HOST = "127.0.0.1"
USUAL_PORT = 8742

_Page = Callable[[Catalog, Request], str | Response]
_PAGES: dict[str, _Page] = {
    "/": pages.run_list,
    "/runs/{run_id:path}": pages.run_page,
    "/save/{run_id:path}": pages.run_file,
    "/compare": pages.comparison,
    "/images/{reference}": pages.image,
    "/evaluations": pages.evaluation_list,
    "/evaluations/{name}": pages.evaluation,
    "/calibration": pages.calibration,
    "/knowledge": pages.entry_list,
    "/knowledge/{id:path}": pages.entry_page,
}


def listen(port: int | None) -> socket.socket:
    """With no port named, the usual one, or any free one if that is taken."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0)
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {cause}; give another --port") from None


def address_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"


def create_server(catalog: Catalog) -> uvicorn.Server:
    """Another site's name can be pointed at this machine, so other Host headers are refused."""
    app = Starlette(
        routes=[Route(path, _endpoint(page, catalog)) for path, page in _PAGES.items()],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])],
    )
    headers = {
        "Content-Security-Policy": f"{content_policy()}; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        headers=[*headers.items()],
    )
    return uvicorn.Server(config)


def _endpoint(page: _Page, catalog: Catalog) -> Callable[[Request], Response]:
    def respond(request: Request) -> Response:
        try:
            result = page(catalog, request)
            return HTMLResponse(result) if isinstance(result, str) else result
        except ExpseekError as error:
            problem, status = str(error), 404 if isinstance(error, InputError) else 500
        except (*MALFORMED, OSError, TemplateError) as error:
            problem, status = f"a file that this page needs is damaged ({error!r})", 500
            logging.getLogger(__name__).warning("%r: %s", request.url.path, problem)
        return HTMLResponse(render("problem", served=request, problem=problem), status)

    return respond
