"""A scripted OpenAI-compatible server: the only fake in the tests."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pipelines.llm.client import server_of


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict | str = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    # More fields of the error object, such as its code.
    details: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Completion:
    """A reply with a provider's own fields: in its message, in each tool call, or as the reason why it ended."""

    reply: object
    finish_reason: str = ""
    message: dict = field(default_factory=dict)
    call: dict = field(default_factory=dict)


class Pieces:
    """A text that is streamed piece by piece. A function among them is called in its place, and may block."""

    def __init__(self, *pieces, ends=True):
        self.pieces = pieces
        self.ends = ends

    def __iter__(self):
        for piece in self.pieces:
            if callable(piece):
                piece()
            else:
                yield piece


class Trickle:
    """A reply that never ends, and is never silent for long."""


@dataclass(frozen=True)
class Request:
    body: dict
    api_key: str

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self.messages)

    @property
    def is_judging(self):
        return self.text.endswith("Yes or no?")

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]


class ChatServer:
    """Gives the `script`ed replies in order, and `default` after them.

    A reply is text, a dict (sent as JSON text), a ToolCall or a list of them, a Completion, a Failure, a Trickle,
    Pieces, or a function from the Request to one of those, which may block.
    `pages` has what the server says of itself, by path.
    """

    model = "scripted-model"
    api_key = "sk-scripted-0123456789abcdef"

    def __init__(self):
        self.requests = []
        self.replies = deque()
        self.pages = {}
        self.default = Failure(400, "The script has no more replies.")
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.chat = self
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.http.shutdown()
        self.http.server_close()
        # The next server may get the same port.
        server_of.cache_clear()

    @property
    def environment(self):
        return {
            "CREWKEEP_LLM_MODEL": self.model,
            "CREWKEEP_LLM_BASE_URL": self.url,
            "CREWKEEP_LLM_API_KEY": self.api_key,
        }

    def play_ollama(self, *capabilities):
        self.pages["/api/ps"] = {"models": [{"name": f"{self.model}:latest", "context_length": 4096}]}
        self.pages["/api/show"] = {"capabilities": ["completion", *capabilities]}

    def script(self, *replies):
        self.replies.extend(replies)

    def reply_to(self, request):
        self.requests.append(request)
        reply = self.replies.popleft() if self.replies else self.default
        return reply(request) if callable(reply) else reply


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.chat.pages.get(self.path)
        self.send(404 if page is None else 200, json.dumps(page), {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/api/"):
            self.do_GET()
            return
        request = Request(body, self.headers.get("Authorization", "").removeprefix("Bearer "))
        reply = self.server.chat.reply_to(request)
        if isinstance(reply, Failure):
            self.send(reply.status, json.dumps({"error": {"message": reply.message} | reply.details}), reply.headers)
        elif isinstance(reply, Trickle):
            self.trickle()
        elif isinstance(reply, Pieces) and body.get("stream"):
            self.stream(request, reply)
        elif isinstance(reply, Pieces):
            self.send(200, json.dumps(completion(request, "".join(reply))), {})
        elif body.get("stream"):
            self.send(200, as_stream(completion(request, reply)), {"Content-Type": "text/event-stream"})
        else:
            self.send(200, json.dumps(completion(request, reply)), {})

    def send(self, status, text, headers):
        content = text.encode()
        # The client may have been killed while its reply was held back.
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def stream(self, request, pieces):
        """A piece is text, or a whole delta."""
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for piece in pieces:
                delta = piece if isinstance(piece, dict) else {"content": piece}
                self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode())
            if pieces.ends:
                self.wfile.write(as_stream(completion(request, "")).encode())

    def trickle(self):
        with suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b" ")
                time.sleep(0.02)

    def log_message(self, *_):
        pass


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def completion(request, reply):
    """Every call counts as 100 prompt tokens and 20 completion tokens."""
    own = reply if isinstance(reply, Completion) else Completion(reply)
    reply = own.reply
    calls = [reply] if isinstance(reply, ToolCall) else reply if isinstance(reply, list) else []
    message = {"role": "assistant", "content": None if calls else as_text(reply)} | own.message
    ending = own.finish_reason or ("tool_calls" if calls else "stop")
    if calls:
        message["tool_calls"] = [
            {
                "index": index,
                "id": f"call_{len(request.messages)}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments)},
                **own.call,
            }
            for index, call in enumerate(calls)
        ]
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def as_stream(whole):
    choice = whole["choices"][0]
    delta = {"index": 0, "delta": choice["message"], "finish_reason": choice["finish_reason"]}
    chunk = whole | {"object": "chat.completion.chunk", "choices": [delta]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
