import pytest

from pipelines.llm import chat
from pipelines.llm.client import server_of
from pipelines.llm.replies import Reply
from pipelines.llm.retries import ModelUnavailable
from tests.support.chat_server import Failure, Pieces


def send():
    return chat.send({"messages": [{"role": "user", "content": "Hello."}]}, show=lambda text: None)


def call(index, arguments, **fields):
    return {"tool_calls": [{"index": index, "function": {"arguments": arguments, "name": fields.get("id")}, **fields}]}


def test_tool_calls_are_put_together_from_their_pieces(chat_model):
    signed = {"google": {"thought_signature": "abc"}}
    pieces = [call(0, '{"a"', id="one"), call(1, "", id="two"), call(0, ": 1}"), call(0, "{}", id="3", extra=signed)]
    chat_model.script(Pieces({"reasoning_content": "H"}, {"reasoning_content": "m"}, *pieces))

    reply = send()

    assert [each["function"]["arguments"] for each in reply.tool_calls] == ['{"a": 1}', "{}", "{}"]
    assert [each["function"]["name"] for each in reply.tool_calls] == ["one", "two", "3"]
    assert (reply.tool_calls[2]["extra"], reply.thoughts, reply.prompt_tokens) == (
        signed,
        {"reasoning_content": "Hm"},
        100,
    )


@pytest.mark.parametrize(
    ("refusal", "left"),
    [
        (Failure(422, "Extra inputs are not permitted: stream_options"), {"stream"}),
        (Failure(400, "Your organization must be verified to stream this model."), set()),
        (Failure(500, "Cannot use tools with stream"), set()),
    ],
)
def test_what_a_server_refuses_of_streaming_is_left_out_from_then_on(chat_model, refusal, left):
    chat_model.script(refusal, "One.", "Two.")

    assert [send().text, send().text] == ["One.", "Two."]
    assert [{"stream", "stream_options"} & set(request.body) for request in chat_model.requests[1:]] == [left, left]


def test_an_operator_can_turn_streaming_off(chat_model, settings):
    settings.CREWKEEP_LLM_EXTRA_BODY = {"stream": False}
    chat_model.script("One.")

    assert send().text == "One."
    assert (chat_model.requests[0].body["stream"], "stream_options" in chat_model.requests[0].body) == (False, False)


def test_half_a_stream_is_no_reply(chat_model, settings):
    settings.CREWKEEP_LLM_RETRIES = 0
    chat_model.script(Pieces("You may", ends=False))

    with pytest.raises(ModelUnavailable, match="broke off"):
        send()


@pytest.mark.parametrize("content", ["<thi", "<think>Hm", "sk-scri"])
def test_no_thought_or_part_of_a_key_is_showable(chat_model, content):
    assert Reply(content).so_far == ""


def test_thoughts_without_an_opening_tag_are_held_back_once_they_are_known(chat_model):
    chat_model.script("Hm.</think>One.")
    send()

    server = server_of(chat_model.url, chat_model.model)
    assert [server.showable(Reply(text)) for text in ("Hm.", "Hm.</think> Two")] == ["", "Two"]
