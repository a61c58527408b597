"""Runs: read-only, with their timeline and what a person can do about them."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from archive.cold.journals import retry, whole_trace
from memory.errors import Forbidden
from memory.jobs.job import Status
from memory.management.base import ResultEncoder
from pipelines.models import Call, Crew, Run
from pipelines.runs import approvals, control
from pipelines.runs.readings import check_replay
from pipelines.runs.tool_statistics import tool_statistics
from pipelines.runs.traces import CallEntry, EventEntry, TaskEntry, Trace
from project.admin.base import AdminPage, RecordAdmin, operator
from project.admin.diagram import diagram_of
from project.admin.fields import TypedFilter, UserFilter, job_status, text_area
from project.admin.operations import Operation, RowsForm, passes
from project.phrases import translated

MAX_TEXT = 20_000


class CrewFilter(TypedFilter):
    title = _("crew")
    parameter_name = "crew"


class ApproveForm(RowsForm):
    draft = text_area(_("Draft"), rows=10, required=False, disabled=True)
    comment = text_area(_("Comment"), rows=3, required=False, help_text=_("For a question, this is the answer."))
    # Ties the decision to the draft that was read.
    approval_id = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def prepare(self) -> None:
        if pending := approvals.pending_approval(self.rows[0]):
            self.initial = {"draft": pending.draft, "approval_id": pending.pk}


class RejectForm(ApproveForm):
    comment = text_area(_("Comment"), rows=3, help_text=_("Tell the agent what to change."))


class RetryForm(RowsForm):
    max_tokens = forms.IntegerField(
        label=_("Token budget"), min_value=0, required=False, help_text=_("Leave it empty to keep the run's own.")
    )


class ForkForm(RowsForm):
    task = forms.ChoiceField(label=_("After the task"))
    output = text_area(_("Edited output"), rows=8, required=False, help_text=_("Leave it empty to keep the output."))

    def prepare(self) -> None:
        tasks = self.rows[0].checkpoints.order_by("position").values_list("task", "task")
        self.fields["task"] = forms.ChoiceField(label=self.fields["task"].label, choices=list(tasks))


def _is_waiting(run: Run) -> bool:
    return run.status == Status.WAITING


def _may_retry(run: Run) -> bool:
    return passes(control.check_retry, run) and (bool(run.cleared) or passes(check_replay, run))


def _may_fork(run: Run) -> bool:
    return run.checkpoints.exists() and passes(control.check_fork, run)


@admin.register(Run)
class RunAdmin(RecordAdmin):
    list_display = ["crew", "user", "standing", "created_at", "seconds", "tokens", "attempt"]
    list_filter = ["status", UserFilter, CrewFilter, "origin"]
    search_fields = ["id__startswith", "key__exact"]
    search_help_text = _("The start of a run's id, or its idempotency key.")
    ordering = ["-created_at"]
    prefetch = ("user",)
    fields = ["standing", "user", "created_at", "seconds", "tokens", "conversation", "origin", "parent"]
    detail_template = "admin/crewkeep/run.html"
    actions = ["approve", "reject", "cancel", "retry", "fork"]

    @admin.display(description=_("status"))
    def standing(self, run: Run) -> str:
        return job_status(run)

    @admin.display(description=_("seconds"))
    def seconds(self, run: Run) -> str:
        if run.started_at and run.finished_at:
            return f"{(run.finished_at - run.started_at).total_seconds():.1f}"
        return self.get_empty_value_display()

    @admin.display(description=_("tokens used"))
    def tokens(self, run: Run) -> int:
        return run.usage.total_tokens

    def has_decide_permission(self, request: HttpRequest) -> bool:
        return self.has_operate_permission(request) or Crew.objects.filter(approvers__user=operator(request)).exists()

    def decider(self, request: HttpRequest, run: Run) -> User:
        """An approver needs no right to change runs, and has none over the crews of other groups."""
        if not (self.has_operate_permission(request) or approvals.approvers_of(run)):
            raise Forbidden(_("You may not decide for this crew."))
        approvals.check_decider(run, operator(request))
        return operator(request)

    def offers(self, request: HttpRequest, name: str, row: Run) -> bool:
        is_decision = name in ("approve", "reject")
        return super().offers(request, name, row) and (not is_decision or passes(self.decider, request, row))

    def details(self, request: HttpRequest, run: Run) -> dict[str, Any]:
        trace = whole_trace(run)
        return {
            "trace": trace,
            "diagram": diagram_of(run.steps, trace),
            "steps": _steps_of(trace),
            "inputs": run.inputs.items(),
            "files": run.artifacts.all(),
        }

    @AdminPage(_("Export"), of_row=True)
    def export(self, request: HttpRequest, run: Run) -> HttpResponse:
        headers = {"Content-Disposition": f'attachment; filename="run-{run.pk}.json"'}
        return JsonResponse(whole_trace(run), ResultEncoder, safe=False, headers=headers)

    @AdminPage(_("Tool statistics"))
    def tools(self, request: HttpRequest) -> HttpResponse:
        return self.render(
            request,
            "tools",
            _("Tool statistics"),
            statistics=tool_statistics(self.get_queryset(request).prefetch_related(None)),
        )

    @Operation(_("Approve"), "decide", form=ApproveForm, offered=_is_waiting, single=True)
    def approve(self, request: HttpRequest, run: Run, draft: str, **decision: Any) -> None:
        approvals.approve(run=run, by=self.decider(request, run), **decision)

    @Operation(_("Reject"), "decide", form=RejectForm, offered=_is_waiting, single=True)
    def reject(self, request: HttpRequest, run: Run, draft: str, **decision: Any) -> None:
        approvals.reject(run=run, by=self.decider(request, run), **decision)

    @Operation(_("Cancel"), warning=_("These runs make no further call."), offered=lambda run: not run.is_finished)
    def cancel(self, request: HttpRequest, run: Run) -> None:
        control.cancel_run(run=run)

    @Operation(_("Retry"), form=RetryForm, offered=_may_retry)
    def retry(self, request: HttpRequest, run: Run, max_tokens: int | None) -> None:
        retry(run=run, max_tokens=max_tokens)

    @Operation(_("Fork"), "create", form=ForkForm, offered=_may_fork, single=True)
    def fork(self, request: HttpRequest, run: Run, task: str, output: str) -> Run:
        return control.fork_run(run=run, task=task, output=output or None)


@dataclass(frozen=True)
class TimelineStep:
    kind: str
    label: str
    name: str
    started_at: datetime
    seconds: float = 0
    tokens: int = 0
    failed: bool = False
    # Pairs of a heading and a text, shown when the row is opened.
    texts: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class PlacedStep:
    step: TimelineStep
    # Seconds since the first step, and the bar's place in percent of the whole run.
    offset: float
    left: float
    width: float


def _steps_of(trace: Trace) -> list[PlacedStep]:
    """The trace as the rows of a waterfall chart."""
    steps = [_step_of(entry) for _time, entry in trace.timeline]
    start = min((step.started_at for step in steps), default=trace.created_at)
    offsets = [(step.started_at - start).total_seconds() for step in steps]
    whole = max((offset + step.seconds for offset, step in zip(offsets, steps, strict=True)), default=0) or 1
    return [
        PlacedStep(step, offset, left=99 * offset / whole, width=max(99 * step.seconds / whole, 1))
        for offset, step in zip(offsets, steps, strict=True)
    ]


def _step_of(entry: TaskEntry | CallEntry | EventEntry) -> TimelineStep:
    if isinstance(entry, EventEntry):
        alarming = entry.kind in {"recovered", "failed"}
        # Other details are names, or what a person wrote.
        detail = translated(entry.detail) if alarming or entry.kind == "model_retry" else entry.detail
        return TimelineStep("event", _event_label(entry.kind), detail, entry.created_at, failed=alarming)
    seconds = (entry.finished_at - entry.started_at).total_seconds()
    if isinstance(entry, TaskEntry):
        return TimelineStep(
            "task", gettext("Task"), entry.task, entry.started_at, seconds, texts=((gettext("Output"), entry.output),)
        )
    return TimelineStep(
        entry.kind,
        str(Call.Kind(entry.kind).label),
        " · ".join(filter(None, [entry.name, entry.agent.strip()])),
        entry.started_at,
        seconds,
        tokens=entry.prompt_tokens + entry.completion_tokens,
        failed=entry.outcome != Call.Outcome.OK,
        texts=((gettext("Request"), _as_text(entry.request)), (gettext("Result"), _as_text(entry.result))),
    )


def _event_label(kind: str) -> str:
    labels = {
        "started": gettext("Started"),
        "succeeded": gettext("Succeeded"),
        "failed": gettext("Failed"),
        "cancelled": gettext("Cancelled"),
        "paused": gettext("Paused"),
        "approved": gettext("Approved"),
        "rejected": gettext("Rejected"),
        "recovered": gettext("Recovered"),
        "retried": gettext("Retried"),
        "forked": gettext("Forked"),
        "handed_back": gettext("Handed back"),
        "step_started": gettext("Step started"),
    }
    return labels.get(kind, kind.replace("_", " ").capitalize())


def _as_text(value: Any) -> str:
    pieces = [value] if isinstance(value, str) else json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value)
    text = ""
    # A long run's prompts each hold all that came before, so only what is shown is written out.
    for piece in pieces:
        text += piece if isinstance(value, str) else piece.replace("\\n", "\n")
        if len(text) > MAX_TEXT:
            break
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
