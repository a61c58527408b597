import json
from datetime import timedelta

import pytest
import standardwebhooks
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction
from django.utils import timezone

from archive.erasure.jobs import erase_user
from memory.jobs.job import OUTGOING_WAITS, Status, cancel
from memory.jobs.lease import claim
from memory.jobs.sweeper import sweep
from memory.jobs.worker import drain, work
from memory.knowledge.announcements import announce_versions
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document, Version
from memory.knowledge.versions import roll_back
from memory.users import OPERATOR
from memory.webhooks import models
from pipelines.models import Run
from pipelines.runs.schedules import start_scheduled_run
from project.webhooks import add_webhook, send_test, switch
from tests.support.http import restrict
from tests.support.webhook import Webhook


@pytest.fixture
def receiver(db):
    with Webhook() as server:
        yield server


def running(user, **fields):
    return claim(Run.objects.create(user=user, **{"crew": "sales"} | fields))


def load(text, name="travel.txt", **options):
    ingest(content=f"Article 1 Hotels\n{text}".encode(), filename=name, user=OPERATOR, **options)


def heard(receiver, *names):
    drain()
    return [tuple((body | body["data"])[name] for name in names) for body in receiver.received]


def test_each_ending_and_each_wait_arrives_signed_and_without_anyones_words(receiver, command, user):
    secret = command("webhooks", "add", receiver.url)["secret"]
    words = {"inputs": {"topic": "zebrafinch"}}

    running(user, key="order-17", **words).finish(output="zebrafinch")
    running(user, **words).fail("zebrafinch")
    running(user, **words).pause()
    running(user, **words).hand_back(3600)
    cancel(running(user, **words).job)
    drain()

    events = [standardwebhooks.Webhook(secret).verify(each.body, each.headers) for each in receiver.requests]
    assert [event["type"] for event in events] == ["run.succeeded", "run.failed", "run.waiting", "run.cancelled"]
    assert events[0]["data"].items() >= {"run": str(Run.objects.get(key="order-17").pk), "user": "alice"}.items()
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 4
    assert "zebrafinch" not in json.dumps(events)


def test_an_ending_that_is_rolled_back_is_never_sent(receiver, user):
    add_webhook(url=receiver.url)
    lease = running(user)

    with transaction.atomic():
        lease.finish()
        transaction.set_rollback(True)

    assert heard(receiver, "type") == []


def test_a_schedule_that_is_refused_is_a_failed_run(receiver, user):
    add_webhook(url=receiver.url)
    limits = {"max_tokens": None, "deadline_seconds": None, "follow_ups": []}

    for _ in range(2):
        start_scheduled_run(tick="1", crew="gone", user="alice", inputs={}, session="", **limits)

    assert heard(receiver, "type", "crew") == [("run.failed", "gone")]


def test_a_webhook_gets_only_its_user_its_crew_and_its_events(receiver, user, other_user):
    add_webhook(url=receiver.url, user=user, crew="sales", events=["run.succeeded", "document.effective"])
    load("300 dollars.", "board.txt", collection="board")
    restrict("board", other_user)
    drain()
    receiver.requests.clear()

    running(other_user).finish()
    running(user, crew="other").finish()
    running(user).fail("No.")
    load("400 dollars.", "board.txt")
    running(user, key="wanted").finish()

    assert heard(receiver, "key") == [("wanted",)]


def test_a_version_is_announced_once_each_time_that_it_comes_into_force(receiver):
    load("100 dollars.")
    add_webhook(url=receiver.url)

    load("200 dollars.")
    load("300 dollars.")
    load("400 dollars.", effective_on=timezone.localdate() + timedelta(days=1))
    roll_back(document=Document.objects.get())
    announce_versions()
    assert heard(receiver, "version") == [(2,), (3,), (2,)]

    Version.objects.filter(number=4).update(effective_on=timezone.localdate())
    announce_versions()
    announce_versions()
    assert heard(receiver, "type", "document", "version")[3:] == [("document.effective", "travel.txt", 4)]


def test_a_webhook_that_was_off_is_not_told_what_it_missed(receiver, user):
    webhook = add_webhook(url=receiver.url)
    switch(webhook, on=False)
    load("100 dollars.")
    running(user).finish()

    switch(webhook, on=True)
    announce_versions()

    assert heard(receiver, "type") == []


