from datetime import timedelta

import pytest
from django.utils import timezone

from archive.archiving import archive
from archive.cold import objects
from archive.cold.catalogue import archive_lock
from archive.cold.decision import NOTE
from archive.cold.journals import whole_trace
from archive.cold.messages import restore
from archive.cold.reconciliation import verify
from archive.models import Forgetting
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.models import Message
from pipelines.models import Call, Run
from tests.support.archives import MARCH, contents, places_with, say

pytestmark = pytest.mark.django_db(transaction=True)


def finished_run(user, *, recalled, output):
    """As release 1.0.0 stored it, with a journal and no links."""
    run = Run.objects.create(user=user, crew="c", status="succeeded", output=output, finished_at=timezone.now())
    Call.objects.create(run=run, kind="recall", name="recall", request="q", result=[recalled])
    Call.objects.create(run=run, key="m", kind="model", name="m", request=[{"content": recalled}], result=output)
    say(user, output, role="assistant", run_id=run.pk, is_trace=True)
    return run


@pytest.fixture
def fact(user):
    """It was stated and acknowledged in one exchange, and recalled for the answer of another."""
    first = finished_run(user, recalled="nothing yet", output="I have made a note of that.")
    say(user, "My locker code is X4417.", run_id=first.pk)
    fact = remember(user=user, text="The locker code is X4417", source=Message.objects.said().get())
    say(user, first.output, role="assistant", run_id=first.pk)
    second = finished_run(user, recalled=fact.text, output="Yours would be X4417, I believe.")
    say(user, "Which was mine?", run_id=second.pk)
    say(user, second.output, role="assistant", run_id=second.pk)
    return fact


@pytest.mark.parametrize("days", [90, 0], ids=["copied", "moved"])
def test_forgetting_a_fact_removes_it_from_the_archive_as_it_does_from_sql(command, user, fact, settings, days):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_RUN_RETENTION_DAYS = days
    archive()
    assert any("chat-archive" in place for place in places_with("X4417"))

    command("forget", "--user", "alice", "--id", fact.pk)

    assert places_with("X4417") == []
    assert contents(user) == ["Which was mine?", NOTE]
    assert [len(whole_trace(run).calls) for run in user.runs.all()] == [2, 2]
    assert verify().problems == ()
    assert archive().archived == 0


def test_a_run_that_never_knew_the_fact_is_left_alone(command, user, other_user, fact, no_stay):
    runs = [finished_run(who, recalled="Forms", output="Use form X4417.") for who in (user, other_user)]
    archive()
    before = [whole_trace(run) for run in runs]

    command("forget", "--user", "alice", "--id", fact.pk)

    assert [whole_trace(run) for run in Run.objects.filter(output="Use form X4417.").order_by("created_at")] == before


def test_a_message_that_is_only_in_the_archive_can_be_forgotten_by_its_id(command, user, no_stay):
    say(user, "Please keep this one around.", "The zebra crossing secret is here.")
    archive()
    id = command("history", "--user", "alice")[1]["id"]

    command("forget", "--user", "alice", "--id", id)

    assert contents(user) == ["Please keep this one around."]
    assert places_with("zebra") == []


def test_forgetting_conversations_by_age_reaches_those_that_have_left_sql(user, no_stay):
    say(user, "An ancient zebra remark.")
    say(user, "Said just now.", session="new", at=timezone.now() - timedelta(hours=1))
    archive()

    forget(user=user, older_than_days=30, conversations=True)
    drain()

    assert contents(user) == ["Said just now."]
    assert places_with("zebra") == []


def test_until_the_objects_are_rewritten_no_reader_sees_the_text(user, no_stay, elsewhere):
    (message,) = say(user, "The zebra crossing secret is here.")
    archive()

    with elsewhere(archive_lock):
        forget(user=user, id=message.event_id)
        drain()
        assert contents(user) == []
    assert restore(first=MARCH.date(), last=MARCH.date()).restored == 0

    archive()
    assert places_with("zebra") == []
    assert not Forgetting.objects.unfinished().exists()


def test_a_forget_during_an_outage_of_storage_is_finished_by_the_next_archive_run(command, user, faulty_s3):
    (message,) = say(user, "The zebra crossing secret is here.")
    archive()
    faulty_s3.break_from(0, "fail")

    command("forget", "--user", "alice", "--id", message.event_id)

    assert contents(user) == []
    faulty_s3.heal()
    archive()
    assert places_with("zebra") == []


def test_a_message_that_is_forgotten_while_it_is_being_copied_does_not_stay_in_the_archive(user, monkeypatch):
    (message,) = say(user, "The zebra crossing secret is here.")
    write = objects.write
    with monkeypatch.context() as patch:
        patch.setattr(objects, "write", lambda *given: (write(*given), forget(user=user, id=message.event_id)))
        archive()
    drain()

    assert places_with("zebra") == []
