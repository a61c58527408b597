"""Chromium's own EventSource, against `serve` in both sizes."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import PASSWORD, log_in
from tests.support.chat_server import Pieces
from tests.support.http import HANDBOOK, QUESTION, QUOTE

pytestmark = pytest.mark.processes

CARRY = "Five of them carry over."


@pytest.mark.parametrize("size", ["crewkeep", "clustered"])
def test_an_answer_appears_sentence_by_sentence_and_survives_a_reload(size, request, chat_model, open_page):
    installation = request.getfixturevalue(size)
    second, last = threading.Event(), threading.Event()
    request.addfinalizer(second.set)
    request.addfinalizer(last.set)
    bold, false = QUOTE.replace("25 days", "**25 days**"), "Directors get 40 days of leave."
    chat_model.script(Pieces(f"{bold} ", second.wait, f"{false} {CARRY} ", last.wait))
    chat_model.default = {"facts": []}
    installation.env |= chat_model.environment
    if size == "clustered":
        installation.worker("--concurrency", 1)
    (installation.folder / "handbook.md").write_text(HANDBOOK)
    installation.run("ingest", "handbook.md")
    installation.python(f"from project.accounts import *; set_up_person(name='alice', password={PASSWORD!r})")
    page = open_page(installation.serve().url)
    log_in(page, "alice")
    so_far = page.locator(".so-far")

    page.get_by_label("Your question").fill(QUESTION)
    page.get_by_role("button", name="Ask").click()
    expect(so_far).to_have_text(f"{QUOTE[:-1]} 1.")
    expect(so_far.locator("strong")).to_have_text("25 days")
    expect(page.locator(".steps")).to_contain_text("Searched the documents")

    page.reload()
    expect(so_far).to_have_text(f"{QUOTE[:-1]} 1.")
    second.set()
    expect(so_far).to_have_text(f"{QUOTE[:-1]} 1. {CARRY[:-1]} 1.")

    last.set()
    expect(page.locator(".answer footer")).to_contain_text("Each sentence was checked")
    expect(page.locator(".prose")).to_have_text(f"{QUOTE[:-1]} 1. {CARRY[:-1]} 1.")
