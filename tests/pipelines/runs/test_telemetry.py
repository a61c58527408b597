import json
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from archive.archiving import archive
from archive.erasure.jobs import erase_user
from memory.jobs import wait_for
from memory.jobs.worker import drain, work
from pipelines.models import Run, TraceExport
from pipelines.runs.control import retry_run
from project.health.views import usage_metrics
from tests.support.assistant import DOWN, LEAVE, Assistant
from tests.support.chat_server import ToolCall
from tests.support.webhook import Webhook

WORD = "zebrafinch"
ERROR = 2


@pytest.fixture
def collector(settings):
    with Webhook() as server:
        settings.CREWKEEP_TRACES_URL = server.url
        yield server


@pytest.fixture
def assistant(chat_model, transactional_db):
    made = Assistant(chat_model)
    made.load()
    return made


def spans_at(collector):
    drain()
    requests = [ExportTraceServiceRequest.FromString(each.body) for each in collector.accepted]
    return [span for each in requests for resource in each.resource_spans for span in resource.scope_spans[0].spans]


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_a_crew_is_one_trace_of_its_tasks_model_calls_and_tools(collector, add_shape, run_crew):
    run = run_crew(add_shape("plain"), {"topic": WORD})

    root, *spans = spans_at(collector)

    by_id = {span.span_id: span for span in [root, *spans]}
    shape = Counter((by_id[span.parent_span_id].name.split()[0], span.name.split()[0]) for span in spans)
    assert shape == {
        ("invoke_workflow", "invoke_agent"): run.checkpoints.count(),
        ("invoke_agent", "chat"): run.model_calls,
        ("invoke_agent", "execute_tool"): run.tool_calls,
    }
    assert (root.name, {span.trace_id for span in by_id.values()}) == ("invoke_workflow plain", {run.pk.bytes})
    assert sum(attributes(span).get("gen_ai.usage.input_tokens", 0) for span in spans) == run.prompt_tokens
    assert "tally" in {attributes(span).get("gen_ai.tool.name") for span in spans}
    assert all(root.start_time_unix_nano < span.end_time_unix_nano < root.end_time_unix_nano for span in spans)
    assert not any(WORD.encode() in request.body for request in collector.requests)


@pytest.mark.parametrize("with_text", [False, True])
def test_text_is_sent_only_when_asked_for(collector, assistant, user, settings, with_text):
    settings.CREWKEEP_TRACES_TEXT = with_text
    tools = [ToolCall("recall", {"query": WORD}), ToolCall(WORD)]
    assistant.ask(user, f"How much leave do I get for my {WORD}?", *tools, ("Employees get 20 days.", LEAVE))

    spans = spans_at(collector)

    sent = b"".join(request.body for request in collector.requests)
    assert [word.encode() in sent for word in (WORD, LEAVE, "20 days")] == [with_text] * 3
    assert {"chat", "execute_tool", "retrieval"} <= {attributes(span)["gen_ai.operation.name"] for span in spans}
    if with_text:
        chat = [attributes(span) for span in spans if span.name.startswith("chat")][1]
        parts = [part for message in json.loads(chat["gen_ai.input.messages"]) for part in message["parts"]]
        assert {part["type"] for part in parts} == {"text", "tool_call", "tool_call_response"}


def test_a_retry_adds_to_the_trace_and_an_outage_of_the_collector_loses_none_of_it(collector, assistant, user):
    collector.status = 400
    run = assistant.ask(user, "How much leave do I get?", ToolCall("recall", {"query": "leave"}), DOWN)
    assistant.replies.append(("Employees get 20 days.", LEAVE))
    wait_for(retry_run(run=run))
    drain()

    collector.status = 200
    TraceExport.objects.update(due_at=None)
    for export in TraceExport.objects.order_by("pk"):
        work(TraceExport, export.pk)

    spans = spans_at(collector)
    roots = [span for span in spans if not span.parent_span_id]
    assert [(attributes(root)["crewkeep.run.status"], root.status.code) for root in roots] == [
        ("failed", ERROR),
        ("succeeded", 0),
    ]
    assert sum(span.name.startswith("chat") for span in spans) == run.model_calls
    assert len({span.span_id for span in spans}) == len(spans)


def test_without_an_endpoint_nothing_is_queued(assistant, user):
    assistant.ask(user, "How much leave do I get?", ("Employees get 20 days.", LEAVE))

    assert not TraceExport.objects.exists()


def test_the_counters_stay_when_a_run_is_archived_and_its_user_erased(assistant, user, settings):
    def counters():
        return {sample.name: sample.value for family in usage_metrics() for sample in family.samples}

    run = assistant.ask(user, "Leave?", ToolCall("recall", {"query": "leave"}), ("Employees get 20 days.", LEAVE))
    before = counters()
    assert (before["crewkeep_prompt_tokens_total"], before["crewkeep_tool_calls_total"]) == (run.prompt_tokens, 1)

    settings.CREWKEEP_RUN_RETENTION_DAYS = 0
    archive()
    erase_user(name="alice")

    assert (counters(), Run.objects.count()) == (before, 0)


@pytest.mark.parametrize(("disabled", "url"), [("false", "http://127.0.0.1:9/v1/traces"), ("true", "")])
def test_the_standard_variables_name_the_collector_and_turn_traces_off(crewkeep, disabled, url):
    crewkeep.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9/", "OTEL_SDK_DISABLED": disabled}

    assert crewkeep.python("from django.conf import settings; print(settings.CREWKEEP_TRACES_URL)") == url
