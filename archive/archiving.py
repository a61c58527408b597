"""Moves data from SQL to storage. It may be interrupted anywhere, and the next run carries on.

1. An object holds one user's data, so erasure deletes whole objects.
2. An object counts only once it has been read back and its checksum is right.
3. Rows are deleted only after their object has been read back again, and their conversation is summarised.
4. An object never changes. Forgetting and compaction write a new one, then delete the old.
"""

from collections import Counter
from dataclasses import dataclass

from django.conf import settings
from django.db.models import QuerySet, Sum

from archive.cold.catalogue import archive_lock, days_ago, retire, sweep
from archive.cold.compaction import compact, count_small_objects
from archive.cold.journals import due_runs, move_journals
from archive.cold.messages import copy_messages, due_messages, due_traces, remove_messages
from archive.cold.objects import utc_day
from archive.cold.reconciliation import Adopted, adopt_objects
from archive.erasure.jobs import apply_ledger
from archive.forgetting.jobs import apply_forgettings
from archive.forgetting.old_runs import link_all_old_runs
from archive.models import Segment, SegmentKind, SegmentQuerySet
from memory.models import Memory, Message
from memory.recall.cache import SNAPSHOT_AFTER, cache
from memory.recall.embeddings import index_archive_later
from memory.recall.snapshots import prune_snapshots


@dataclass(frozen=True)
class Archived:
    # Chat messages that were copied to the archive, and that left SQL.
    archived: int
    removed: int
    # Agent traces and run journals that moved.
    traces: int
    journals: int
    # Objects that were deleted for their age.
    expired: int
    # How many fewer objects there are for joining small ones.
    compacted: int


def archive(*, dry_run: bool = False, wait: bool = False) -> Archived:
    if dry_run:
        return _plan()
    in_snapshots = _cold_records(Segment.objects.filter(user__memory__recall_index__snapshot__isnull=False))
    with archive_lock(wait=wait):
        apply_ledger()
        if not Segment.objects.exists():
            adopt_objects()
        sweep()
        unreadable = apply_forgettings()
        link_all_old_runs()
        archived = copy_messages(Message.objects.shown(), kind=SegmentKind.CHAT)
        copy_messages(due_traces(), kind=SegmentKind.TRACE)
        result = Archived(
            archived=archived,
            removed=remove_messages(due_messages(), unreadable=unreadable),
            traces=remove_messages(due_traces(), unreadable=unreadable),
            journals=move_journals(),
            expired=_expire(),
            compacted=compact(),
        )
        sweep()
    _index_for_recall(in_snapshots)
    if unreadable:
        raise unreadable[0]
    return result


def adopt() -> Adopted:
    """Rebuild the catalogue from storage, and copy again whatever SQL still has of a missing object."""
    with archive_lock(wait=True):
        apply_ledger()
        adopted = adopt_objects()
        apply_forgettings()
        sweep()
        prune_snapshots()
        copy_messages(Message.objects.shown(), kind=SegmentKind.CHAT)
        # Files of vectors may have been lost too. The job checks each, and embeds only what it lacks.
        Segment.objects.cold().update(embedder="")
    index_archive_later()
    return adopted


def _plan() -> Archived:
    return Archived(
        archived=Message.objects.shown().filter(copy=None).count(),
        removed=due_messages().count(),
        traces=due_traces().count(),
        journals=due_runs().count(),
        expired=_expired().count(),
        compacted=count_small_objects(),
    )


def _expired() -> QuerySet[Segment]:
    days = settings.CREWKEEP_ARCHIVE_RETENTION_DAYS
    if not days:
        return Segment.objects.none()
    # A message that is still in SQL would only be copied again.
    return Segment.objects.live().filter(day__lt=utc_day(days_ago(days)), copies=None)


def _expire() -> int:
    expired = list(_expired())
    for segment in expired:
        retire(segment)
    user_ids = {segment.user_id for segment in expired if segment.kind == SegmentKind.CHAT}
    for memory in Memory.objects.filter(user__in=user_ids):
        cache.purge(memory)
    return len(expired)


def _cold_records(segments: SegmentQuerySet) -> Counter[int]:
    return Counter(dict(segments.cold().values_list("user").annotate(Sum("count"))))


def _index_for_recall(in_snapshots: Counter[int]) -> None:
    """Queue the vectors that the archive lacks, and spare the next recall the reading of many new segments."""
    index_archive_later()
    for user_id, moved in (_cold_records(Segment.objects.all()) - in_snapshots).items():
        if moved >= SNAPSHOT_AFTER:
            cache.prepare(user_id=user_id)
