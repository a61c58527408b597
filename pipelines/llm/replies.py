"""Reading what a chat model sent: it stops short, refuses, thinks aloud, and wraps its JSON in prose and fences.

A reply is asked for as a stream, so that it can be shown as it comes, and is handed to the SDK in one piece. The code
above the SDK, CrewAI's included, therefore takes the same path whether the server streams or not.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx
import json_repair
from django.conf import settings
from httpx_sse import EventSource

from pipelines.llm.keys import known_keys, redact
from pipelines.llm.retries import ErrorInReply, ModelUnavailable

# Far above any structured reply, and low enough that repairing a runaway one stays quick.
MAX_CHARACTERS = 30_000
MAX_OBJECTS = 50

OBJECT_START = re.compile(r"""\{\s*(?:["'“][^\n"'”]{1,80}["'”]|\w+)\s*[:：]""")
FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
DECODER = json.JSONDecoder(strict=False)

# Why a reply ended, in the words of OpenAI, Anthropic, Bedrock and Gemini.
CUT_OFF = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
FILTERED = {"content_filter", "content_filtered", "guardrail_intervened", "safety", "recitation", "prohibited_content"}
BROKEN = {"error", "insufficient_system_resource"}
# DeepSeek and OpenRouter want their thoughts back with the results of the tools that they called.
THOUGHTS = ("reasoning_content", "reasoning_details")


STREAM_FIELDS = {"stream": True, "stream_options": {"include_usage": True}}
# The chunks are put together for one plain choice.
NEEDS_WHOLE_REPLY = ("response_format", "n", "logprobs", "audio")
STREAM_END = "[DONE]"


class Unfinished(ModelUnavailable):
    """The model was cut off, filtered or refused. The same request would end the same way, so it is not retried."""


@dataclass
class Reply:
    """A completion, read from one body or from the chunks of a stream."""

    content: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    thoughts: dict[str, Any] = field(default_factory=dict)
    refusal: str = ""
    ending: str = ""
    usage: dict[str, Any] = field(default_factory=dict)
    has_choice: bool = False

    @property
    def prompt_tokens(self) -> int:
        return self.usage.get("prompt_tokens", 0)

    @property
    def completion_tokens(self) -> int:
        return self.usage.get("completion_tokens", 0)

    @property
    def text(self) -> str:
        return without_thinking(self.content)

    @property
    def so_far(self) -> str:
        """What may be shown of a reply that is still growing. Its end may be half a key, or half a thinking tag."""
        text = redact(self.content).rpartition("</think>")[2].partition("<think>")[0]
        marks = ["<think>", *known_keys()]
        unfinished = [size for mark in marks for size in range(len(mark)) if text.endswith(mark[:size])]
        return text[: len(text) - max(unfinished)].lstrip()

    def read_body(self, body: str) -> None:
        try:
            self.read(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            self.has_choice = False

    def read(self, payload: dict[str, Any]) -> None:
        choice = (payload.get("choices") or [{}])[0]
        self.ending = choice.get("finish_reason") or self.ending
        error = payload.get("error") or choice.get("error")
        if error or self.ending in BROKEN:
            raise ErrorInReply(error or self.ending)
        self.usage |= {name: value for name, value in (payload.get("usage") or {}).items() if value}
        message = choice.get("message") or choice.get("delta") or {}
        self.has_choice = self.has_choice or bool(message or self.ending)
        self.content += _text_of(message.get("content"))
        self.refusal += message.get("refusal") or ""
        for call in message.get("tool_calls") or []:
            self._add_call(call, is_piece=not choice.get("message"))
        for name in THOUGHTS:
            part = message.get(name)
            if part is not None:
                self.thoughts[name] = self.thoughts[name] + part if name in self.thoughts else part

    def _add_call(self, call: dict[str, Any], *, is_piece: bool) -> None:
        """A stream sends a call in pieces under one index. Gemini gives all its calls one index, and each an id."""
        same = [each for each in self.tool_calls if is_piece and each.get("index") == call.get("index")]
        if not same or call.get("id") not in (None, "", same[-1].get("id")):
            self.tool_calls.append(call)
            return
        begun, more = same[-1].get("function") or {}, call.get("function") or {}
        function = {
            "name": begun.get("name") or more.get("name"),
            "arguments": (begun.get("arguments") or "") + (more.get("arguments") or ""),
        }
        same[-1].update({name: value for name, value in call.items() if value}, function=function)

    def as_completion(self) -> dict[str, Any]:
        """The body that a server would have sent in place of the stream."""
        message = {"role": "assistant", "content": self.content or None, "refusal": self.refusal or None}
        calls = {"tool_calls": list(map(_whole_call, self.tool_calls))} if self.tool_calls else {}
        choice = {"index": 0, "message": message | calls | self.thoughts, "finish_reason": self.ending or "stop"}
        counts = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        usage = counts | self.usage if self.usage else None
        return {"object": "chat.completion", "choices": [choice] if self.has_choice else [], "usage": usage}

    def refuse_if_unfinished(self, model: str) -> None:
        ending = self.ending.lower()
        if self.refusal or ending == "refusal":
            raise Unfinished(f"The model {model} refused: {redact(self.refusal or self.text)[:500]}")
        if ending in FILTERED:
            raise Unfinished(f"The provider's content filter stopped the reply of the model {model} ({ending}).")
        if ending in CUT_OFF:
            raise Unfinished(
                f"The reply of the model {model} was cut off at its length limit ({ending}). "
                "Raise max_tokens or the server's context size, or ask for less."
            )


_growing: ContextVar[Reply | None] = ContextVar("crewkeep_growing_reply", default=None)


class StreamedReply:
    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.has_ended = False

    def add(self, data: str) -> None:
        if data.strip() == STREAM_END:
            self.has_ended = True
        elif data:
            try:
                self.reply.read(json.loads(data))
            except (ValueError, LookupError, TypeError, AttributeError):
                raise httpx.RemoteProtocolError("a chunk of the reply could not be read") from None

    def whole(self, response: httpx.Response) -> httpx.Response:
        if not (self.has_ended or self.reply.ending):
            # A proxy may close a stream cleanly in the middle, and half a reply must not pass for all of it.
            raise httpx.RemoteProtocolError("the reply broke off before its end")
        body = json.dumps(self.reply.as_completion())
        return httpx.Response(200, headers={"Content-Type": "application/json"}, text=body, request=response.request)


def without_thinking(reply: str) -> str:
    """Drop a reasoning model's thoughts. Some servers omit the opening tag, and a cut-off reply has no closing one."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def without_fence(text: str) -> str:
    """The inside of a text that is one fenced block. Any other text is returned as it is."""
    fenced = FENCED.fullmatch(text.strip())
    return fenced[1] if fenced and "```" not in fenced[1] else text


def json_objects(reply: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in a reply, in order, with slips of syntax repaired."""
    return [value for value in _json_values(without_thinking(reply)[:MAX_CHARACTERS]) if isinstance(value, dict)]


def streamed(request: dict[str, Any]) -> dict[str, Any]:
    """The request, asking for a stream. That goes in the extra body, which the SDK ignores and an operator can set."""
    extra = request.get("extra_body") or {}
    if "stream" in {**settings.CREWKEEP_LLM_EXTRA_BODY, **extra} or any(map(request.get, NEEDS_WHOLE_REPLY)):
        return request
    return request | {"extra_body": STREAM_FIELDS | extra}


@contextmanager
def gathering(reply: Reply | None) -> Iterator[None]:
    """The completion that is requested in this block grows in `reply`."""
    token = _growing.set(reply)
    try:
        yield
    finally:
        _growing.reset(token)


def send_gathering(send: Callable[..., httpx.Response], request: httpx.Request, **options: Any) -> httpx.Response:
    """Wraps an HTTP client's `send`. It reads a streamed completion to its end, and returns it as one response."""
    chunks = _chunks_for(request, options)
    if chunks is None:
        return send(request, **options)
    with closing(send(request, **options | {"stream": True})) as response:
        if not _is_stream(response):
            response.read()
            return response
        for event in EventSource(response).iter_sse():
            chunks.add(event.data)
        return chunks.whole(response)


async def asend_gathering(
    send: Callable[..., Awaitable[httpx.Response]], request: httpx.Request, **options: Any
) -> httpx.Response:
    chunks = _chunks_for(request, options)
    if chunks is None:
        return await send(request, **options)
    async with aclosing(await send(request, **options | {"stream": True})) as response:
        if not _is_stream(response):
            await response.aread()
            return response
        async for event in EventSource(response).aiter_sse():
            chunks.add(event.data)
        return chunks.whole(response)


def _whole_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    completed = {"type": "function", "function": function | {"arguments": function.get("arguments") or "{}"}}
    return {name: value for name, value in call.items() if name != "index"} | completed


def _text_of(content: Any) -> str:
    """Mistral's reasoning models send a list of parts, of which some are thoughts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return content or ""


def _json_values(text: str) -> Iterator[Any]:
    position = 0
    for _ in range(MAX_OBJECTS):
        opening = OBJECT_START.search(text, position)
        if not opening:
            return
        try:
            value, position = DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = _end_of_object(text, opening.start())
            value = _repaired(text[opening.start() : position])
        yield value


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)


def _repaired(text: str) -> Any:
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return None


def _chunks_for(request: httpx.Request, options: dict[str, Any]) -> "StreamedReply | None":
    """None for any other request, and for one whose caller reads the stream itself."""
    reply = _growing.get()
    is_wanted = request.url.path.endswith("/chat/completions") and not options.get("stream")
    return StreamedReply(reply) if reply and is_wanted else None


def _is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("Content-Type", "").startswith("text/event-stream")
