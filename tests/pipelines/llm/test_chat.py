from email.utils import formatdate
from time import sleep, time

import pytest

from pipelines.llm import chat
from pipelines.llm.client import endpoint
from pipelines.llm.keys import protect_environment, redact
from pipelines.llm.retries import ModelUnavailable, parse_retry_after
from tests.support.chat_server import Failure

HELLO = [{"role": "user", "content": "你好"}]


@pytest.fixture(autouse=True)
def no_backoff(settings):
    settings.CREWKEEP_LLM_BACKOFF_SECONDS = 0


def test_a_passing_fault_is_retried_and_logged_without_the_servers_words(chat_model, caplog):
    chat_model.script(Failure(503, "You sent 你好"), Failure(429), "hello")

    assert chat.complete(HELLO) == "hello"
    assert chat_model.requests[-1].messages == HELLO
    assert ("HTTP 503. Trying again" in caplog.text, "You sent" in caplog.text) == (True, False)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (Failure(401, "sk-scripted-0123456789abcdef is wrong"), r"\[API key\] is wrong.*CREWKEEP_LLM_API_KEY"),
        (Failure(404), "CREWKEEP_LLM_MODEL"),
        (Failure(400, "arrears:" + "账户欠费" * 100), "arrears:"),
        (Failure(429, "insufficient_quota: see https://platform.openai.com/docs"), "insufficient_quota"),
        (Failure(429, headers={"Retry-After": 7200}), "wait 7200 s"),
        (Failure(200, "No such key", details={"code": 401}), "HTTP 401"),
    ],
)
def test_a_fault_that_waiting_will_not_mend_fails_at_once(failure, message, chat_model):
    chat_model.default = failure

    with pytest.raises(ModelUnavailable, match=message):
        chat.complete(HELLO)
    assert len(chat_model.requests) == 1


def test_a_model_that_is_too_slow_is_given_up_on(chat_model, settings):
    settings.CREWKEEP_LLM_TIMEOUT_SECONDS, settings.CREWKEEP_LLM_RETRIES = 0.1, 1
    chat_model.default = lambda _: sleep(0.5) or "late"

    with pytest.raises(ModelUnavailable, match=r"timed out.*tried 2 times"):
        chat.complete(HELLO)


def test_openais_key_is_not_sent_to_another_server(chat_model, settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only-1")
    settings.CREWKEEP_LLM_API_KEY = ""
    chat_model.script("hello")

    chat.complete(HELLO)

    assert chat_model.requests[0].api_key == "none"


def test_a_key_that_ends_in_a_line_break_is_used_and_masked_without_it(settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-a-file-1\n")
    monkeypatch.setenv("SEARCH_API_KEY", "sk-from-a-file-2\n")
    settings.CREWKEEP_LLM_MODEL = "gpt-4o"
    protect_environment()

    assert endpoint().key == "sk-from-a-file-1"
    assert redact(repr(b"Bearer sk-from-a-file-2\n")) == r"b'Bearer [API key]\n'"


@pytest.mark.parametrize("key", ["“sk-pasted-012345”", "sk-pasted\n012345"])
def test_a_key_that_cannot_be_sent_is_refused_without_being_quoted(key, chat_model, settings):
    settings.CREWKEEP_LLM_API_KEY = key

    with pytest.raises(ModelUnavailable, match="cannot carry") as raised:
        chat.complete(HELLO)
    assert "pasted" not in str(raised.value)


def test_with_no_model_set_nothing_is_called():
    assert not chat.is_configured()
    with pytest.raises(ModelUnavailable, match="Set CREWKEEP_LLM_MODEL"):
        chat.complete(HELLO)


def test_retry_after_may_be_seconds_a_date_or_nonsense():
    assert parse_retry_after("3") == 3
    assert 58 <= parse_retry_after(formatdate(time() + 60, usegmt=True)) <= 60
    assert parse_retry_after(formatdate(0, usegmt=True)) == 0
    assert parse_retry_after("soon") is None
