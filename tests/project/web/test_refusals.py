"""A refusal on the chat page keeps the text, is in the person's language, and sends nobody to a terminal."""

import re
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from django.utils import timezone

from memory.blocks import read_blocks, replace_block
from memory.facts import editing
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from tests.support.chat_server import Failure
from tests.support.http import QUESTION

CHINESE = {"Accept-Language": "zh-CN"}
# Three English words in a row.
ENGLISH = re.compile(r"[A-Za-z]+ [a-z]+ [a-z]+")


def page_of(response):
    return BeautifulSoup(response.text, "lxml")


def test_a_note_that_changed_meanwhile_keeps_the_text_and_can_then_be_saved(visitor, user):
    for text in ("Buyer", "Seller"):
        replace_block(user=user, label="profile", text=text)

    page = page_of(visitor.post("/memory/notes/profile/", {"text": "Clerk", "version": 1}))
    assert "Seller" in page.select_one("[role=alert]").text
    again = {"text": page.textarea.text.strip(), "version": page.select_one("[name=version]")["value"]}
    visitor.post("/memory/notes/profile/", again)

    assert [block.text for block in read_blocks(user=user)] == ["Clerk"]


def test_refused_forms_answer_in_chinese(visitor, user, monkeypatch):
    fact = remember(user=user, text="我住在苏州")
    editing.edit(user=user, fact_id=fact.pk, text="我住在成都")
    monkeypatch.setattr("pipelines.reminders.schedule.MAX_PENDING", 0)
    forms = [(f"/memory/{fact.pk}/", {"text": "我住在无锡"})]
    for days in (9, 9999):
        forms += [("/reminders/", {"text": "请假", "due_at": f"{timezone.now() + timedelta(days):%Y-%m-%dT%H:%M}"})]

    errors = [page_of(visitor.post(*form, headers=CHINESE)).select_one("[role=alert]").text for form in forms]

    assert list(filter(ENGLISH.search, errors)) == []


@pytest.mark.parametrize("status", [401, 404, 500])
def test_a_failed_answer_says_why_in_chinese(visitor, handbook, chat_model, settings, status):
    settings.CREWKEEP_LLM_RETRIES = 0
    chat_model.default = Failure(status, "拒绝")
    url = visitor.post("/", {"question": QUESTION}).url
    drain()

    why = page_of(visitor.get(url, headers=CHINESE)).select_one(".answer .error").text

    assert str(status) in why
    assert not ENGLISH.search(why)


def test_a_failed_answer_gives_no_command_to_type(visitor, user):
    url = visitor.post("/", {"question": QUESTION}).url
    user.runs.update(status="failed", error="The index is stale. Run `crewkeep reindex`.")

    why = page_of(visitor.get(url)).select_one(".answer .error").text

    assert "The index is stale." in why
    assert "`crewkeep" not in why
