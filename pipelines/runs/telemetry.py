"""A run as an OpenTelemetry trace, in the conventions for generative AI.

The spans are made from the journal once the run has ended. So tracing costs a run nothing, a trace is whole however
many processes died under it, and a replayed call is not counted twice.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from more_itertools import chunked
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from memory.jobs.connections import without_connection
from memory.jobs.lease import Lease
from memory.version import VERSION
from pipelines.journal.calls import whole_requests
from pipelines.models import Call, Checkpoint, Event, Run, TraceExport

ENDINGS = ("succeeded", "failed", "cancelled")
# With their text, all the spans of a long run would be more than a collector takes at once.
SPANS_A_REQUEST = 32

Attributes = dict[str, Any]


def export(lease: Lease[TraceExport]) -> None:
    if not settings.CREWKEEP_TRACES_URL:
        lease.fail("CREWKEEP_TRACES_URL is not set for this worker.")
        return
    spans = list(spans_of(lease.job.run, until=lease.job.created_at))
    if not spans:
        lease.fail("The run's journal moved to the archive before the collector could be reached.")
        return
    exporter = OTLPSpanExporter(endpoint=settings.CREWKEEP_TRACES_URL)
    with without_connection():
        is_sent = all(exporter.export(some) is SpanExportResult.SUCCESS for some in chunked(spans, SPANS_A_REQUEST))
        exporter.shutdown()
    if is_sent:
        lease.finish(error="")
    else:
        lease.try_later("The collector did not take the trace. The worker's log has the cause.")


def spans_of(run: Run, *, until: datetime) -> Iterator[trace.ReadableSpan]:
    """From the run's start, or from its last retry, to the end that it had reached by then."""
    events = list(run.events.filter(created_at__lte=until).order_by("id"))
    if not events:
        return
    retries = [position for position, event in enumerate(events) if event.kind == "retried"]
    events = events[retries[-1] :] if retries else events
    since = events[0].created_at if retries else run.created_at
    ending = next(event for event in reversed(events) if event.kind in ENDINGS)

    spans = Spans(run, service_resource(), root=f"run {ending.pk}")
    tasks = run.checkpoints.filter(finished_at__range=(since, until)).order_by("position", "id")
    calls = [pair for pair in whole_requests(run.calls.order_by("id")) if since <= pair[0].finished_at <= until]
    yield spans.of_run(since, events, ending)
    yield from map(spans.of_task, tasks)
    task_ids = {task.task: f"task {task.pk}" for task in tasks}
    for call, request in calls:
        if call.kind != Call.Kind.VALUE:
            # A task that did not finish has no span.
            parent = task_ids.get(call.task) or task_ids.get(call.task.partition("/")[0], spans.root)
            yield spans.of_call(call, request, parent)


def service_resource() -> Resource:
    """OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES win over the defaults."""
    found = Resource.create({"service.version": VERSION})
    is_unnamed = found.attributes["service.name"].startswith("unknown_service")
    return found.merge(Resource({"service.name": "crewkeep"})) if is_unnamed else found


