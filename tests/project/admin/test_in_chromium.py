"""What only a browser can show. No worker runs here, so each test decides when a job is done."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone
from django_celery_beat.models import PeriodicTask
from playwright.sync_api import expect

from memory.facts.remembering import remember
from memory.jobs import wait_for
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Ingestion
from memory.users import OPERATOR
from pipelines.assistant.questions import ask
from tests.support.browser import PASSWORD, log_in, open_page, overflows  # noqa: F401
from tests.support.http import fresh_rates  # noqa: F401


@pytest.fixture
def page(live_server, admin_user, open_page):  # noqa: F811
    admin_user.set_password(PASSWORD)
    admin_user.save()
    page = open_page(live_server.url)
    log_in(page, admin_user.username, at="/admin/login/")
    return page


def fits(page):
    return not overflows(page) and page.locator(".results").evaluate("list => list.scrollWidth <= list.clientWidth")


def choose(page, files):
    page.goto("/admin/knowledge/document/upload/")
    page.set_input_files(
        "[name=files]", [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    page.get_by_role("button", name="Upload").click()


def test_each_file_of_a_batch_has_a_row_that_is_followed_without_losing_ticks_or_a_search(page, with_embedder):
    long_name = f"{'Travel_and_expenses_' * 5}.txt"
    choose(page, {long_name: "第一条 报销\n单笔报销须经批准\ufffd。".encode(), "empty.md": b"", "setup.exe": b"MZ"})
    rows = page.locator("#result_list tbody tr")
    good = rows.filter(has_text="Travel_and")
    expect(rows.filter(has_text="empty.md")).to_contain_text("The file is empty.")
    expect(rows.filter(has_text="setup.exe")).to_contain_text("is not supported")
    expect(good).to_contain_text("Queued")
    good.get_by_role("checkbox").check()
    page.fill("#searchbar", "half a sear")

    drain()

    expect(good).to_contain_text("version 1")
    expect(good.get_by_role("checkbox")).to_be_checked()
    expect(page.locator("#searchbar")).to_have_value("half a sear")
    expect(page.locator(".messagelist")).to_contain_text("Files refused: 2 of 3")
    expect(good.locator(".warning")).to_be_visible()
    assert "multilingual" in good.text_content()
    assert "multilingual" not in good.inner_text()
    assert fits(page)
    good.get_by_role("link", name="version 1").click()
    expect(page.get_by_role("link", name="Outdated answers")).to_be_visible()


def test_too_many_files_are_refused_before_they_are_sent(page):
    choose(page, {f"{number}.md": b"Text." for number in range(101)})

    assert "up to 100 files" in page.locator("[name=files]").evaluate("input => input.validationMessage")
    assert page.url.endswith("/upload/")
    assert not Ingestion.objects.exists()


def test_a_crew_is_scheduled_with_its_next_times_in_view_and_switched_off_in_the_list(page):
    page.goto("/admin/django_celery_beat/periodictask/")
    page.get_by_role("link", name="Schedule a crew").click()
    times = page.locator("[data-next-times]")
    page.fill("[name=name]", "Sales")
    page.select_option("[name=crew]", "sales-analysis")
    page.fill("[name=inputs]", "figures = north 10")
    page.select_option("[name=repeat]", "crontab")
    expect(page.locator("[name=at]")).to_be_hidden()
    page.fill("[name=line]", "0 9 31 2 *")
    expect(times).to_have_text("That day never comes.")
    page.select_option("[name=repeat]", "month")
    page.fill("[name=day]", "15")
    expect(times.locator("time")).to_contain_text(["-15 "] * 3)
    page.get_by_role("button", name="Save", exact=True).click()

    switch = page.get_by_role("switch", name="Sales")
    expect(switch).to_be_checked()
    assert fits(page)
    switch.click()

    expect(switch).not_to_be_checked()
    assert not PeriodicTask.objects.get(name="Sales").enabled


def test_tomorrows_version_is_compared_its_askers_are_told_and_the_one_in_force_is_rolled_back(page, user, document):
    wait_for(ask(user=user, question="What may a hotel cost?"))
    soon = timezone.localdate() + timedelta(days=2)
    ingest(
        content=b"Article 1 Hotels\nA hotel costs at most 700 dollars.",
        filename="travel.txt",
        effective_on=soon,
        user=OPERATOR,
    )
    page.goto("/admin/")
    page.get_by_role("link", name="travel.txt v3").click()
    page.get_by_role("link", name="Compare versions").click()
    expect(page.locator("ins").first).to_have_text("700")
    page.get_by_role("link", name="Outdated answers (1)").click()
    page.get_by_role("button", name="Tell those who asked").click()
    expect(page.locator(".badge", has_text="Told").first).to_be_visible()

    page.get_by_role("link", name="travel.txt", exact=True).click()
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_label("Version 2, from Jan. 1, 2024 (In force)")).to_be_checked()
    page.get_by_role("button", name="Roll back").click()

    expect(page.get_by_role("row").filter(has_text="Rolled back")).to_contain_text("2024")


def test_a_refused_edit_can_be_corrected_and_sent_again(page, fact):
    page.goto(f"/admin/memory/fact/{fact.pk}/change/")
    page.get_by_role("button", name="Edit").click()
    page.fill("[name=text]", "Works in Wuxi.")
    page.fill("[name=scope]", "../work")
    page.get_by_role("button", name="Edit").click()
    expect(page.locator(".errorlist")).to_contain_text("A scope is a path")

    page.fill("[name=scope]", "/work")
    page.get_by_role("button", name="Edit").click()

    expect(page.locator(".field-text")).to_contain_text("Works in Wuxi.")


def test_remember_shows_progress_while_the_model_is_asked(page, admin_user, chat_model):
    remember(user=admin_user, text="I live in Suzhou.")
    release = threading.Event()
    chat_model.default = lambda request: release.wait(120) and {"same": [], "contradicts": []}
    page.goto("/memory/")
    page.fill("[name=text]", "I live in Wuxi.")

    # A page that is leaving answers no question, so it is asked in the same step as the click.
    sign = page.get_by_role("button", name="Remember").evaluate(
        "button => { button.click(); return getComputedStyle(button, '::before').content; }"
    )
    release.set()

    assert sign != "none"
    expect(page.get_by_text("I will remember that.")).to_be_visible()
