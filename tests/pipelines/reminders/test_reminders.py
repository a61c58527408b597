from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memory.chats.conversations import get_conversation
from memory.errors import InvalidInput
from pipelines.models import Run
from pipelines.reminders.delivery import MAX_EMAIL_ATTEMPTS, Deliveries, deliver_reminders
from pipelines.reminders.models import Reminder
from pipelines.reminders.schedule import set_reminder
from tests.support.mail import MailServer
from tests.support.processes import free_port

HOUR = timedelta(hours=1)


@pytest.fixture
def with_email(settings, user):
    settings.CREWKEEP_EMAIL_URL = "smtp://127.0.0.1"
    user.email = "alice@example.com"
    user.save()


@pytest.fixture
def mail_server_down(settings, with_email):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()


@pytest.fixture
def due(user):
    conversation = get_conversation(user=user, session="monday")
    run = Run.objects.create(user=user, conversation=conversation, created_at=timezone.now() - 2 * HOUR)
    return set_reminder(user=user, text="Send the claim\nBcc: x", due_at=timezone.now() - HOUR, run=run)


def test_a_due_reminder_reaches_the_conversation_and_the_mailbox_once(due, user, with_email, mailoutbox):
    set_reminder(user=user, text="Not yet", due_at=timezone.now() + HOUR)

    assert [deliver_reminders(), deliver_reminders()] == [Deliveries(1, 1), Deliveries(0, 0)]

    assert due.conversation.messages.get().content == "Reminder: Send the claim\nBcc: x"
    [mail] = mailoutbox
    assert (mail.recipients(), mail.subject) == (["alice@example.com"], "Reminder: Send the claim Bcc: x")


def test_with_no_conversation_and_no_mail_server_it_gets_a_conversation_of_its_own(user):
    user.reminders.create(text="提交报销", due_at=timezone.now())

    assert deliver_reminders() == Deliveries(1, 0)

    assert user.conversations.get(session="reminders").messages.get().content == "提醒：提交报销"


def test_a_failed_email_is_tried_again_without_a_second_message(due, mail_server_down, settings, mailoutbox):
    assert deliver_reminders() == Deliveries(1, 0)
    assert "ConnectionRefusedError" in Reminder.objects.get().email_error
    settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
    assert deliver_reminders() == Deliveries(0, 0)

    Reminder.objects.update(email_due_at=timezone.now())

    assert deliver_reminders() == Deliveries(0, 1)
    assert (len(mailoutbox), due.conversation.messages.count()) == (1, 1)


def test_an_email_that_keeps_failing_is_given_up(due, mail_server_down):
    Reminder.objects.update(email_attempts=MAX_EMAIL_ATTEMPTS - 1)

    deliver_reminders()

    assert Reminder.objects.values_list("email_due_at", "emailed_at").get() == (None, None)


@pytest.mark.parametrize(
    ("text", "ahead", "message"),
    [(" ", HOUR, "needs a text"), ("x" * 1001, HOUR, "at most"), ("Go", -HOUR, "It is now"), ("Go", HOUR * 1e5, "10")],
)
def test_a_bad_reminder_is_refused(user, text, ahead, message):
    with pytest.raises(InvalidInput, match=message):
        set_reminder(user=user, text=text, due_at=timezone.now() + ahead)


def test_only_its_user_lists_and_cancels_a_reminder(due, command, other_user):
    assert command("reminders", "--user", "bob") == []
    with pytest.raises(CommandError, match="no waiting reminder"):
        command("reminders", "cancel", due.pk, "--user", "bob")
    assert "Send the claim" in command("reminders", "--user", "alice", json=False)

    assert command("reminders", "cancel", due.pk, "--user", "alice") == []
    assert deliver_reminders() == Deliveries(0, 0)


def test_a_reminder_goes_through_a_real_mail_server_as_the_settings_name_it(crewkeep):
    deliver = """
from django.utils import timezone
from pipelines.reminders.delivery import deliver_reminders
from project.accounts import set_up_person
set_up_person(name="alice", email="alice@example.com").reminders.create(text="提交报销\\nBcc: x", due_at=timezone.now())
print(deliver_reminders().emailed, deliver_reminders().emailed)
"""
    with MailServer() as server:
        crewkeep.env |= {"CREWKEEP_EMAIL_URL": server.url, "CREWKEEP_EMAIL_FROM": "policies@example.com"}
        assert crewkeep.python(deliver) == "1 0"

    [(recipients, mail)] = server.received
    assert (recipients, mail["From"]) == (["alice@example.com"], "policies@example.com")
    assert mail["Subject"] == "提醒：提交报销 Bcc: x"
    assert mail.get_content().splitlines() == ["提醒：提交报销", "Bcc: x"]
