from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError

from archive.cold import journals
from memory.chats.conversations import get_conversation
from memory.jobs.job import Status
from pipelines.models import Approval, Call, Run
from pipelines.runs import approvals, control
from pipelines.runs.crews import ASSISTANT, list_crews
from pipelines.runs.readings import saw_barred_clause
from pipelines.runs.submission import find_run, submit, submit_each, visible_runs
from pipelines.runs.traces import (
    ApprovalEntry,
    CallEntry,
    Listing,
    Outcome,
    TaskEntry,
    Trace,
    approval_entry,
    copy_of,
    listing_of,
    outcome_of,
)
from project.api.callers import ApiRequest, BearerToken, SessionLogin
from project.api.openapi import EVENT_STREAM
from project.api.shapes import IDEMPOTENCY_KEY, Body, Page, Paging
from project.api.waiting import WAIT, once_settled
from project.server.rates import count_run
from project.streams import run_stream

router = Router(tags=["Runs"])

MANAGE = "pipelines.change_run"
INSPECT = "pipelines.view_run"
AFTER: Any = Query("", description="An event's id, for a client that cannot send `Last-Event-ID`.")


class CrewOut(Schema):
    name: str
    required_inputs: list[str]


@dataclass(frozen=True)
class RunEvent:
    at: datetime
    kind: str
    detail: str


@dataclass(frozen=True)
class Asking(ApprovalEntry):
    run: UUID
    crew: str
    user: str


class Limits(Body):
    max_tokens: int | None = Field(default=None, ge=0, description="0 is no limit.")
    deadline_seconds: float | None = Field(default=None, ge=0, description="0 is no limit.")

    def check_for(self, user: User) -> None:
        """The operator's defaults are ceilings, except for those who may manage runs."""
        ceilings = {
            "max_tokens": settings.CREWKEEP_RUN_MAX_TOKENS,
            "deadline_seconds": settings.CREWKEEP_RUN_DEADLINE_SECONDS,
        }
        for name, ceiling in ceilings.items():
            asked = getattr(self, name)
            if ceiling and asked is not None and not 0 < asked <= ceiling and not user.has_perm(MANAGE):
                raise HttpError(403, f"{name} may be at most {ceiling:,}. Lifting that needs the permission {MANAGE}.")


class SubmissionIn(Limits):
    crew: str = Field(description="The name of a registered crew.", examples=["sales-analysis"])
    inputs: dict[str, Any] | list[dict[str, Any]] = Field(
        {}, description="A list makes one run for each item.", examples=[{"figures": "North 120, South 95"}]
    )
    session: str = Field("", description="The conversation that the run belongs to.")
    follow_ups: list[str] = Field([], description="Crews to run next, each with the output of the one before.")


class DecisionIn(Body):
    comment: str = ""
    approval_id: int | None = Field(
        default=None, description="The draft that was read, so that no later one is decided."
    )


class Fork(Body):
    task: str = Field(description="The name or number of the last finished task to keep.")
    output: str | None = Field(default=None, description="Replaces that task's output.")


SAME_LIMITS, NO_COMMENT = Limits(), DecisionIn()


@router.get("/crews", response=Page[CrewOut])
def list_registered_crews(request: ApiRequest, paging: Query[Paging]) -> Any:
    """Registering a crew runs its code, so only `crewkeep add_crew` can do that."""
    return paging.of(list_crews())


@router.post("/runs", response={200: Outcome | list[Outcome], 202: Outcome | list[Outcome]})
def submit_run(request: ApiRequest, body: SubmissionIn, key: str = IDEMPOTENCY_KEY, wait: float = WAIT) -> Any:
    body.check_for(request.auth)
    is_list = isinstance(body.inputs, list)
    count_run(request.auth, len(body.inputs) if is_list else 1)
    with transaction.atomic():
        conversation = get_conversation(user=request.auth, session=body.session) if body.session else None
        asked = {"user": request.auth, "conversation": conversation, "key": key, **body.model_dump(exclude={"session"})}
        runs = submit_each(**asked) if is_list else [submit(**asked)]
    return once_settled(request, runs, wait, lambda: list(map(outcome_of, runs)) if is_list else outcome_of(runs[0]))


@router.get("/runs", response=Page[Listing])
def list_runs(request: ApiRequest, paging: Query[Paging], status: Status | None = None, crew: str = "") -> Any:
    """Newest first."""
    wanted = {field: value for field, value in {"status": status, "crew": crew}.items() if value}
    return paging.of(visible_runs(user=request.auth).filter(**wanted).defer("inputs", "output", "data"), listing_of)


@router.get("/runs/{uuid:run_id}", response=Outcome)
def get_run(request: ApiRequest, run_id: UUID, wait: float = WAIT) -> Any:
    run = find_run(run_id, user=request.auth)
    return once_settled(request, [run], wait, lambda: outcome_of(run))


@router.get("/runs/{uuid:run_id}/events", response=Page[RunEvent])
def list_run_events(request: ApiRequest, run_id: UUID, paging: Query[Paging]) -> Any:
    """Changes of status, finished calls and finished tasks, oldest first. To follow a run, raise `offset`."""
    return paging.of(events_of(journals.whole_trace(find_run(run_id, user=request.auth))))


