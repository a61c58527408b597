"""A run's events as they happen."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from uuid import UUID

import httpx
from pydantic_core import from_json

from crewkeep_client.errors import Refused, Unreachable
from crewkeep_client.models import Answer, Approval, Model, Run, Source, Task
from crewkeep_client.transport import Transport, pause

STATUSES_OF_REFUSALS = {"unauthorized": 401, "forbidden": 403, "not_found": 404}


class StatusChange(Model):
    status: str
    reason: str
    attempt: int


class Step(Model):
    kind: str
    name: str
    task: str
    agent: str


class ToolCall(Model):
    call: str
    name: str
    task: str
    agent: str
    state: str


class Text(Model):
    """More of what a crew's model writes."""

    part: str
    task: str
    agent: str
    text: str


class Sentence(Model):
    """More of an answer. It has passed its check, and brings its own leading space."""

    part: str
    text: str
    sources: list[Source]


class Discard(Model):
    """The text so far of these parts, or with None of all, no longer counts."""

    parts: list[str] | None


class End(Run):
    answer: Answer | None


Event = StatusChange | Step | ToolCall | Text | Sentence | Discard | Task | Approval | End
EVENTS: dict[str, type[Event]] = {
    "status": StatusChange,
    "step": Step,
    "tool_call": ToolCall,
    "text": Text,
    "sentence": Sentence,
    "discard": Discard,
    "task": Task,
    "approval": Approval,
    "end": End,
}


class Stream:
    """Iterate over it until `End`. After a lost connection or a restart of the server, it goes on where it was."""

    def __init__(self, transport: Transport, run: UUID | str, after: str | None = None) -> None:
        self.transport = transport
        self.run = run
        # Give it as `after` to go on in another process.
        self.last_event_id = after
        self.parts: dict[str, str] = {}
        self.end: End | None = None

    @property
    def text(self) -> str:
        """What has been written so far, without what was discarded."""
        return "\n\n".join(self.parts.values())

    def __iter__(self) -> Iterator[Event]:
        fruitless = 0
        while self.end is None:
            headers = {"Last-Event-ID": self.last_event_id} if self.last_event_id else {}
            path = f"/runs/{self.run}/stream"
            response = self.transport.send("GET", path, headers=headers, stream=True, expected="text/event-stream")
            with closing(response), suppress(httpx.TransportError):
                if response.status_code == httpx.codes.NO_CONTENT:
                    return
                for fields in messages_in(response.iter_bytes()):
                    # A server that fails at each read still sends its opening line.
                    if "retry" not in fields:
                        fruitless = 0
                    if event := self.take(fields):
                        yield event
            if self.end is None:
                if fruitless > self.transport.retries:
                    raise Unreachable(f"The stream of run {self.run} keeps breaking off.")
                pause(fruitless)
                fruitless += 1

    def take(self, fields: dict[str, str]) -> Event | None:
        """None for a sign of life, and for an event that only a later version knows."""
        name = fields.get("event", "")
        if name == "refused":
            error = from_json(fields["data"])["error"]
            raise Refused(STATUSES_OF_REFUSALS.get(error["code"], 409), error)
        event = EVENTS[name].model_validate_json(fields["data"]) if name in EVENTS else None
        self.last_event_id = fields.get("id", self.last_event_id)
        match event:
            case Text() | Sentence():
                self.parts[event.part] = self.parts.get(event.part, "") + event.text
            case Discard(parts=parts):
                discarded = self.parts if parts is None else parts
                self.parts = {part: text for part, text in self.parts.items() if part not in discarded}
            case End():
                self.end = event
        return event


def messages_in(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    """The fields of each whole message. httpx's `iter_lines` would also break a line at U+2028, which text may hold."""
    fields: dict[str, str] = {}
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if text := line.removesuffix(b"\r").decode():
                name, _, value = text.partition(":")
                fields[name] = value.removeprefix(" ")
            else:
                yield fields
                fields = {}
