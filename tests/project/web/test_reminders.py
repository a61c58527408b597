from datetime import timedelta

from django.utils import timezone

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


def test_a_delivered_reminder_is_in_the_menu_and_in_its_conversation(visitor, user):
    visitor.post("/reminders/", tomorrow())
    user.reminders.update(due_at=timezone.now())
    deliver_reminders()

    assert "Reminder: Book leave" in visitor.get("/").text
    assert 'class="notice reminder"' in visitor.get(f"/conversations/{user.conversations.get().pk}/").text
