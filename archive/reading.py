"""Reads segments as their user may see them: without what has been forgotten and is not yet rewritten."""

from collections.abc import Collection, Sequence
from uuid import UUID

from archive import objects
from archive.decision import Decision
from archive.models import Forgetting, Segment
from archive.objects import Record


def pending_decisions(user_id: int) -> list[Decision]:
    """Get them before looking for segments: a forgetting that ends in between has replaced those by then."""
    pending = Forgetting.objects.unfinished().filter(user=user_id).order_by("created_at")
    return [Decision.from_json(stored) for stored in pending.values_list("decision", flat=True)]


def read_segment(
    segment: Segment, decisions: Sequence[Decision], *, only: Collection[UUID] | None = None
) -> list[Record]:
    records = objects.read(segment.key, only=only)
    for decision in decisions:
        records = decision.records(segment.kind, records)
    return records
