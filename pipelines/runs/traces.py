"""A run and everything that happened in it, as plain data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeVar
from uuid import UUID

from pipelines.journal.calls import whole_requests
from pipelines.models import Approval, Call, Checkpoint, Event, Run, Usage
from pipelines.runs.approvals import pending_approval

T = TypeVar("T")

TRACE_FORMAT = 1


@dataclass(frozen=True)
class ArtifactEntry:
    name: str
    key: str
    content_type: str
    size: int


@dataclass(frozen=True)
class ApprovalEntry:
    id: int
    kind: str
    task: str
    draft: str
    outcomes: list[str]
    decision: str
    comment: str
    decided_by: str | None
    created_at: datetime
    decided_at: datetime | None


@dataclass(frozen=True)
class TaskEntry:
    position: int
    task: str
    agent: str
    output: str
    data: Any
    edited: bool
    started_at: datetime
    finished_at: datetime


@dataclass(frozen=True)
class CallEntry:
    kind: str
    name: str
    task: str
    agent: str
    request: Any
    result: Any
    outcome: str
    discarded: bool
    prompt_tokens: int
    completion_tokens: int
    attempt: int
    started_at: datetime
    finished_at: datetime


@dataclass(frozen=True)
class EventEntry:
    kind: str
    detail: str
    attempt: int
    created_at: datetime


@dataclass(frozen=True)
class Listing:
    run: UUID
    crew: str
    user: str
    status: str
    error: str
    usage: Usage
    created_at: datetime
    finished_at: datetime | None


@dataclass(frozen=True)
class Outcome(Listing):
    output: str
    data: Any
    artifacts: tuple[ArtifactEntry, ...]
    # The draft that a waiting run waits on.
    approval: ApprovalEntry | None
    # The run that this one started as its follow-up.
    follow_up: UUID | None


@dataclass(frozen=True)
class Trace(Outcome):
    format: int
    key: str
    inputs: dict[str, Any]
    origin: str
    parent: UUID | None
    version: str
    definition: str
    attempt: int
    max_tokens: int | None
    deadline: datetime | None
    started_at: datetime | None
    tasks: tuple[TaskEntry, ...]
    calls: tuple[CallEntry, ...]
    events: tuple[EventEntry, ...]
    approvals: tuple[ApprovalEntry, ...]

    @property
    def timeline(self) -> list[tuple[datetime, TaskEntry | CallEntry | EventEntry]]:
        """Calls at their start, and tasks at their end, after their calls."""
        moments: list[tuple[datetime, TaskEntry | CallEntry | EventEntry]] = [
            *((event.created_at, event) for event in self.events),
            *((call.started_at, call) for call in self.calls),
            *((task.finished_at, task) for task in self.tasks),
        ]
        return sorted(moments, key=lambda moment: moment[0])


def listing_of(run: Run) -> Listing:
    return copy_of(run, Listing, run=run.pk, user=run.user.username)


def outcome_of(run: Run) -> Outcome:
    pending = pending_approval(run)
    return copy_of(
        run,
        Outcome,
        **vars(listing_of(run)),
        artifacts=tuple(copy_of(artifact, ArtifactEntry) for artifact in run.artifacts.order_by("created_at")),
        approval=approval_entry(pending) if pending else None,
        follow_up=run.children.filter(origin=Run.Origin.FOLLOW_UP).values_list("pk", flat=True).first(),
    )


def trace_of(run: Run) -> Trace:
    return build_trace(run, calls=run.calls.order_by("id"), events=run.events.order_by("id"))


def build_trace(run: Run, *, calls: Iterable[Call], events: Iterable[Event]) -> Trace:
    """The calls and events need not be in the database, so an archived run reads like any other."""
    checkpoints: Iterable[Checkpoint] = run.checkpoints.order_by("position", "id")
    approvals = tuple(map(approval_entry, run.approvals.select_related("decided_by").order_by("id")))
    return copy_of(
        run,
        Trace,
        **vars(outcome_of(run)),
        format=TRACE_FORMAT,
        parent=run.parent_id,
        tasks=tuple(copy_of(checkpoint, TaskEntry) for checkpoint in checkpoints),
        calls=tuple(copy_of(call, CallEntry, request=request) for call, request in whole_requests(calls)),
        events=tuple(event_entries(events, [each for each in approvals if each.created_at >= run.created_at])),
        approvals=approvals,
    )


def event_entries(events: Iterable[Event], approvals: Iterable[ApprovalEntry]) -> Iterator[EventEntry]:
    """Who decided is read from the approval, so that erasing that person takes their name off the timeline too."""
    decisions = (approval for approval in approvals if approval.decision != Approval.Decision.PENDING)
    for event in events:
        approval = next(decisions, None) if event.kind in Approval.Decision.values else None
        detail = ": ".join(filter(None, [approval.decided_by, approval.comment])) if approval else event.detail
        yield copy_of(event, EventEntry, detail=detail)


def approval_entry(approval: Approval) -> ApprovalEntry:
    return copy_of(approval, ApprovalEntry, decided_by=approval.decided_by and approval.decided_by.username)


def copy_of(row: object, entry: type[T], /, **given: Any) -> T:
    """Fill the dataclass's other fields from the row's attributes of the same names."""
    names = [field.name for field in fields(entry) if field.name not in given]  # type: ignore[arg-type]
    return entry(**given, **{name: getattr(row, name) for name in names})
