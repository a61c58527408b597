"""Lays a run's trace out as the rows of a waterfall chart."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _

from pipelines.models import Call
from pipelines.runs.traces import CallEntry, EventEntry, TaskEntry, Trace
from project.phrases import translated

MAX_TEXT = 20_000


@dataclass(frozen=True)
class Step:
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
    step: Step
    # Seconds since the first step, and the bar's place in percent of the whole run.
    offset: float
    left: float
    width: float


def steps_of(trace: Trace) -> list[PlacedStep]:
    steps = [step_of(entry) for _time, entry in trace.timeline]
    start = min((step.started_at for step in steps), default=trace.created_at)
    offsets = [(step.started_at - start).total_seconds() for step in steps]
    whole = max((offset + step.seconds for offset, step in zip(offsets, steps, strict=True)), default=0) or 1
    return [
        PlacedStep(step, offset, left=99 * offset / whole, width=max(99 * step.seconds / whole, 1))
        for offset, step in zip(offsets, steps, strict=True)
    ]


def step_of(entry: TaskEntry | CallEntry | EventEntry) -> Step:
    if isinstance(entry, EventEntry):
        alarming = entry.kind in {"recovered", "failed"}
        # Other details are names, or what a person wrote.
        detail = translated(entry.detail) if alarming or entry.kind == "model_retry" else entry.detail
        return Step("event", event_label(entry.kind), detail, entry.created_at, failed=alarming)
    seconds = (entry.finished_at - entry.started_at).total_seconds()
    if isinstance(entry, TaskEntry):
        return Step("task", _("Task"), entry.task, entry.started_at, seconds, texts=((_("Output"), entry.output),))
    return Step(
        entry.kind,
        str(Call.Kind(entry.kind).label),
        " · ".join(filter(None, [entry.name, entry.agent.strip()])),
        entry.started_at,
        seconds,
        tokens=entry.prompt_tokens + entry.completion_tokens,
        failed=entry.outcome != Call.Outcome.OK,
        texts=((_("Request"), readable(entry.request)), (_("Result"), readable(entry.result))),
    )


def event_label(kind: str) -> str:
    labels = {
        "started": _("Started"),
        "succeeded": _("Succeeded"),
        "failed": _("Failed"),
        "cancelled": _("Cancelled"),
        "paused": _("Paused"),
        "approved": _("Approved"),
        "rejected": _("Rejected"),
        "recovered": _("Recovered"),
        "retried": _("Retried"),
        "forked": _("Forked"),
        "handed_back": _("Handed back"),
        "step_started": _("Step started"),
    }
    return labels.get(kind, kind.replace("_", " ").capitalize())


def readable(value: Any) -> str:
    pieces = [value] if isinstance(value, str) else json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value)
    text = ""
    # A long run's prompts each hold all that came before, so only what is shown is written out.
    for piece in pieces:
        text += piece if isinstance(value, str) else piece.replace("\\n", "\n")
        if len(text) > MAX_TEXT:
            break
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
