"""A proxy in front of the test S3 server that fails, hangs or damages the requests that a test chooses."""

import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR = "<Error><Code>{}</Code><Message>scripted</Message></Error>"
DELETE_MARKER = "x-amz-delete-marker"


class FaultyS3:
    """`choose(method, path)` names the fault of a request, or None:

    - "fail": it never reaches the server.
    - "lose reply": the server does it, and the client is told that it failed.
    - "hang": the server does it, and the client waits in vain.
    - "damage": a byte of the object in the reply is changed.
    - a pair of status and body, or a function from the request's body to one: the reply.
    """

    def __init__(self, server):
        self.upstream = server.port
        self.choose = lambda method, path: None
        self.stopping = threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.proxy = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.http.shutdown()
        self.http.server_close()

    def heal(self):
        self.choose = lambda method, path: None

    def break_from(self, number, fault):
        """Give the fault to the request of this number, counted from 0, and to all after it. Return those it hit."""
        seen, hit = [], []

        def choose(method, path):
            seen.append(path)
            if len(seen) <= number:
                return None
            hit.append(path)
            return fault

        self.choose = choose
        return hit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.choose(self.command, self.path)
        if callable(fault) or isinstance(fault, tuple):
            return self.send(*(fault(body) if callable(fault) else fault))
        if fault != "fail":
            status, content, marker = self.forward(body)
        if fault in ("fail", "lose reply"):
            # A status that the client does not retry, which would only make it sleep.
            return self.send(403, ERROR.format("AccessDenied").encode())
        if fault == "hang":
            self.close_connection = True
            return proxy.stopping.wait()
        if fault == "damage" and self.command == "GET" and "?" not in self.path and status == 200:
            content = content[:-1] + bytes([content[-1] ^ 1])
        return self.send(status, content, marker)

    do_GET = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

    def forward(self, body):
        upstream = HTTPConnection("127.0.0.1", self.server.proxy.upstream)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        result = reply.status, reply.read(), reply.getheader(DELETE_MARKER)
        upstream.close()
        return result

    def send(self, status, content, marker=None):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            if marker:
                self.send_header(DELETE_MARKER, marker)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