@dataclass(frozen=True)
class Spans:
    """Ids follow from the rows, so a span that is sent twice is the same span. The trace's id is the run's."""

    run: Run
    resource: Resource
    root: str

    def of_run(self, since: datetime, events: Sequence[Event], ending: Event) -> trace.ReadableSpan:
        run = self.run
        attributes = {
            "gen_ai.workflow.name": run.crew,
            "gen_ai.conversation.id": run.conversation_id and str(run.conversation_id),
            "user.id": str(run.user_id),
            "crewkeep.run.id": str(run.pk),
            "crewkeep.run.status": ending.kind,
            "error.type": "run_failed" if ending.kind == "failed" else None,
        }
        output = [assistant_message({"text": run.output})] if ending.kind == "succeeded" else None
        attributes |= text({"crewkeep.run.inputs": run.inputs, "gen_ai.output.messages": output})
        happenings = [
            trace.Event(event.kind, text({"detail": event.detail or None}), nanoseconds(event.created_at))
            for event in events
        ]
        times = since, ending.created_at
        return self.span("invoke_workflow", run.crew, self.root, None, times, attributes, events=happenings)

    def of_task(self, task: Checkpoint) -> trace.ReadableSpan:
        # An agent's role counts as text, because a crew may fill it in from the run's inputs.
        words = {"gen_ai.agent.name": task.agent, "gen_ai.output.messages": [assistant_message({"text": task.output})]}
        attributes = {"crewkeep.task.name": task.task} | text(words)
        times = task.started_at, task.finished_at
        return self.span("invoke_agent", task.task, f"task {task.pk}", self.root, times, attributes)

    def of_call(self, call: Call, request: Any, parent: str) -> trace.ReadableSpan:
        name, kind = call.name, SpanKind.INTERNAL
        attributes: Attributes
        if call.kind == Call.Kind.MODEL:
            operation, kind, attributes = "chat", SpanKind.CLIENT, chat_attributes(call, request)
        elif call.kind == Call.Kind.TOOL:
            # A model can make up a tool's name from anything that it has read.
            name = call.name if call.outcome != Call.Outcome.INVALID or call.name in self.run.tools else "unknown"
            operation, attributes = "execute_tool", {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
            attributes |= text({"gen_ai.tool.call.arguments": request, "gen_ai.tool.call.result": call.result})
        else:
            name = call.name if call.kind == Call.Kind.SEARCH else "memory"
            operation, attributes = "retrieval", {"gen_ai.data_source.id": name}
            attributes |= text({"gen_ai.retrieval.query.text": request, "gen_ai.retrieval.documents": call.result})
        attributes["crewkeep.attempt"] = call.attempt
        attributes["error.type"] = None if call.outcome == Call.Outcome.OK else call.outcome
        times = call.started_at, call.finished_at
        return self.span(operation, name, f"call {call.pk}", parent, times, attributes, kind=kind)

    def span(
        self,
        operation: str,
        subject: str,
        id: str,
        parent: str | None,
        times: tuple[datetime, datetime],
        attributes: Attributes,
        **options: Any,
    ) -> trace.ReadableSpan:
        attributes = {name: value for name, value in attributes.items() if value is not None}
        return trace.ReadableSpan(
            name=f"{operation} {subject}",
            context=self.context(id),
            parent=self.context(parent) if parent else None,
            resource=self.resource,
            instrumentation_scope=InstrumentationScope("crewkeep", VERSION),
            attributes={"gen_ai.operation.name": operation, **attributes},
            status=Status(StatusCode.ERROR if "error.type" in attributes else StatusCode.UNSET),
            start_time=nanoseconds(times[0]),
            end_time=nanoseconds(times[1]),
            **options,
        )

    def context(self, id: str) -> SpanContext:
        span_id = int.from_bytes(hashlib.sha256(f"{self.run.pk} {id}".encode()).digest()[:8])
        return SpanContext(self.run.pk.int, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def chat_attributes(call: Call, request: Any) -> Attributes:
    # Forgetting blanks a call's request and result.
    messages = request.get("messages", []) if isinstance(request, dict) else []
    has_reply = call.outcome == Call.Outcome.OK and isinstance(call.result, dict)
    words = {
        "gen_ai.agent.name": call.agent,
        "gen_ai.input.messages": list(map(input_message, messages)),
        "gen_ai.output.messages": [assistant_message(call.result)] if has_reply else None,
    }
    return text(words) | {
        # The convention's name for the protocol, which is known of the configured model alone.
        "gen_ai.provider.name": "openai" if settings.CREWKEEP_LLM_MODEL.endswith(call.name) else None,
        "gen_ai.request.model": call.name,
        "gen_ai.usage.input_tokens": call.prompt_tokens,
        "gen_ai.usage.output_tokens": call.completion_tokens,
    }


def input_message(message: dict[str, Any]) -> dict[str, Any]:
    if message.get("role") == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": message.get("content")}]
    else:
        parts = parts_of(message.get("content"), message.get("tool_calls"))
    return {"role": message.get("role"), "parts": parts}


def assistant_message(reply: dict[str, Any]) -> dict[str, Any]:
    tool_calls = reply.get("tool_calls")
    content = None if tool_calls else reply.get("text", reply)
    finish_reason = "tool_call" if tool_calls else "stop"
    return {"role": "assistant", "parts": parts_of(content, tool_calls), "finish_reason": finish_reason}


def parts_of(content: Any, tool_calls: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [{"type": "text", "content": as_text(content)}] if content else []
    return parts + [
        {"type": "tool_call", "id": call.get("id"), **call.get("function", {})} for call in tool_calls or []
    ]


def text(attributes: Attributes) -> Attributes:
    """Whatever may hold a person's words goes through here."""
    if not settings.CREWKEEP_TRACES_TEXT:
        return {}
    return {name: as_text(value) for name, value in attributes.items() if value}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
