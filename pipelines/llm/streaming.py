"""A reply is asked for as a stream, so that it can be shown as it comes, and is handed to the SDK in one piece.

The code above the SDK, CrewAI's included, therefore takes the same path whether the server streams or not.
"""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from typing import Any

import httpx
from django.conf import settings
from httpx_sse import EventSource

from pipelines.llm.replies import Reply

FIELDS = {"stream": True, "stream_options": {"include_usage": True}}
# The chunks are put together for one plain choice.
NEEDS_WHOLE_REPLY = ("response_format", "n", "logprobs", "audio")
END = "[DONE]"

_growing: ContextVar[Reply | None] = ContextVar("crewkeep_growing_reply", default=None)


def streamed(request: dict[str, Any]) -> dict[str, Any]:
    """In the extra body, where the SDK does not look. An operator turns it off there too."""
    extra = request.get("extra_body") or {}
    if "stream" in {**settings.CREWKEEP_LLM_EXTRA_BODY, **extra} or any(map(request.get, NEEDS_WHOLE_REPLY)):
        return request
    return request | {"extra_body": FIELDS | extra}


@contextmanager
def gathering(reply: Reply | None) -> Iterator[None]:
    """The completion that is requested in this block grows in `reply`."""
    token = _growing.set(reply)
    try:
        yield
    finally:
        _growing.reset(token)


def send_gathering(send: Callable[..., httpx.Response], request: httpx.Request, **options: Any) -> httpx.Response:
    """In place of an HTTP client's `send`."""
    if (chunks := _chunks_for(request, options)) is None:
        return send(request, **options)
    with closing(send(request, **options | {"stream": True})) as response:
        if not is_stream(response):
            response.read()
            return response
        for event in EventSource(response).iter_sse():
            chunks.add(event.data)
        return chunks.whole(response)


async def asend_gathering(
    send: Callable[..., Awaitable[httpx.Response]], request: httpx.Request, **options: Any
) -> httpx.Response:
    if (chunks := _chunks_for(request, options)) is None:
        return await send(request, **options)
    async with aclosing(await send(request, **options | {"stream": True})) as response:
        if not is_stream(response):
            await response.aread()
            return response
        async for event in EventSource(response).aiter_sse():
            chunks.add(event.data)
        return chunks.whole(response)


def _chunks_for(request: httpx.Request, options: dict[str, Any]) -> "Chunks | None":
    """None for any other request, and for one whose caller reads the stream itself."""
    reply = _growing.get()
    is_wanted = request.url.path.endswith("/chat/completions") and not options.get("stream")
    return Chunks(reply) if reply and is_wanted else None


class Chunks:
    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.has_ended = False

    def add(self, data: str) -> None:
        if data.strip() == END:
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


def is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("Content-Type", "").startswith("text/event-stream")
