"""A webhook endpoint on loopback, which receives alerts, events and traces."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Posted:
    path: str
    headers: dict
    body: bytes
    status: int | None


class Webhook:
    """It answers with `status` and `headers`. With a status of None it trickles a header, and never ends it."""

    def __init__(self, status=200):
        self.requests = []
        self.status, self.headers = status, {}
        self.closed = threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.webhook = self
        self.url = f"http://127.0.0.1:{self.http.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.http.shutdown()
        self.http.server_close()

    @property
    def accepted(self):
        return [request for request in self.requests if request.status == 200]

    @property
    def received(self):
        return [json.loads(request.body) for request in self.accepted]

    @property
    def alerts(self):
        return [(body["check"], body["event"]) for body in self.received]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        webhook = self.server.webhook
        status, body = webhook.status, self.rfile.read(int(self.headers["Content-Length"]))
        webhook.requests.append(Posted(self.path, dict(self.headers), body, status))
        if status is None:
            return self.trickle()
        self.send_response(status)
        for name, value in webhook.headers.items():
            self.send_header(name, value)
        return self.end_headers()

    def trickle(self):
        with suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.webhook.closed.wait(0.05):
                self.wfile.write(b"a")

    def log_message(self, *_):
        pass
