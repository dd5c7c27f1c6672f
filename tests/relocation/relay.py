"""A server on loopback in front of the real one, which records requests and spoils some on demand."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def name(self):
        """The last step of the key."""
        return unquote(urlsplit(self.target).path).rpartition("/")[2]

    @property
    def query(self):
        return {k: v[0] for k, v in parse_qs(urlsplit(self.target).query, keep_blank_values=True).items()}

    @property
    def extent(self):
        """The start and the length of the range that is asked for."""
        start, last = map(int, self.headers.get("Range", "bytes=0--1")[6:].split("-", 1))
        return start, last + 1 - start


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @classmethod
    def of(cls, status, text):
        return cls(status, {"Content-Length": len(text.encode())}, text.encode())

    @classmethod
    def error(cls, status, code):
        return cls.of(status, f"<Error><Code>{code}</Code><Message>...</Message></Error>")


class Relay(ThreadingHTTPServer):
    """Set `answer` to a function that takes a `Request` and returns an `Answer`, or None to hang up."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = self.forward

    def forward(self, request):
        with closing(http.client.HTTPConnection(urlsplit(self.upstream).netloc)) as connection:
            connection.request(request.method, request.target, request.body or None, request.headers)
            reply = connection.getresponse()
            body = reply.read()
        headers = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
        return Answer(reply.status, {"Content-Length": len(body), **headers}, body)

    def take(self):
        """The requests since the last call."""
        taken, self.requests = self.requests, []
        return taken

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, dict(self.headers), body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        self.close_connection = True
        if answer:
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(b"" if self.command == "HEAD" else answer.body)
            self.close_connection = self.command != "HEAD" and len(answer.body) < int(
                answer.headers["Content-Length"]
            )

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any


@contextmanager
def running_relay(upstream=None, tls=None):
    with Relay(upstream) as relay:
        if tls:
            relay.socket = tls.wrap_socket(relay.socket, server_side=True)
            relay.endpoint = relay.endpoint.replace("http", "https")
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