@router.get("/runs/{uuid:run_id}/stream", auth=[BearerToken(), SessionLogin()], openapi_extra=EVENT_STREAM)
def stream_run(request: ApiRequest, run_id: UUID, after: str = AFTER) -> Any:
    """Server-sent events, from the run's start or from `Last-Event-ID`, up to its end."""
    return run_stream(request, find_run(run_id, user=request.auth))


@router.get("/runs/{uuid:run_id}/tasks", response=Page[TaskEntry])
def list_run_tasks(request: ApiRequest, run_id: UUID, paging: Query[Paging]) -> Any:
    """The output of each finished task or Flow step."""
    finished = find_run(run_id, user=request.auth).checkpoints.order_by("position", "id")
    return paging.of(finished, lambda checkpoint: copy_of(checkpoint, TaskEntry))


@router.get("/runs/{uuid:run_id}/trace", response=Trace)
def get_run_trace(request: ApiRequest, run_id: UUID) -> Any:
    """Its tasks, calls, events and approvals. Prompts and the results of tools need `pipelines.view_run`."""
    run = find_run(run_id, user=request.auth)
    trace = journals.whole_trace(run)
    if saw_barred_clause(run):
        return replace(trace, calls=tuple(replace(call, request=None, result=None) for call in trace.calls))
    if request.auth.has_perm(INSPECT):
        return trace
    return replace(trace, calls=tuple(as_its_user_sees(call, run) for call in trace.calls))


@router.post("/runs/{uuid:run_id}/cancel", response=Outcome)
def cancel_run(request: ApiRequest, run_id: UUID) -> Any:
    return outcome_of(control.cancel_run(run=find_run(run_id, user=request.auth)))


@router.post("/runs/{uuid:run_id}/retry", response=Outcome)
def retry_run(request: ApiRequest, run_id: UUID, body: Limits = SAME_LIMITS) -> Any:
    """Go on with a failed or cancelled run from its journal."""
    run = find_run(run_id, user=request.auth)
    body.check_for(request.auth)
    count_run(request.auth)
    journals.retry(run=run, **body.given())
    return outcome_of(run)


@router.get("/approvals", response=Page[Asking])
def list_approvals(request: ApiRequest, paging: Query[Paging]) -> Any:
    """The drafts and questions that wait for this user, oldest first: their own, and those put to their groups."""
    return paging.of(approvals.waiting_for(request.auth), asking_of)


@router.post("/runs/{uuid:run_id}/approve", response=Outcome)
def approve_run(request: ApiRequest, run_id: UUID, body: DecisionIn = NO_COMMENT) -> Any:
    """Accept the draft. For a question, the comment is the answer."""
    run = approvals.find_run_to_decide(run_id, user=request.auth)
    approvals.approve(run=run, by=request.auth, **body.model_dump())
    return outcome_for(request.auth, run)


@router.post("/runs/{uuid:run_id}/reject", response=Outcome)
def reject_run(request: ApiRequest, run_id: UUID, body: DecisionIn) -> Any:
    """Have the agent redo its draft. The comment says what to change."""
    run = approvals.find_run_to_decide(run_id, user=request.auth)
    approvals.reject(run=run, by=request.auth, **body.model_dump())
    return outcome_for(request.auth, run)


@router.post("/runs/{uuid:run_id}/fork", response={202: Outcome})
def fork_run(request: ApiRequest, run_id: UUID, body: Fork) -> Any:
    run = find_run(run_id, user=request.auth)
    count_run(request.auth)
    return outcome_of(control.fork_run(run=run, **body.given()))


def asking_of(approval: Approval) -> Asking:
    run = approval.run
    return Asking(**vars(approval_entry(approval)), run=run.pk, crew=run.crew, user=run.user.username)


def outcome_for(user: User, run: Run) -> Outcome:
    """An approver sees the drafts of another's run, and none of its results."""
    outcome = outcome_of(run)
    return outcome if run.user == user else replace(outcome, output="", data=None, error="", artifacts=())


def as_its_user_sees(call: CallEntry, run: Run) -> CallEntry:
    """What a crew's models wrote and asked of tools. The rest may hold team memory, or an unchecked answer."""
    is_crews_reply = call.kind == Call.Kind.MODEL and run.crew != ASSISTANT
    request = call.request if call.kind == Call.Kind.TOOL else None
    return replace(call, request=request, result=call.result if is_crews_reply else None)


def events_of(trace: Trace) -> list[RunEvent]:
    """Without the prompts, which hold a crew's instructions and team memory. Operators read those in the admin."""
    events = [
        *(RunEvent(event.created_at, event.kind, event.detail) for event in trace.events),
        *(RunEvent(call.finished_at, f"{call.kind}_call", call.name) for call in trace.calls if call.kind != "value"),
        *(RunEvent(task.finished_at, "task_finished", task.task) for task in trace.tasks),
    ]
    return sorted(events, key=lambda event: event.at)
