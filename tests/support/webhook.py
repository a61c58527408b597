"""Receives alerts: a webhook endpoint on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook:
    def __init__(self):
        self.received = []
        self.status = 200
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.webhook = self
        self.url = f"http://127.0.0.1:{self.http.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()

    @property
    def alerts(self):
        return [(body["check"], body["event"]) for body in self.received]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        webhook = self.server.webhook
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if webhook.status == 200:
            webhook.received.append(body)
        self.send_response(webhook.status)
        self.end_headers()

    def log_message(self, *_):
        pass
