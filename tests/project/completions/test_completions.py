from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.job import kept
from memory.jobs.worker import drain
from project.accounts import issue_token, revoke_tokens
from tests.support.archives import places_with
from tests.support.assistant import DOWN, Assistant
from tests.support.chat_server import Pieces
from tests.support.http import QUESTION, QUOTE
from tests.support.live import Gate, working
from tests.support.processes import wait_until

MODEL = "policy-assistant"


@pytest.fixture
def client(live_url, user):
    with openai.OpenAI(base_url=f"{live_url}/v1", api_key=issue_token(user=user)) as made:
        yield made


@pytest.fixture
def assistant(chat_model, live_url, handbook):
    drain()
    return Assistant(chat_model)


def said(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def complete(client, messages):
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(client.chat.completions.create, model=MODEL, messages=messages)
        wait_until(lambda: asking.done() or (kept and kept[0].row().exists()))
        drain()
    return asking.result()


def prompt_for(assistant, question):
    return next(request.text for request in assistant.model.requests if request.text.endswith(f"Question: {question}"))


@pytest.mark.slow
def test_the_history_is_context_and_is_neither_stored_nor_learned_again(client, user, assistant):
    assistant.replies.extend([QUOTE, "Five of them carry over."])
    start = [{"role": "system", "content": "Speak like a pirate."}, *said("I keep a zebrafinch.", "How nice.")]
    first = complete(client, [*start, *said(QUESTION)])

    second = complete(client, [*start, *said(QUESTION, first.choices[0].message.content, "How many carry over?")])

    prompt = prompt_for(assistant, "How many carry over?")
    assert ("user: I keep a zebrafinch." in prompt, prompt.count(QUESTION), "pirate" in prompt) == (True, 1, False)
    assert second.crewkeep["session"] == first.crewkeep["session"]
    assert [message.role for message in user.messages.oldest_first()] == ["user", "assistant"] * 2
    assert not any("zebrafinch" in each.text for each in assistant.model.requests if "long-term memory" in each.text)

    forget(user=user, id=remember(user=user, text="I keep a zebrafinch.").pk)
    drain()
    assert places_with("zebrafinch") == []


@pytest.mark.slow
def test_forgetting_a_message_reaches_the_runs_to_which_it_was_resent(client, user, assistant):
    question = "How many days of leave does a zebrafinch get?"
    assistant.replies.extend([QUOTE, QUOTE])
    first = complete(client, said(question))
    complete(client, said(question, first.choices[0].message.content, QUESTION))
    assert "zebrafinch" in prompt_for(assistant, QUESTION)

    token = {"Authorization": f"Bearer {client.api_key}"}
    message = user.messages.get(content=question)
    client._client.delete(
        client.base_url.join(f"/api/v1/messages/{message.event_id}"), headers=token
    ).raise_for_status()
    drain()

    assert places_with("zebrafinch") == []


def test_text_that_is_taken_back_is_followed_by_a_notice(client, assistant):
    gate = Gate()
    assistant.replies.extend([Pieces(f"{QUOTE} ", gate, "Not covered."), "Not covered."])
    texts = []
    stream = client.chat.completions.create(model=MODEL, messages=said(QUESTION), stream=True)
    with working():
        for chunk in stream:
            texts += filter(None, [chunk.choices[0].delta.content])
            if texts:
                gate.set()

    assert "".join(texts).split("\n\n") == [
        f"{QUOTE[:-1]} [1].",
        "(The text above is withdrawn. The answer follows.)",
        "The documents do not cover this question.",
    ]


@pytest.mark.slow
def test_a_failed_run_is_an_error_which_the_sdk_does_not_repeat(client, user, assistant):
    assistant.replies.extend([DOWN, DOWN])

    with pytest.raises(openai.InternalServerError, match="The model is down"):
        complete(client, said(QUESTION))
    stream = client.chat.completions.create(model=MODEL, messages=said(QUESTION), stream=True)
    drain()
    with pytest.raises(openai.APIError, match="The model is down"):
        list(stream)
    assert user.runs.count() == 2


def test_a_revoked_token_ends_the_stream(client, user):
    stream = client.chat.completions.create(model=MODEL, messages=said(QUESTION), stream=True)
    revoke_tokens(user.tokens.all())

    with pytest.raises(openai.APIError, match="revoked"):
        list(stream)


def test_bad_requests_get_openais_errors_and_store_nothing(client, user, settings):
    picture = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    cases = [
        ({"model": "another"}, 404, "model_not_found"),
        ({"messages": []}, 400, "invalid"),
        ({"messages": [1] * 100_000}, 400, "invalid"),
        ({"messages": said("Leave?", "Yes.")}, 400, "invalid"),
        ({"messages": said(" \0 ")}, 400, "invalid"),
        ({"messages": said(picture)}, 400, "invalid"),
        ({"messages": said("a" * 4001)}, 413, "too_large"),
        ({"n": 2}, 400, "invalid"),
        ({"response_format": {"type": "json_object"}}, 400, "invalid"),
    ]
    for change, status, code in cases:
        with pytest.raises(openai.APIStatusError) as refused:
            client.post("/chat/completions", body={"model": MODEL, "messages": said("Leave?")} | change, cast_to=object)
        assert (refused.value.status_code, refused.value.code, refused.value.type) == (
            status,
            code,
            "invalid_request_error",
        )

    with pytest.raises(openai.NotFoundError, match="not_found"):
        client.embeddings.create(model=MODEL, input="Leave?")
    with pytest.raises(openai.PermissionDeniedError):
        client.models.list(extra_query={"user": "bob"})
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 1
    with pytest.raises(openai.RateLimitError, match="rate_limit_exceeded"):
        [client.with_options(max_retries=0).models.list() for _ in range(2)]
    assert not user.runs.exists()
