"""The wire format of server-sent events."""

from collections.abc import AsyncIterator, Iterable

from django.http import StreamingHttpResponse

from memory.management.base import to_json

SIGN_OF_LIFE = ": \n\n"
# Some clients split lines at these too, and JSON does not have to escape them.
LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def event(data: object, *, name: str = "", id: str = "") -> str:
    fields = {"id": id, "event": name, "data": to_json(data).translate(LINE_BREAKS)}
    return "".join(f"{field}: {value}\n" for field, value in fields.items() if value) + "\n"


def event_stream(content: AsyncIterator[str] | Iterable[str]) -> StreamingHttpResponse:
    # Without these, nginx and compressing proxies hold events back until their buffer is full.
    headers = {"X-Accel-Buffering": "no", "Cache-Control": "private, no-store, no-transform"}
    return StreamingHttpResponse(content, content_type="text/event-stream; charset=utf-8", headers=headers)
