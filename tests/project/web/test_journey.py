"""An operator and a member of staff, each in Chromium, on a real `serve`."""

import docx
from playwright.sync_api import expect

from tests.support import shape_model
from tests.support.browser import PASSWORD, log_in
from tests.support.http import HANDBOOK, QUESTION, QUOTE, cited_reply
from tests.support.processes import wait_until

SET_UP = f"""
from django.contrib.auth.models import User
from memory.facts.remembering import remember
from pipelines.models import Crew
from pipelines.runs.submission import submit
User.objects.create_superuser("olga", password={PASSWORD!r})
alice = User.objects.create_user("alice", password={PASSWORD!r})
remember(user=alice, text="I work in Suzhou")
Crew.objects.create(name="outline", source={shape_model.source("approved")!r})
print(submit(crew="outline", user=alice, inputs={{"topic": "sheep"}}).pk)
"""


def reply(request):
    if "You answer questions" in request.text:
        return cited_reply(request)
    return shape_model.reply(request) if "sheep" in request.text else {"facts": []}


def test_a_document_is_uploaded_asked_about_and_cited_a_memory_edited_and_a_run_approved(
    crewkeep, chat_model, open_page, tmp_path
):
    chat_model.default = reply
    crewkeep.env |= chat_model.environment | {"SCRIPTED_URL": chat_model.url}
    run = crewkeep.python(SET_UP)
    url = crewkeep.serve().url
    admin, chat = open_page(url), open_page(url)
    (tmp_path / "handbook.md").write_text(HANDBOOK)

    log_in(admin, "olga", at="/admin/knowledge/document/")
    admin.locator(".object-tools").get_by_role("link", name="Upload").click()
    admin.set_input_files("[name=files]", tmp_path / "handbook.md")
    admin.get_by_role("button", name="Upload").click()
    expect(admin.get_by_text("version 1: 3 clauses")).to_be_visible()

    log_in(chat, "alice")
    chat.get_by_label("Your question").fill(QUESTION)
    chat.get_by_label("Report", exact=True).select_option("docx")
    # Until the page's script has loaded, a citation would open as a page of its own.
    with chat.expect_navigation():
        chat.get_by_role("button", name="Ask").click()
    chat.locator(".prose .cite").click()
    expect(chat.locator("dialog mark")).to_have_text(QUOTE)
    assert downloaded(chat, "Download the original").read_text() == HANDBOOK
    chat.get_by_role("button", name="Close").click()
    # Closing steps back in the history, which would cancel a download that had not begun.
    chat.wait_for_function("() => history.state === null")
    with downloaded(chat, "Download the report").open("rb") as report:
        assert QUOTE in [paragraph.text for paragraph in docx.Document(report).paragraphs]

    admin.goto("/admin/memory/fact/")
    admin.get_by_role("link", name="I work in Suzhou").click()
    admin.get_by_role("button", name="Edit").click()
    admin.fill("[name=text]", "I work in Chengdu")
    admin.locator("input.default").click()
    expect(admin.locator(".messagelist .success")).to_be_visible()
    chat.get_by_role("link", name="What I remember").click()
    chat.get_by_role("link", name="Correct").click()
    expect(chat.locator("textarea")).to_have_value("I work in Chengdu")
    chat.fill("textarea", "I work in Wuxi")
    chat.get_by_role("button", name="Save").click()
    expect(chat.locator(".rows .typed")).to_have_text(["I work in Wuxi"])

    reload_until(admin, f"/admin/pipelines/run/{run}/change/", "button[value=approve]").click()
    admin.locator("input.default").click()
    expect(admin.locator(".messagelist .success")).to_be_visible()
    reload_until(admin, "/admin/pipelines/run/?crew=outline&status__exact=succeeded", f"#result_list a[href*='{run}']")


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return download.value.path()


def reload_until(page, url, selector):
    wait_until(lambda: page.goto(url) and page.locator(selector).count(), what=selector)
    return page.locator(selector)
