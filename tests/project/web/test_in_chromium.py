"""What only a browser can show. No worker runs here, so each test decides when an answer arrives."""

import pytest
from playwright.sync_api import expect

from memory.facts.remembering import remember
from memory.jobs.worker import drain
from project.accounts import issue_token
from tests.support.browser import PHONE, overflows
from tests.support.http import QUESTION, QUOTE, cited_reply


def test_by_keyboard_a_question_is_followed_through_a_reload_and_an_outage_to_its_citation(visit, chat_model):
    leak = " ![x](http://127.0.0.1:9/leak) <script>throw e</script>"
    chat_model.script(lambda request: cited_reply(request, f"You get 25 days of paid annual leave{leak}."), "Yes")
    page = visit()
    box = page.get_by_label("Your question")
    expect(box).to_be_focused()
    page.keyboard.insert_text(QUESTION)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator(".steps")).to_contain_text("Starting")

    box.fill("And hotels?")
    page.reload()
    expect(box).to_have_value("And hotels?")
    page.context.set_offline(True)
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    drain()
    page.context.set_offline(False)
    expect(page.locator(".prose")).to_contain_text("<script>throw e</script>")
    expect(box).to_have_value("And hotels?")

    marker = page.locator(".prose .cite")
    marker.press("Enter")
    expect(page.locator("dialog mark")).to_have_text(QUOTE)
    page.keyboard.press("Escape")
    expect(marker).to_be_focused()


def test_enter_in_an_input_method_or_with_shift_does_not_send(visit, member):
    page = visit()
    box = page.get_by_label("Your question")
    box.fill("年假")

    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    box.press("Shift+Enter")
    page.keyboard.insert_text("几天")
    with page.expect_navigation():
        box.press("Enter")

    assert member.runs.get().inputs["question"] == "年假\n几天"


def test_on_a_phone_in_chinese_and_without_javascript_everything_works_and_fits(visit, member):
    remember(user=member, text="A" * 300)
    page = visit(viewport=PHONE, locale="zh-CN", java_script_enabled=False)
    page.get_by_label("你的问题").fill(f"{QUESTION} {'a' * 200}")
    page.get_by_role("button", name="提问").click()
    expect(page.locator(".steps")).to_contain_text("正在开始")

    drain()
    page.locator(".source").first.click()
    expect(page.locator("mark")).to_contain_text(QUOTE)
    with page.expect_navigation():
        page.get_by_role("link", name="返回对话").click()

    for section in ("关于你的记忆", "报告与文件", "提醒", "全部对话"):
        assert not overflows(page)
        page.get_by_role("button", name="菜单").click()
        page.get_by_role("link", name=section, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(section)
    assert not overflows(page)


@pytest.mark.exhaustive
def test_the_api_docs_load_from_this_server_and_make_a_request(live_server, user, open_page):
    page = open_page(live_server.url)
    page.goto("/api/v1/")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".auth-container input").fill(issue_token(user=user))
    page.locator(".auth-container input").press("Enter")
    page.locator(".btn-done").click()

    page.locator('[data-path="/api/v1/crews"]').click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()

    expect(page.locator(".live-responses-table")).to_contain_text("policy-assistant")
