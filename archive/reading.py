"""Reads segments as their user may see them: without what has been forgotten and is not yet rewritten."""

from collections.abc import Iterable, Sequence

from archive import objects
from archive.models import Kind, Redaction, Segment
from archive.objects import Record
from memory.chats.redaction import Redactor


class Censor:
    """Does to archived records what forgetting does to rows."""

    def __init__(self, redactions: Iterable[Redaction]) -> None:
        redactions = list(redactions)
        self.event_ids = {event_id for redaction in redactions for event_id in redaction.event_ids}
        texts = [text for redaction in redactions for text in redaction.texts]
        self.redactor = Redactor(texts) if texts else None

    def records(self, kind: str, records: Sequence[Record]) -> list[Record]:
        if kind == Kind.JOURNAL:
            return [self._journal(record) for record in records]
        kept = [record for record in records if record["event_id"] not in self.event_ids]
        return [self._blank(record, "content") for record in kept] if kind == Kind.TRACE else kept

    def _journal(self, record: Record) -> Record:
        calls = [self._blank(call, "request", "result") for call in record["calls"]]
        return record | {"calls": calls, "events": [self._blank(event, "detail") for event in record["events"]]}

    def _blank(self, record: Record, *names: str) -> Record:
        return record | {name: self.redactor.value(record[name]) for name in names} if self.redactor else record


def censor_for(user_id: int) -> Censor:
    """Get it before looking for segments: a redaction that ends in between has replaced them by then."""
    return Censor(Redaction.objects.filter(user=user_id))


def read_segment(segment: Segment, censor: Censor) -> list[Record]:
    return censor.records(segment.kind, objects.read(segment.key))
