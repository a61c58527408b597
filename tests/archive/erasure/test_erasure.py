import json
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import connection
from django.db.models import ProtectedError
from django.test import Client, override_settings
from django.utils import timezone
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from archive.archiving import archive
from archive.cold.reconciliation import verify
from archive.erasure.jobs import erase_user
from archive.models import Erasure
from memory import redis_server, storage
from memory.blocks import replace_block
from memory.chats.conversations import get_conversation, read_window
from memory.chats.entries import Entry
from memory.chats.log import flush_user, log_messages
from memory.errors import Unavailable
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.lease import LeaseLost, claim
from memory.knowledge.ingestion import ingest
from memory.knowledge.retrieval import search
from memory.recall import recall
from memory.recall.cache import cache
from memory.users import OPERATOR, get_user
from pipelines.artifacts.store import run_prefix, save_artifact
from pipelines.assistant.questions import ask
from pipelines.models import Call, Run
from pipelines.reminders.schedule import set_reminder
from project.accounts import issue_token
from tests.support.archives import contents, places_with, say, stored_keys, whole_history
from tests.support.crashes import Killed, killed_at_write
from tests.support.rights import let_upload

pytestmark = pytest.mark.django_db(transaction=True)


def live_a_life(marker, *, facts=2):
    """Put the marker, which is also the user's name, in every store."""
    user, admin = get_user(marker), get_user("admin")
    run = Run.objects.create(user=user, crew="c", inputs={"q": marker}, status="failed", finished_at=timezone.now())
    Call.objects.create(run=run, kind="model", name="m", request=marker, result=marker)
    save_artifact(run=run, name=f"{marker}.txt", content=marker.encode())
    storage.write(f"{run_prefix(run, 'report')}left-by-a-crash.md", marker.encode())
    say(user, f"An archived remark by {marker}.", session=marker)
    say(user, f"A step for {marker}.", is_trace=True)
    with override_settings(CREWKEEP_CHAT_RETENTION_DAYS=0, CREWKEEP_RUN_RETENTION_DAYS=0):
        archive()
    say(user, f"A recent remark by {marker}.")
    for number in range(facts):
        remember(user=user, text=f"Shelf {number} holds {marker}", key=f"shelf-{number}")
    fact = remember(user=user, text=f"Shelf 0 now holds more {marker}", key="shelf-0")
    replace_block(user=user, label="profile", text=marker)
    replace_block(user=admin, label="note", text=f"Note {user.pk}.", author=marker)
    recall(user=user, query=marker)
    set_reminder(user=user, text=marker, due_at=timezone.now() + timedelta(days=1))
    issue_token(user=user, name=marker)
    Client().force_login(user)
    daily = IntervalSchedule.objects.get_or_create(every=1, period="days")[0]
    task = PeriodicTask.objects.create(
        name=marker, task="crewkeep.run_crew", interval=daily, kwargs=json.dumps({"crew": "c", "user": marker})
    )
    for changed in (user, fact, task):
        LogEntry.objects.log_actions(admin.pk, [changed], CHANGE)
    conversation = get_conversation(user=user, session="s")
    read_window(conversation=conversation)
    log_messages(conversation=conversation, entries=[Entry(role="user", content=f"Not flushed yet, {marker}.")])
    return user


def database_bytes():
    if connection.vendor != "sqlite":
        return b""
    path = Path(connection.settings_dict["NAME"])
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


@pytest.mark.slow
@pytest.mark.parametrize("services", [[], ["with_redis", "with_s3"]], ids=["embedded", "distributed"])
def test_no_trace_of_an_erased_user_is_in_any_store_and_the_other_keeps_everything(command, request, services):
    for name in services:
        request.getfixturevalue(name)
    if connection.vendor == "sqlite":
        # Some builds of SQLite zero freed pages anyway, which would hide a missing VACUUM.
        connection.cursor().execute("PRAGMA secure_delete = OFF")
    kept, erased = live_a_life("quokka", facts=150), live_a_life("zebrafish", facts=150)
    flush_user(user=kept)
    places, history = places_with("quokka"), whole_history(kept)
    assert {place.split()[0] for place in places_with("zebrafish")} >= {
        "table",
        "object",
        "redis" if services else "file",
    }

    receipt = command("erase_user", "zebrafish", "--yes")

    assert places_with("zebrafish") == []
    assert b"zebrafish" not in database_bytes()
    assert not cache.holds(user_id=erased.pk)
    if redis := redis_server.client():
        assert redis.keys(f"*:user:{erased.pk}:*") == []
    assert (places_with("quokka"), whole_history(kept), kept.facts.active().count()) == (places, history, 150)
    assert verify().problems == ()
    counted = {
        "facts": 151,
        "archived_messages": 1,
        "artifacts": 2,
        "archive_objects": 3,
        "schedules": 1,
        "sessions": 1,
        "admin_log_entries": 3,
    }
    assert receipt["removed"].items() >= counted.items()


