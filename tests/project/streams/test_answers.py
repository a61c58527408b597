import pytest

from archive.cold.journals import retry
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from pipelines.assistant.questions import ask
from tests.support.assistant import DOWN, Assistant
from tests.support.chat_server import Pieces, ToolCall
from tests.support.http import QUESTION, QUOTE
from tests.support.live import Gate, shown, stream_of, working

CARRY = "Five of them carry over."
REWORDED = "Your paid leave comes to 25 days."


@pytest.fixture
def assistant(chat_model, live_url, handbook):
    drain()
    return Assistant(chat_model)


def answered(live, user, assistant, *replies, question=QUESTION):
    """The whole stream of a question, whose model waits at its gate until a first sentence has been read."""
    assistant.replies.extend(replies)
    run = ask(user=user, question=question)
    with working(), stream_of(live, run.pk) as stream:
        for gate in (piece for reply in replies for piece in getattr(reply, "pieces", ()) if callable(piece)):
            stream.until("sentence")
            gate.set()
        stream.end = stream.until("end")
        assert stream.is_closed()
    return stream


def test_each_sentence_is_shown_once_checked_while_the_model_still_writes(live, user, assistant):
    reply = Pieces(QUOTE[:20], QUOTE[20:], Gate(), " Directors get 40 days of leave. ", CARRY, Gate(), "\n")

    stream = answered(live, user, assistant, reply)

    first, second = stream.all("sentence")
    assert first["text"] + second["text"] == stream.end["answer"]["answer"]
    assert (first["text"], second["text"]) == (f"{QUOTE[:-1]} [1].", f" {CARRY[:-1]} [1].")
    assert first["sources"] == [{"number": 1, "document": "handbook.md", "version": 1, "clause": "2", "page": None}]
    assert not any("40 days" in event.data for event in stream.events)
    assert [status["status"] for status in stream.all("status")] == ["running", "succeeded"]
    assert {step["kind"] for step in stream.all("step")} == {"recall", "search", "model"}


def test_a_doubtful_sentence_is_judged_at_once_and_only_once(live, user, assistant):
    stream = answered(live, user, assistant, Pieces(f"{REWORDED} ", Gate(), CARRY))

    assert shown(stream) == {"answer": stream.end["output"]}
    assert sum(request.is_judging for request in assistant.model.requests) == 1
    calls = user.runs.get().calls.filter(kind="model")
    assert set(calls.values_list("agent", flat=True)) == {"Answer checker", "Policy researcher"}


def test_a_sentence_that_the_judge_refuses_is_never_shown(live, user, assistant):
    judged = Gate()

    def refuse(request):
        judged.set()
        return "No."

    assistant.model.script(Pieces(f"{REWORDED} ", judged, CARRY), refuse)
    stream = answered(live, user, assistant)

    assert stream.end["answer"]["basis"] == "quoted"
    assert not any("comes to" in event.data for event in stream.events)
    assert shown(stream) == {"answer": stream.end["output"]}


def test_sentences_are_taken_back_when_the_reply_ends_in_not_covered(live, user, assistant):
    stream = answered(live, user, assistant, Pieces(f"{QUOTE} ", Gate(), "Not covered."), "Not covered.")

    assert stream.all("discard") == [{"parts": ["answer"]}]
    assert shown(stream) == {"answer": "The documents do not cover this question."}


def test_a_reply_that_breaks_off_is_asked_again_and_nothing_is_shown_twice(live, user, assistant, settings):
    settings.CREWKEEP_LLM_BACKOFF_SECONDS = 0

    stream = answered(live, user, assistant, Pieces(f"{QUOTE} ", Gate(), "Five of", ends=False), f"{QUOTE} {CARRY}")

    assert (len(stream.all("sentence")), stream.all("discard")) == (2, [])
    assert "retry" in {step["kind"] for step in stream.all("step")}


def test_a_retried_run_takes_back_what_its_failed_attempt_showed(live, user, assistant, settings):
    settings.CREWKEEP_LLM_BACKOFF_SECONDS = 0
    failed = answered(live, user, assistant, Pieces(f"{QUOTE} ", Gate(), ends=False), DOWN)
    assistant.replies.append(f"This applies to everyone. {QUOTE}")
    retry(run=user.runs.get())
    drain()

    with stream_of(live, failed.end["run"], after=failed) as resumed:
        end = resumed.until("end")

    assert (failed.end["status"], end["status"]) == ("failed", "succeeded")
    assert shown(failed, resumed) == {"answer": end["output"]}


def test_a_tool_call_is_told_when_it_starts_and_ends_without_its_arguments(live, user, assistant):
    remind = ToolCall("set_reminder", {"text": "Feed the zebrafinch", "in_minutes": 5})

    stream = answered(live, user, assistant, remind, "Done.", question="Remind me in five minutes.")

    calls = stream.all("tool_call")
    assert [(call["name"], call["state"]) for call in calls] == [("set_reminder", "started"), ("set_reminder", "ok")]
    assert (calls[0]["call"] == calls[1]["call"], "zebrafinch" in str(calls)) == (True, False)


def test_without_a_model_the_quoted_clauses_come_as_the_answer(live, user, handbook):
    run = ask(user=user, question=QUESTION)
    drain()

    with stream_of(live, run.pk) as stream:
        assert {"answer": stream.until("end")["output"]} == shown(stream)


def test_forgetting_empties_the_stream_and_tells_a_client_to_drop_it(live, user, assistant):
    fact = remember(user=user, text="I keep a zebrafinch", pinned=True)
    before = answered(live, user, assistant, QUOTE)
    before.events.pop()

    forget(user=user, id=fact.pk, delete_withheld=True)

    with stream_of(live, before.end["run"], after=before) as after, stream_of(live, before.end["run"]) as anew:
        after.until("end")
        anew.until("end")
    assert shown(before, after) == {}
    assert "zebrafinch" not in live.get(f"/api/v1/runs/{before.end['run']}/trace").raise_for_status().text
    assert not any("25 days" in event.data for event in anew.events)
