"""Moves the calls and events of finished runs to the archive, reads them there, and brings them back for a retry."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from archive.cold.catalogue import days_ago, fill_objects, storing
from archive.cold.history import pending_decisions, read_segment
from archive.cold.messages import restore_question
from archive.cold.objects import Record, Unreadable, journal_record, to_journal, utc_day
from archive.models import MovedJournal, Segment, SegmentKind
from memory.jobs.job import UNFINISHED, Status
from memory.jobs.processes import stop_requested
from pipelines.models import Call, Event, Run
from pipelines.runs.control import retry_run
from pipelines.runs.traces import Trace, build_trace

WINDOW = 5000


def due_runs() -> QuerySet[Run]:
    runs = Run.objects.filter(finished_at__lte=days_ago(settings.CREWKEEP_RUN_RETENTION_DAYS), moved_journal=None)
    has_journal = Exists(Event.objects.filter(run=OuterRef("pk"))) | Exists(Call.objects.filter(run=OuterRef("pk")))
    return runs.filter(has_journal).exclude(status__in=UNFINISHED)


def move_journals() -> int:
    moved = 0
    for user, day, ids in _by_user_and_day():
        runs = (run for pk in ids for run in due_runs().filter(pk=pk).select_related("user"))
        for records in fill_objects(map(journal_record, runs)):
            with storing(user=user, kind=SegmentKind.JOURNAL, day=day, records=records) as segment:
                moved += take_over(segment, records)
            if stop_requested():
                return moved
    return moved


def take_over(segment: Segment, records: Sequence[Record]) -> int:
    """In a transaction, replace by the segment each journal that it holds whole. A run retried since is left alone."""
    taken = 0
    for record in records:
        runs = Run.objects.filter(pk=record["run_id"], user=segment.user_id, attempt=record["attempt"])
        run = runs.exclude(status__in=UNFINISHED).select_for_update(no_key=True).only("pk").first()
        if run and run.events.count() <= len(record["events"]) and run.calls.count() <= len(record["calls"]):
            MovedJournal.objects.update_or_create(run=run, defaults={"segment": segment})
            run.calls.all().delete()
            run.events.all().delete()
            run.updates.all().delete()
            run.knowledge_vectors.all().delete()
            taken += 1
    return taken


def whole_trace(run: Run) -> Trace:
    """The run's trace, in whichever tier its journal is."""
    # SQL is read first: a journal that leaves it meanwhile is in the archive by then.
    calls, events = list(run.calls.order_by("id")), list(run.events.order_by("id"))
    if record := _archived_record(run):
        calls, archived = to_journal(record, run=run)
        events = [*archived, *(event for event in events if not archived or event.created_at > archived[-1].created_at)]
    return build_trace(run, calls=calls, events=events)


@transaction.atomic
def retry(*, run: Run, max_tokens: int | None = None, deadline_seconds: float | None = None) -> Run:
    """Retry a run with its whole journal in SQL, so that no call is paid for twice."""
    bring_back(run)
    return retry_run(run=run, max_tokens=max_tokens, deadline_seconds=deadline_seconds)


@transaction.atomic
def bring_back(run: Run) -> None:
    """Return to SQL what a retry of the run needs: its question and its journal."""
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    if run.status not in (Status.FAILED, Status.CANCELLED):
        return
    restore_question(run)
    if record := _archived_record(run):
        calls, events = to_journal(record, run=run)
        Call.objects.bulk_create(calls)
        Event.objects.bulk_create(events)
        MovedJournal.objects.filter(run=run).delete()


def _archived_record(run: Run) -> Record | None:
    while True:
        decisions = pending_decisions(run.user_id)
        segment = Segment.objects.filter(journals__run=run).first()
        if segment is None:
            return None
        try:
            records = read_segment(segment, decisions, only=[run.pk])
        except Unreadable:
            # Otherwise it has just been rewritten.
            if Segment.objects.live().filter(pk=segment.pk).exists():
                raise
        else:
            # A run that was retried has a line for each time that it moved.
            its_own = (record for record in records if record["run_id"] == str(run.pk))
            return max(its_own, key=lambda record: (record["attempt"], len(record["events"])))


def _by_user_and_day() -> Iterator[tuple[User, date, list[UUID]]]:
    rows = due_runs().order_by("user", "created_at").values_list("user", "created_at", "pk")
    while window := list(rows[:WINDOW]):
        for (user_id, day), runs in groupby(window, key=lambda row: (row[0], utc_day(row[1]))):
            yield User.objects.get(pk=user_id), day, [pk for *_, pk in runs]
        if len(window) < WINDOW:
            return
