from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from django.utils import timezone

from memory.jobs.worker import drain
from pipelines.reminders.delivery import deliver_reminders


def tomorrow():
    return {"text": "Book leave", "due_at": f"{timezone.localtime() + timedelta(days=1):%Y-%m-%dT%H:%M}"}


def test_a_reminder_is_set_and_cancelled(visitor, user):
    assert "Book leave" in visitor.post("/reminders/", tomorrow(), follow=True).text

    visitor.post(f"/reminders/{user.reminders.get().pk}/cancel/")

    assert not user.reminders.exists()


def test_a_time_in_the_past_is_refused(visitor, user):
    assert "in the future" in visitor.post("/reminders/", tomorrow() | {"due_at": "2001-01-01T09:00"}).text
    assert not user.reminders.exists()


def test_a_delivered_reminder_is_unread_until_the_person_opens_its_conversation(visitor, user):
    visitor.post("/reminders/", tomorrow())
    user.reminders.update(due_at=timezone.now())
    deliver_reminders()
    url = f"/conversations/{user.conversations.get().pk}/"

    visitor.get(url, headers={"X-Requested-With": "fetch"})
    home = BeautifulSoup(visitor.get("/").text, "lxml")
    assert "Book leave" in home.select_one("#unread").text
    assert home.select_one(".recent a:has(.dot)").text.strip() == "Reminders"

    assert "Reminder: Book leave" in visitor.get(url).text
    assert not BeautifulSoup(visitor.get("/").text, "lxml").select("#unread form, .dot")
    assert "delivered already" in visitor.post(f"/reminders/{user.reminders.get().pk}/cancel/", follow=True).text


def test_an_email_is_promised_only_with_a_mail_server(visitor, user, settings):
    user.email = "alice@example.org"
    user.save()
    assert "e-mail" not in visitor.get("/reminders/").text

    settings.CREWKEEP_EMAIL_URL = "smtp://127.0.0.1"

    assert "by e-mail to alice@example.org" in visitor.get("/reminders/").text


@pytest.mark.parametrize(("cookie", "zone"), [("Asia/Tokyo", "Asia/Tokyo"), ("../../etc", "UTC"), ("Asia", "UTC")])
def test_times_are_in_the_browsers_zone_if_it_is_one(visitor, cookie, zone):
    visitor.cookies["zone"] = cookie

    assert f"Times are in {zone}." in visitor.get("/reminders/").text


def test_the_model_is_told_the_time_where_the_person_is(visitor, chat_model):
    chat_model.default = "Noted."
    visitor.cookies["zone"] = "Asia/Tokyo"
    visitor.get("/")

    visitor.post("/", {"question": "Remind me tomorrow at nine to book leave"})
    drain()

    assert "JST" in chat_model.requests[0].text
