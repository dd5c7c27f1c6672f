"""HTTP on the loopback interface. A request needs the token, and a host name that no other site can own."""

from __future__ import annotations

import json
import logging
import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from mrtool.errors import MrtoolError, UsageError
from mrtool.inspection.page.markup import is_chinese
from mrtool.viewer import pages
from mrtool.viewer.addresses import whole
from mrtool.viewer.site import Site

# Any port is right, since a tunnel of ssh may have another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_LANGUAGE = re.compile(r"(?:^|,)\s*(en|zh)\b[^,;]*(?:;\s*q=([01](?:\.\d*)?))?", re.IGNORECASE)
_LONGEST_FORM = 1 << 16
_HEADERS = {
    "Content-Security-Policy": pages.POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class SiteServer(ThreadingTCPServer):
    daemon_threads = True
    # On Windows, this setting would let two programs share a port.
    allow_reuse_address = os.name != "nt"
    request_queue_size = 64

    def __init__(self, site: Site, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.site, self.token = site, secrets.token_urlsafe(18)

    def server_close(self) -> None:
        """A browser connects ahead of need. What it asks on such a connection from now on is refused."""
        self.token = secrets.token_urlsafe(18)
        super().server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    server: SiteServer
    timeout = 30

    def handle(self) -> None:
        # A browser that turns the page hangs up on what it had asked for.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self._answer(self.server.site.get)

    def do_POST(self) -> None:
        self._answer(self._mark)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, since each address holds the token."""

    def _mark(self, route: str, query: str) -> dict[str, Any] | None:
        length = whole(self.headers.get("Content-Length", "0"))
        if length > _LONGEST_FORM:
            raise UsageError("These are too many rows to mark at once.")
        form = self.rfile.read(length).decode(errors="replace")
        return self.server.site.mark(query, form) if route == "marks" else None

    def _answer(self, respond: Callable[[str, str], str | dict[str, Any] | None]) -> None:
        path, _, query = self.path.partition("?")
        token, slash, route = path.removeprefix("/").partition("/")
        has_token = slash and secrets.compare_digest(token.encode(), self.server.token.encode())
        if not (has_token and _OWN_HOST.fullmatch(self.headers.get("Host", ""))):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", "Open the whole address that mrtool view printed.")
            return
        is_chinese.set(_prefers_chinese(self.headers.get("Accept-Language", "")))
        try:
            answer = respond(route, query)
            status = HTTPStatus.NOT_FOUND if answer is None else HTTPStatus.OK
        except Exception as error:
            if not isinstance(error, (MrtoolError, OSError)):
                logging.getLogger("mrtool").exception("%r. This is a bug in mrtool.", error)
            status = (
                HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.INTERNAL_SERVER_ERROR
            )
            answer = {"error": str(error)} if route else pages.error_page(str(error))
        if isinstance(answer, str):
            self._send(status, "text/html", answer)
        else:
            self._send(status, "application/json", json.dumps(answer))

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body), **_HEADERS}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


def _prefers_chinese(accepted: str) -> bool:
    language, _ = max(_LANGUAGE.findall(accepted), key=lambda pair: float(pair[1] or 1), default=("en", ""))
    return language.lower() == "zh"
