"""A scripted OpenAI-compatible server: the only fake in the tests."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict | str = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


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
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]


class ChatServer:
    """Gives the `script`ed replies in order, and `default` after them.

    A reply is text, a dict (sent as JSON text), a ToolCall or a list of them, a Failure,
    or a function from the Request to one of those, which may block.
    """

    model = "scripted-model"
    api_key = "sk-scripted-0123456789abcdef"

    def __init__(self):
        self.requests = []
        self.replies = deque()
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

    @property
    def environment(self):
        return {
            "CREWKEEP_LLM_MODEL": self.model,
            "CREWKEEP_LLM_BASE_URL": self.url,
            "CREWKEEP_LLM_API_KEY": self.api_key,
        }

    def script(self, *replies):
        self.replies.extend(replies)

    def reply_to(self, request):
        self.requests.append(request)
        reply = self.replies.popleft() if self.replies else self.default
        return reply(request) if callable(reply) else reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, self.headers.get("Authorization", "").removeprefix("Bearer "))
        reply = self.server.chat.reply_to(request)
        if isinstance(reply, Failure):
            self.send(reply.status, json.dumps({"error": {"message": reply.message}}), reply.headers)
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

    def log_message(self, *_):
        pass


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def completion(request, reply):
    """Every call counts as 100 prompt tokens and 20 completion tokens."""
    calls = [reply] if isinstance(reply, ToolCall) else reply if isinstance(reply, list) else []
    message = {"role": "assistant", "content": None if calls else as_text(reply)}
    if calls:
        message["tool_calls"] = [
            {
                "index": index,
                "id": f"call_{len(request.messages)}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments)},
            }
            for index, call in enumerate(calls)
        ]
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def as_stream(whole):
    choice = whole["choices"][0]
    delta = {"index": 0, "delta": choice["message"], "finish_reason": choice["finish_reason"]}
    chunk = whole | {"object": "chat.completion.chunk", "choices": [delta]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
