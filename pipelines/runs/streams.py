"""A run's stream, as its owner reads it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Subquery

from pipelines.models import Run, Update
from pipelines.runs.readings import saw_barred_clause
from pipelines.runs.traces import TaskEntry, approval_entry, copy_of

PAGE = 500


@dataclass(frozen=True)
class News:
    id: int
    kind: str
    data: Any


@dataclass(frozen=True)
class StreamPage:
    news: list[News]
    # Where the next page starts.
    last_id: int
    has_more: bool


def read_stream(run: Run, *, after: int) -> StreamPage:
    """The run must have been read before this. If it had ended by then, nothing is missing from the last page."""
    updates = list(run.updates.filter(id__gt=after).order_by("id")[:PAGE])
    news = list(_news(run, updates))
    return StreamPage(news, last_id=updates[-1].pk if updates else after, has_more=len(updates) == PAGE)


def states_of(run_ids: Sequence[UUID]) -> dict[UUID, tuple[str, int]]:
    """For each run, its status and the id of its last update."""
    last = Update.objects.filter(run=OuterRef("pk")).order_by("-id").values("id")[:1]
    rows = Run.objects.filter(pk__in=run_ids).values_list("pk", "status", Subquery(last))
    return {pk: (status, last_id or 0) for pk, status, last_id in rows}


def _news(run: Run, updates: list[Update]) -> Iterator[News]:
    # A run's results stay its user's. What a model wrote on the way may quote more of a clause than they do.
    hides_text = any(update.kind == Update.Kind.TEXT for update in updates) and saw_barred_clause(run)
    for update in updates:
        data = None if update.kind == Update.Kind.TEXT and hides_text else _data_of(run, update)
        if data is not None:
            yield News(update.pk, update.kind, data)


def _data_of(run: Run, update: Update) -> Any:
    """None if its row has been replaced since. A later update then names the new one."""
    if update.kind == Update.Kind.TASK:
        checkpoint = run.checkpoints.filter(pk=update.data["row"]).first()
        return checkpoint and copy_of(checkpoint, TaskEntry)
    if update.kind == Update.Kind.APPROVAL:
        approval = run.approvals.filter(pk=update.data["row"]).first()
        return approval and approval_entry(approval)
    return update.data
