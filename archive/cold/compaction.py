"""Joins the small objects of one user, kind and day. Each run of the archive writes what is new, so there are many."""

import time
from collections.abc import Iterator
from datetime import datetime

from django.conf import settings
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from archive.cold import objects
from archive.cold.catalogue import MAX_CHARS, rewrite, size_of, sweep
from archive.cold.objects import Record, utc_day
from archive.models import Segment, SegmentKind
from memory.jobs.processes import stop_requested

SMALL_BYTES = 500_000
# Today's objects wait until they are this many, so that not every run writes the whole day again.
PIECES_OF_TODAY = 4
# Forgetting and erasure wait for the archive meanwhile, so a backlog is spread over several runs.
MAX_SECONDS = 240

Piece = tuple[Segment, list[Record]]


def compact() -> int:
    """Under the archive lock, join what can be joined, and return by how many objects the archive shrank."""
    saved, deadline = 0, time.monotonic() + MAX_SECONDS
    for group in _groups():
        for bundle in _bundles(_small().filter(**group).order_by("pk")):
            if len(bundle) > 1:
                rewrite([segment for segment, _ in bundle], _joined(bundle))
                saved += len(bundle) - 1
        # At once, so that a crash leaves storage with few records twice.
        sweep()
        if stop_requested() or time.monotonic() > deadline:
            break
    return saved


def count_small_objects() -> int:
    """By how many objects the archive would shrink, if each group fitted into one."""
    return sum(_small().filter(**group).count() - 1 for group in _groups())


def _small() -> QuerySet[Segment]:
    return Segment.objects.live().filter(count__lte=settings.CREWKEEP_ARCHIVE_BATCH_SIZE // 2, size__lt=SMALL_BYTES)


def _groups() -> list[dict[str, object]]:
    groups = _small().values("user", "kind", "day").annotate(pieces=Count("pk")).order_by("day")
    due = groups.filter(Q(pieces__gte=PIECES_OF_TODAY) | Q(pieces__gt=1, day__lt=utc_day(timezone.now())))
    return [{name: group[name] for name in ("user", "kind", "day")} for group in due]


def _bundles(segments: QuerySet[Segment]) -> Iterator[list[Piece]]:
    """As many whole segments at a time as one object can hold."""
    bundle: list[Piece] = []
    count = size = 0
    for segment in list(segments):
        try:
            records = objects.read(segment.key)
        except objects.Unreadable:
            continue  # `archive --verify` reports it, and it must stay as it is to be put back.
        its_size = sum(map(size_of, records))
        if count + len(records) > settings.CREWKEEP_ARCHIVE_BATCH_SIZE or size + its_size > MAX_CHARS:
            yield bundle
            bundle, count, size = [], 0, 0
        bundle.append((segment, records))
        count, size = count + len(records), size + its_size
    yield bundle


def _joined(bundle: list[Piece]) -> list[Record]:
    """Each record once. There are two of one when the catalogue was rebuilt after an interrupted rewrite."""
    records = [record for _, its_records in bundle for record in its_records]
    if bundle[0][0].kind == SegmentKind.JOURNAL:
        return list({(each["run_id"], each["attempt"], len(each["events"])): each for each in records}.values())
    distinct = {record["event_id"]: record for record in records}.values()
    return sorted(distinct, key=lambda record: (datetime.fromisoformat(record["created_at"]), record["position"]))
