"""What goes wrong beside the main path, in Chromium. No worker runs, so each test decides when an answer arrives."""

from datetime import UTC, datetime, timedelta

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from memory.errors import Unavailable
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from pipelines.reminders.delivery import deliver_reminders
from project.models import Token
from tests.support.browser import PASSWORD, PHONE, log_in, overflows
from tests.support.http import QUESTION, QUOTE

HOTELS = "What is the limit for a hotel?"


def ask(page, question):
    page.get_by_label("Your question").fill(question)
    with page.expect_navigation():
        page.get_by_role("button", name="Ask").click()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def stored(page):
    return page.evaluate("JSON.stringify(sessionStorage)")


def log_in_again(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("Log in")
    page.fill("[name=username]", "alice")
    page.fill("[name=password]", PASSWORD)
    press(page, "Log in")


def test_a_question_and_a_retry_outlast_the_login_and_each_answer_stands_under_its_question(visit, member):
    page = visit()
    ask(page, QUESTION)
    press(page, "Stop")

    Session.objects.all().delete()
    ask(page, HOTELS)
    log_in_again(page)
    expect(page.get_by_label("Your question")).to_have_value(HOTELS)
    press(page, "Ask")
    expect(page.get_by_label("Your question")).to_have_value("")
    drain()
    expect(page.locator(".sources")).to_contain_text("$180")

    Session.objects.all().delete()
    press(page, "Try again")
    log_in_again(page)
    press(page, "Try again")
    drain()

    for _ in range(2):
        expect(page.locator("#transcript article")).to_contain_text([QUESTION, QUOTE, HOTELS, "$180"])
        page.reload()


def test_an_edit_keeps_its_text_through_a_refusal_and_a_new_login(visit, member, monkeypatch):
    def fail(*texts, **values):
        raise Unavailable("The embedder is down.")

    page = visit()
    box = page.locator("[name=text]")
    page.goto(f"/memory/{remember(user=member, text='I work in Suzhou').pk}/")
    box.fill("I work in Wuxi")
    with monkeypatch.context() as patch:
        patch.setattr("memory.facts.editing.encode", fail)
        press(page, "Save")
    expect(page.get_by_label("What you typed")).to_have_value("I work in Wuxi")
    page.go_back()
    expect(box).to_have_value("I work in Wuxi")

    Session.objects.all().delete()
    press(page, "Save")
    log_in_again(page)
    press(page, "Save")
    expect(page.locator(".rows .typed")).to_have_text(["I work in Wuxi"])


def test_the_browser_keeps_no_words_that_were_saved_by_a_reload_or_left_at_logout(visit, member, monkeypatch):
    def fail(**values):
        raise Unavailable("The embedder is down.")

    page = visit()
    page.goto(f"/memory/{remember(user=member, text='I work in Suzhou').pk}/")
    page.fill("[name=text]", "I work in Wuxi")
    with monkeypatch.context() as patch:
        patch.setattr("memory.facts.editing.edit", fail)
        press(page, "Save")
    page.reload()
    expect(page.locator(".rows .typed")).to_have_text(["I work in Wuxi"])
    assert "Wuxi" not in stored(page)

    page.goto("/")
    page.get_by_label("Your question").fill(HOTELS)
    assert HOTELS in stored(page)
    press(page, "Log out")
    assert stored(page) == "{}"


def test_a_double_click_or_a_reload_acts_once(visit, member):
    User.objects.update(is_staff=True, is_superuser=True)
    page = visit()
    page.goto(f"/memory/{remember(user=member, text='I like tea').pk}/forget/")
    page.get_by_role("button", name="Delete for good").dblclick()
    # The notice differs with whether the second click reached the server.
    expect(page.get_by_role("heading", level=1)).to_have_text("What I remember about you")
    assert not member.facts.exists()

    page.goto("/admin/project/token/issue/")
    page.fill("[name=user]", "alice")
    page.check("[name=service]")
    press(page, "Issue a token")
    page.reload()
    expect(page.get_by_text("sent already")).to_be_visible()
    assert Token.objects.get().issued_by == member


def test_a_reminder_is_set_in_the_persons_time_and_shows_when_due_without_a_page_load(visit, member):
    year, page = timezone.now().year + 2, visit(timezone_id="Asia/Shanghai")
    page.clock.install()
    page.goto("/reminders/")
    expect(page.locator(".lead")).to_contain_text("Asia/Shanghai")
    page.get_by_label("Remind me to").fill("Book leave")
    page.get_by_label("When").fill(f"{year}-03-01T09:00")
    page.get_by_role("button", name="Set the reminder").dblclick()
    expect(page.locator(".rows")).to_contain_text(f"March 1, {year}, 9 a.m.")
    assert member.reminders.get().due_at == datetime(year, 3, 1, 1, tzinfo=UTC)

    page.goto("/files/")
    member.reminders.update(due_at=timezone.now() - timedelta(seconds=1))
    deliver_reminders()
    page.clock.fast_forward("01:00")
    expect(page.locator("#unread-count")).to_have_text("1")
    expect(page).to_have_title("(1) Reports and files · Crewkeep")
    with page.expect_navigation():
        page.locator("#unread").get_by_role("link", name="Book leave").click()
    expect(page).to_have_title("Reminders · Crewkeep")

    member.reminders.create(text="Send the claim", due_at=timezone.now())
    deliver_reminders()
    page.clock.fast_forward("01:00")
    expect(page.locator("#transcript .reminder")).to_contain_text(["Book leave", "Send the claim"])
    press(page, "Mark as read")
    expect(page.locator("#unread-count")).to_have_text("")


def test_on_a_phone_back_closes_a_citation_and_an_emptied_conversation_can_be_removed(visit, member):
    page = visit(viewport=PHONE, has_touch=True, is_mobile=True)
    ask(page, QUESTION)
    drain()
    source, sheet, url = page.locator(".source").first, page.locator("dialog"), page.url

    source.click()
    expect(sheet).to_be_visible()
    page.go_back()
    expect(sheet).to_be_hidden()
    assert page.url == url
    assert not overflows(page)

    source.click()
    page.get_by_role("button", name="Close").click()
    page.wait_for_function("() => history.state === null")

    page.get_by_label("Your question").fill(HOTELS)
    while page.get_by_role("link", name="Delete this message").count():
        follow(page, "Delete this message")
        press(page, "Delete for good")
    expect(page.get_by_label("Your question")).to_have_value(HOTELS)
    follow(page, "Delete this conversation")
    press(page, "Delete for good")
    assert not member.conversations.exists()
    assert HOTELS not in stored(page)


def test_an_answer_marked_as_wrong_and_an_uncovered_question_reach_the_operators(visit, open_page, live_server):
    page = visit()
    ask(page, QUESTION)
    drain()
    press(page, "Helpful")
    press(page, "Wrong")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Wrong")
    ask(page, "Are zebrafinches permitted?")
    drain()

    User.objects.create_superuser("olga", password=PASSWORD)
    admin = open_page(live_server.url)
    log_in(admin, "olga", at="/admin/")
    admin.get_by_role("link", name="Marked answers").first.click()
    expect(admin.locator("#result_list tbody tr")).to_contain_text([f"{QUESTION}Wronghandbook.md"])
    admin.get_by_role("link", name="Uncovered questions").first.click()
    expect(admin.locator("#result_list tbody tr")).to_contain_text(["zebrafinches"])
    expect(admin.locator(".field-asked_by")).to_have_text(["alice"])
