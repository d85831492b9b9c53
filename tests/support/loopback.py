"""A loopback HTTP server that stands in for hosted services."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """`body` is bytes, text, a JSON value, or a generator of bytes to stream."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


CUT = object()
"""Return this to close the connection without a reply."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        response = self.server.respond(request)
        if response is not CUT:
            self._send(response if isinstance(response, Response) else Response(response))

    def do_POST(self):
        self.do_GET()

    def _send(self, response):
        body, headers = response.body, dict(response.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        if isinstance(body, str):
            body = body.encode()
        if isinstance(body, bytes):
            headers.setdefault("Content-Length", str(len(body)))
            body = [body]
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        try:
            self.end_headers()
            for chunk in body:
                self.wfile.write(chunk)
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    """Serves `respond(request)` on a free port while its `with` block runs."""

    request_queue_size = 256

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
