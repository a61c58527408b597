from datetime import timedelta
from itertools import count
from uuid import UUID

import pytest
from django.utils import timezone

from archive.archiving import adopt, archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup
from archive.cold import compaction, objects
from archive.cold.history import find_message
from archive.cold.journals import retry
from archive.cold.reconciliation import verify
from archive.models import Segment
from memory import storage
from memory.facts.forgetting import forget
from memory.jobs.job import cancel
from memory.jobs.worker import drain
from memory.recall.embeddings import reindex_memories
from memory.users import get_user
from pipelines.assistant.questions import ask
from tests.support.archives import MARCH, archived_lines, contents, say, stored_keys
from tests.support.crashes import Killed, killed_at_write
from tests.support.memories import recalled


@pytest.fixture
def trickle(monkeypatch):
    """Archive each text by itself, as release 1.0.0 did."""

    def archive_each(user, *texts, at=MARCH):
        with monkeypatch.context() as patch:
            patch.setattr(compaction, "SMALL_BYTES", 0)
            for number, text in enumerate(texts):
                say(user, text, at=at + timedelta(seconds=number), session=str(number % 2))
                archive()

    return archive_each


@pytest.fixture
def joined_before_the_next_read(monkeypatch):
    """As if another process compacted between a reader's look at the catalogue and its read of the object."""

    def arm():
        read = objects.read

        def late(key, **options):
            monkeypatch.setattr(objects, "read", read)
            assert compaction.compact()
            return read(key, **options)

        monkeypatch.setattr(objects, "read", late)
        monkeypatch.setattr(compaction, "PIECES_OF_TODAY", 2)

    return arm


def event_id_of(content):
    return next(UUID(line["event_id"]) for line in archived_lines() if line["content"] == content)


def test_the_objects_of_one_user_and_day_become_one(user, other_user, no_stay, trickle):
    trickle(user, "a", "b", "c")
    trickle(user, "next day", at=MARCH + timedelta(days=1))
    trickle(other_user, "x", "y")

    assert archive(dry_run=True).compacted == archive().compacted == 3

    assert sorted(Segment.objects.values_list("count", flat=True)) == [1, 2, 3]
    assert (len(stored_keys("chat-archive/")), len(archived_lines()), verify().problems) == (3, 6, ())
    assert (contents(user), contents(other_user)) == (["a", "b", "c", "next day"], ["x", "y"])
    assert archive().compacted == 0


def test_today_has_few_objects_however_often_the_archive_runs(user):
    now = timezone.now()
    for number in range(10):
        say(user, str(number), at=now)
        assert archive().archived == 1
        assert len(stored_keys("chat-archive/")) < compaction.PIECES_OF_TODAY

    assert [line["content"] for line in sorted(archived_lines(), key=lambda line: line["position"])] == [*"0123456789"]


def test_no_object_grows_past_the_batch_size(user, trickle, settings):
    trickle(user, *"abcde")
    settings.CREWKEEP_ARCHIVE_BATCH_SIZE = 2

    archive()

    assert sorted(Segment.objects.values_list("count", flat=True)) == [1, 2, 2]


def test_vectors_pass_to_the_joined_object(user, no_stay, trickle, embedding_server):
    trickle(user, "A golden retriever", "My locker code")
    reindex_memories()

    assert archive().compacted == 1

    assert recalled(user, "dog", kinds=["message"])[0] == "A golden retriever"
    assert (len(stored_keys("chat-vectors/")), reindex_memories().embedded) == (1, 0)


def test_a_damaged_object_is_left_as_it_is(user, no_stay, trickle):
    trickle(user, *"abc")
    key = stored_keys("chat-archive/")[0]
    storage.write(key, b"rubbish")

    assert archive().compacted == 1

    assert [finding.key for finding in verify().problems] == [key]


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("catalogue", ["kept", "lost"])
def test_a_kill_at_any_write_loses_and_repeats_nothing(no_stay, trickle, catalogue):
    for number in count():
        user = get_user(f"user-{number}")
        trickle(user, "a", "b")
        try:
            with killed_at_write(number):
                compaction.compact()
        except Killed:
            if catalogue == "lost":
                Segment.objects.filter(user=user).delete()
                adopt()
        else:
            break
        archive()
        assert (contents(user), user.segments.get().count) == (["a", "b"], 2)
        assert len(archived_lines()) == 2 * (number + 1)
    assert number > 5


@pytest.mark.parametrize("reader", ["history", "source", "recall"])
def test_a_reader_follows_a_message_into_the_joined_object(user, no_stay, trickle, joined_before_the_next_read, reader):
    trickle(user, "locker", "bicycle")
    read = {
        "history": lambda: contents(user, session="0"),
        "source": lambda: [find_message(user=user, event_id=event_id_of("locker")).content],
        "recall": lambda: recalled(user, "locker", kinds=["message"]),
    }[reader]
    assert read() == ["locker"]
    joined_before_the_next_read()

    assert read() == ["locker"]
    assert user.segments.count() == 1


def test_a_retry_follows_its_question_into_the_joined_object(user, no_stay, trickle, joined_before_the_next_read):
    run = ask(user=user, question="How long is leave?")
    cancel(run)
    asked_at = user.messages.get().created_at
    for text in "ab":
        trickle(user, text, at=asked_at)
    joined_before_the_next_read()

    retry(run=run)

    assert [message.content for message in user.messages.all()] == ["How long is leave?"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("when", ["before the joining", "before the small objects are deleted"])
def test_an_older_backup_gets_what_was_joined_and_not_what_was_forgotten(user, no_stay, trickle, monkeypatch, when):
    trickle(user, "locker one", "locker two")
    if when != "before the joining":
        with monkeypatch.context() as patch:
            patch.setattr(compaction, "sweep", lambda: None)
            compaction.compact()
    key = backup().key
    archive()
    # What is left is byte for byte one of the small objects, and so has its key.
    forget(user=user, id=event_id_of("locker two"))
    drain()

    restore_backup(key=key)
    archive()

    assert contents(user) == recalled(user, "locker", kinds=["message"]) == ["locker one"]
    assert (len(archived_lines()), verify().problems) == (1, ())


@pytest.mark.django_db(transaction=True)
def test_the_joined_object_of_a_renamed_user_is_not_restored_to_the_name_s_new_holder(user, no_stay, trickle):
    trickle(user, "a", "b")
    name, user.username = user.username, "renamed"
    user.save()
    holder = get_user(name)
    key = backup().key
    assert archive().compacted == 1

    restore_backup(key=key)

    assert (contents(user), contents(holder)) == (["a", "b"], [])