def test_erasure_needs_confirming_and_a_name_that_exists(command, user):
    with pytest.raises(CommandError, match="Add --yes"):
        command("erase_user", "alice")
    with pytest.raises(CommandError, match="no user named 'alicia'"):
        command("erase_user", "alicia", "--yes")

    assert User.objects.get() == user
    assert stored_keys() == []


def test_the_worker_of_an_erased_user_s_run_can_write_no_more(user):
    lease = claim(Run.objects.create(user=user, crew="c"))

    assert erase_user(name="alice").removed["runs_stopped"] == 1

    with pytest.raises(LeaseLost):
        save_artifact(run=lease.job, name="late.txt", content=b"late", lease=lease)
    assert stored_keys("artifacts/") == []


def test_the_documents_that_a_user_uploaded_stay_with_the_organisation(user):
    let_upload(user)
    ingest(content=b"# Leave\n\nArticle 1 Staff get ten days of leave.", filename="leave.md", user=user)
    ask(user=user, question="How many days of leave do zebrafish get?", report="md").refresh_from_db()

    erase_user(name="alice")

    assert "ten days" in search("leave", user=OPERATOR)[0].text
    assert len(stored_keys("policy-source/")) == 1
    assert places_with("alice") == places_with("zebrafish") == []


def test_the_archive_of_a_renamed_user_is_erased_and_that_of_the_name_s_new_holder_is_not(user, other_user, no_stay):
    say(user, "zebrafish")
    archive()
    User.objects.filter(pk=user.pk).update(username="carol")
    User.objects.filter(pk=other_user.pk).update(username="alice")

    erase_user(name="alice")
    assert contents(user) == ["zebrafish"]
    erase_user(name="carol")
    assert places_with("zebrafish") == []


def test_deleting_a_user_in_any_other_way_cannot_strand_their_archive(user):
    say(user, "hello")
    archive()

    with pytest.raises(ProtectedError):
        user.delete()


@pytest.mark.parametrize("stride", [17, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_an_erasure_that_crashes_at_any_write_is_finished_by_running_it_again(stride):
    for number in count(0, stride):
        live_a_life("zebrafish")
        try:
            with killed_at_write(number):
                erase_user(name="zebrafish")
            break
        except Killed:
            erase_user(name="zebrafish")
            assert places_with("zebrafish") == []
    assert number > 30


@pytest.mark.slow
def test_an_erasure_that_storage_interrupted_is_finished_by_the_next_archive_run(faulty_s3):
    user = live_a_life("zebrafish")
    faulty_s3.choose = lambda method, path: "fail" if method == "DELETE" and "chat-archive" in path else None
    with pytest.raises(Unavailable):
        erase_user(name="zebrafish")
    assert not User.objects.get(pk=user.pk).is_active
    faulty_s3.heal()

    archive()

    assert places_with("zebrafish") == []
    assert Erasure.objects.get().removed["artifacts"] == 2


def test_no_receipt_is_given_while_redis_may_hold_the_user_s_messages(with_redis):
    live_a_life("zebrafish")
    with_redis.stop()

    with pytest.raises(Unavailable, match="Redis"):
        erase_user(name="zebrafish")

    with_redis.start()
    assert erase_user(name="zebrafish").removed["pending_messages"] == 1
    assert places_with("zebrafish") == []


def test_redis_s_files_hold_nothing_of_the_user_once_the_receipt_is_given(with_redis, user, other_user):
    def on_disk():
        return b"".join(file.read_bytes() for file in with_redis.folder.rglob("*.aof*"))

    redis_server.client().config_set("rdbcompression", "no")
    for speaker, content in ((other_user, "quokka"), (user, "zebrafish")):
        log_messages(conversation=get_conversation(user=speaker), entries=[Entry(role="user", content=content)])
    assert b"zebrafish" in on_disk()

    erase_user(name="alice")

    assert b"zebrafish" not in on_disk()
    assert contents(other_user) == ["quokka"]


def test_the_ledger_of_a_renamed_user_s_forgettings_is_erased_and_that_of_others_is_not(user, other_user):
    for person in (user, other_user):
        forget(user=person, id=remember(user=person, text="I like tea").pk)
    User.objects.filter(pk=user.pk).update(username="carol")
    User.objects.filter(pk=other_user.pk).update(username="alice")

    assert erase_user(name="alice").removed["forgettings"] == 1

    (key,) = stored_keys("forgettings/")
    assert user.forgettings.get().pk.hex in key