def test_a_failing_receiver_gets_the_same_message_after_longer_and_longer_waits(receiver, command):
    receiver.status = 500
    delivery, waits = send_test(add_webhook(url=receiver.url)), []

    while work(models.Delivery, delivery.pk):
        before = timezone.now()
        delivery.refresh_from_db()
        if delivery.is_active:
            waits.append(delivery.due_at - before)
            delivery.row().update(due_at=None)

    assert (len(waits), waits) == (len(OUTGOING_WAITS), sorted(waits))
    assert (delivery.status, delivery.error) == (Status.FAILED, "The receiver answered 500.")
    receiver.status = 200
    for _ in range(2):
        assert command("webhooks", "resend", delivery.message_id)["status"] == "succeeded"
    assert len(receiver.accepted) == 2
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 1


def test_a_delivery_arrives_however_many_senders_were_killed_with_it(receiver, settings):
    delivery = send_test(add_webhook(url=receiver.url))

    for _ in range(settings.CREWKEEP_MAX_ATTEMPTS + 1):
        assert claim(delivery.row().get())
        delivery.row().update(lease_expires_at=timezone.now() - timedelta(minutes=1))
        assert sweep().stalled == 1

    assert heard(receiver, "type") == [("webhook.test",)]


def test_what_waits_is_not_sent_once_its_webhooks_user_may_not_have_it(receiver, user, other_user):
    add_webhook(url=receiver.url, user=user)
    load("300 dollars.", "board.txt", collection="board")
    restrict("board", other_user)
    assert heard(receiver, "type") == []

    running(user).finish()
    User.objects.filter(pk=user.pk).update(is_active=False)
    assert heard(receiver, "type") == []

    assert [each.status for each in models.Delivery.objects.all()] == [Status.FAILED] * 2


def test_a_redirect_is_not_followed(receiver, command):
    with Webhook() as elsewhere:
        receiver.status, receiver.headers = 307, {"Location": elsewhere.url}

        with pytest.raises(CommandError, match="Redirects are not followed"):
            command("webhooks", "test", add_webhook(url=receiver.url).pk)

        assert elsewhere.requests == []


def test_a_receiver_can_ask_for_a_longer_wait_or_for_no_more(receiver):
    webhook = add_webhook(url=receiver.url)
    receiver.status, receiver.headers = 429, {"Retry-After": "3000"}
    later = send_test(webhook)
    drain()
    receiver.status = 410
    gone = send_test(webhook)
    drain()

    assert later.row().get().due_at > later.created_at + timedelta(seconds=2999)
    assert (gone.row().get().status, models.Webhook.objects.get().is_active) == (Status.FAILED, False)


def test_a_command_waits_only_once_for_a_receiver_that_trickles(receiver, settings):
    receiver.status, settings.CREWKEEP_WEBHOOK_TIMEOUT_SECONDS = None, 0.3
    webhook = add_webhook(url=receiver.url)
    first, *_ = (send_test(webhook) for _ in range(3))

    drain()

    assert "did not answer within 0.3 s" in first.row().get().error
    assert sorted(webhook.deliveries.values_list("status", "attempt")) == [("queued", 0), ("queued", 0), ("queued", 1)]


def test_only_the_host_of_an_address_is_shown_and_its_password_is_sent(receiver, command):
    command("webhooks", "add", receiver.url.replace("//", "//me:hunter2@") + "?key=hunter2")
    [row] = command("webhooks", "list")

    shown = [
        command("webhooks", *words, json=False) for words in (["list"], ["test", row["id"]], ["deliveries", row["id"]])
    ]

    assert row["host"] == receiver.url.removesuffix("/hook")
    assert "hunter2" not in str(shown)
    assert "whsec_" not in str(shown)
    assert receiver.requests[0].headers["Authorization"].startswith("Basic ")


def test_a_password_with_a_bracket_does_not_break_the_list(receiver, command):
    command("webhooks", "add", receiver.url.replace("//", "//me:a[b@"))

    assert [row["host"] for row in command("webhooks", "list")] == [receiver.url.removesuffix("/hook")]


@pytest.mark.parametrize(
    "url", ["", "example", "ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999/", "http://a b/"]
)
def test_a_wrong_address_is_refused(command, url):
    with pytest.raises(CommandError, match="a URL like"):
        command("webhooks", "add", url)


@pytest.mark.django_db(transaction=True)
def test_erasure_takes_a_users_deliveries_and_webhooks(receiver, user, other_user):
    everybodys = add_webhook(url=receiver.url)
    add_webhook(url=receiver.url, user=user)
    running(user).finish()
    running(other_user).finish()

    erase_user(name="alice")

    assert list(models.Webhook.objects.all()) == [everybodys]
    assert [each.user for each in models.Delivery.objects.all()] == [other_user]
