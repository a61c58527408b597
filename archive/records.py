"""Rows as lines of the archive, and back. These field names are a stored format."""

from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from archive.objects import Record
from memory.models import Conversation, Message
from memory.models.chats import MessageQuerySet
from pipelines.models import Call, Event, Run

CALL_FIELDS = (
    *("format", "key", "occurrence", "kind", "name", "task", "agent", "request", "result", "outcome", "discarded"),
    *("prompt_tokens", "completion_tokens", "attempt", "started_at", "finished_at"),
)
EVENT_FIELDS = ("kind", "detail", "attempt", "created_at")


def utc_day(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def spell(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def message_records(messages: MessageQuerySet, *, username: str) -> list[Record]:
    columns = (
        "conversation__session",
        "source_id",
        "role",
        "name",
        "created_at",
        "content",
        "event_id",
        "run_id",
        "pk",
        "is_withheld",
    )
    rows = messages.oldest_first().values_list(*columns)
    return [
        {
            "user": username,
            "session": session,
            "source_id": source_id,
            "role": role,
            "name": name,
            "created_at": spell(created_at),
            "content": content,
            "event_id": str(event_id),
            "run_id": run_id and str(run_id),
            # Orders messages of equal time.
            "position": position,
            **({"withheld": True} if is_withheld else {}),
        }
        for session, source_id, role, name, created_at, content, event_id, run_id, position, is_withheld in rows
    ]


def to_message(record: Record, *, conversation: Conversation, is_trace: bool) -> Message:
    return Message(
        conversation=conversation,
        user_id=conversation.user_id,
        event_id=UUID(record["event_id"]),
        source_id=record["source_id"],
        role=record["role"],
        name=record["name"],
        content=record["content"],
        is_trace=is_trace,
        is_withheld=record.get("withheld", False),
        run_id=record["run_id"] and UUID(record["run_id"]),
        created_at=datetime.fromisoformat(record["created_at"]),
    )


def journal_record(run: Run) -> Record:
    return {
        "user": run.user.username,
        "run_id": str(run.pk),
        "crew": run.crew,
        "status": run.status,
        "attempt": run.attempt,
        "finished_at": run.finished_at and spell(run.finished_at),
        "calls": [_spelled(call) for call in run.calls.order_by("id").values(*CALL_FIELDS)],
        "events": [_spelled(event) for event in run.events.order_by("id").values(*EVENT_FIELDS)],
    }


def to_journal(record: Record, *, run: Run) -> tuple[list[Call], list[Event]]:
    calls = [Call(run=run, **_parsed(call)) for call in record["calls"]]
    return calls, [Event(run=run, **_parsed(event)) for event in record["events"]]


def _spelled(row: Any) -> Record:
    return {name: spell(value) if name.endswith("_at") else value for name, value in row.items()}


def _parsed(row: Record) -> Record:
    return {name: datetime.fromisoformat(value) if name.endswith("_at") else value for name, value in row.items()}
