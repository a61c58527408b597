"""Reads segments as their user may see them: without what has been forgotten and is not yet rewritten."""

from collections.abc import Sequence
from datetime import datetime

from archive import objects
from archive.models import Kind, Redaction, Segment
from archive.objects import Record
from memory.chats.redaction import Redactor
from memory.models import Message
from pipelines.learning.forgetting import redactors
from pipelines.models import Call

# The calls by which a run comes to know what a user said.
READING = (Call.Kind.RECALL, Call.Kind.TOOL, Call.Kind.VALUE)


class Censor:
    """Does to archived records what one `forget` did to rows."""

    def __init__(self, redaction: Redaction) -> None:
        self.redaction = redaction
        self.event_ids, self.run_ids = set(redaction.event_ids), set(redaction.run_ids)
        self.anywhere = Redactor(redaction.texts)
        self.in_runs, self.in_answers = redactors(redaction.texts)

    def records(self, kind: str, records: Sequence[Record]) -> list[Record]:
        if kind == Kind.JOURNAL:
            return [self._journal(record) if self.knew(record) else record for record in records]
        kept = [record for record in records if not self.is_chosen(record)]
        if kind == Kind.CHAT:
            return [record for record in kept if not self.restates(record)]
        return [
            _blank(each, self.in_runs if each["run_id"] in self.run_ids else self.anywhere, "content") for each in kept
        ]

    def is_chosen(self, message: Record) -> bool:
        limit = self.redaction.said_before
        is_old = limit is not None and datetime.fromisoformat(message["created_at"]) < limit
        return is_old or message["event_id"] in self.event_ids

    def knew(self, journal: Record) -> bool:
        read = [[call["request"], call["result"]] for call in journal["calls"] if call["kind"] in READING]
        return journal["run_id"] in self.run_ids or self.anywhere.value(read) != read

    def restates(self, message: Record) -> bool:
        is_answer = message["role"] == Message.Role.ASSISTANT and message["run_id"] in self.run_ids
        may_go = is_answer and not self.redaction.keep_messages
        return may_go and self.in_answers.text(message["content"]) != message["content"]

    def _journal(self, journal: Record) -> Record:
        return journal | {
            "calls": [_blank(call, self.in_runs, "request", "result") for call in journal["calls"]],
            "events": [_blank(event, self.in_runs, "detail") for event in journal["events"]],
        }


def censors_of(user_id: int) -> list[Censor]:
    """Get them before looking for segments: a redaction that ends in between has replaced those by then."""
    return [Censor(redaction) for redaction in Redaction.objects.filter(user=user_id).order_by("pk")]


def read_segment(segment: Segment, censors: Sequence[Censor]) -> list[Record]:
    records = objects.read(segment.key)
    for censor in censors:
        records = censor.records(segment.kind, records)
    return records


def _blank(record: Record, redactor: Redactor, *names: str) -> Record:
    return record | {name: redactor.value(record[name]) for name in names}
