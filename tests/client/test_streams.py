import httpx
import pytest
from crewkeep_client import Refused, Unreachable
from crewkeep_client.streams import Approval, End, Sentence, StatusChange, Stream, Task, Text, ToolCall, messages_in

from pipelines.engine.registration import add_crew
from project.accounts import revoke_tokens
from project.streams import Follower, StreamBatch, StreamRefused
from tests.support import shape_model
from tests.support.http import QUESTION, cited_reply


def cut_short(response):
    """Breaks off in the middle of the second event."""
    first, _, rest = response.read().partition(b"\ndata:")
    event, _, following = rest.partition(b"\n\n")

    def chunks():
        yield first + b"\ndata:" + event + b"\n\n" + following.partition(b"}")[0]
        raise httpx.ReadError("The connection was reset.")

    return httpx.Response(200, content=chunks())


@pytest.mark.slow
def test_an_answer_arrives_whole_and_once_over_a_connection_that_keeps_breaking(remote, wire, handbook, chat_model):
    chat_model.default = cited_reply
    run = remote.start_question(QUESTION).run
    undisturbed = list(remote.stream(run))
    wire.faults = [cut_short] * 2

    stream = remote.stream(run)

    assert (list(stream), wire.faults) == (undisturbed, [])
    assert {StatusChange, Sentence, End} <= set(map(type, undisturbed))
    assert stream.text == stream.end.answer.answer != ""
    assert list(remote.stream(run, after=stream.last_event_id)) == []


def test_a_stream_that_opens_and_then_fails_each_time_is_given_up(remote, wire, monkeypatch):
    run = remote.start_question(QUESTION).run

    def fail(follower):
        # The client would go on for ever, and so would this test.
        if len(wire.requests) > 50:
            return StreamBatch(end=StreamRefused(404, "Enough."))
        raise RuntimeError("A fault on the server.")

    monkeypatch.setattr(Follower, "read", fail)

    with pytest.raises(Unreachable, match="keeps breaking off"):
        list(remote.stream(run))


@pytest.mark.slow
def test_a_crew_is_followed_through_its_approval(remote, crew_that_asks):
    stream = remote.stream(remote.start_run(crew_that_asks, {"topic": "sheep"}).run)
    kinds = set()

    for event in stream:
        kinds.add(type(event))
        if isinstance(event, Approval):
            remote.approve(stream.run, event.id)

    assert {Approval, Task, End} <= kinds
    assert stream.end.status == "succeeded"


@pytest.mark.slow
def test_tool_calls_are_typed(remote, crew_that_asks):
    add_crew(name="plain", source=shape_model.source("plain"))

    events = list(remote.stream(remote.start_run("plain", {"topic": "sheep"}).run))

    assert ("tally", "ok") in {(event.name, event.state) for event in events if isinstance(event, ToolCall)}


def test_a_revoked_token_ends_the_stream_with_a_refusal(remote, crew_that_asks, user):
    events = iter(remote.stream(remote.start_run(crew_that_asks, {"topic": "sheep"}).run))
    next(events)

    revoke_tokens(user.tokens.all())

    with pytest.raises(Refused, match="401 unauthorized"):
        list(events)


def test_text_is_put_together_whatever_the_chunks_and_without_what_is_discarded():
    def text(part, words):
        return f'event: text\r\ndata: {{"part": "{part}", "task": "", "agent": "", "text": "{words}"}}\r\n\r\n'

    sent = text("a", "错") + ": alive\n\n" + text("b", "好\u2028") + 'event: discard\ndata: {"parts": ["a"]}\n\n'
    sent += "id: 7\nevent: of_a_later_version\ndata: {}\n\n" + text("b", "。")
    stream = Stream(None, "run")

    events = [stream.take(fields) for fields in messages_in(bytes([byte]) for byte in sent.encode())]

    assert (stream.text, stream.last_event_id, type(events[-1])) == ("好\u2028。", "7", Text)
