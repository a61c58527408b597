"""An OpenAI-compatible embedding server on loopback, backed by a real model."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from memory.search.embedders.onnx import OnnxEmbedder

MODEL = OnnxEmbedder("Xenova/all-MiniLM-L6-v2")


class EmbeddingServer(ThreadingHTTPServer):
    """Set `dimensions` to a slice to make it another model, and `status` or `body` to make it fail.

    It refuses a request past `most_texts` or `most_characters`, as hosted servers do.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.dimensions = slice(0, 128)
        self.status, self.body = 200, None
        self.texts, self.keys = [], []
        self.most_texts = self.most_characters = math.inf
        self.on_request = lambda: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.on_request()
        if len(texts) > self.server.most_texts or max(map(len, texts)) > self.server.most_characters:
            self.send_error(400)
            return
        self.server.texts += texts
        self.server.keys.append(self.headers["Authorization"].removeprefix("Bearer "))
        vectors = MODEL.embed_documents(texts)[:, self.server.dimensions].tolist()
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        body = (self.server.body or json.dumps({"data": data[::-1]})).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
