from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from archive import compaction
from archive.archiving import adopt, archive
from archive.models import Segment
from archive.verifying import verify
from memory import storage
from memory.recall.indexing import reindex_memories
from memory.users import get_user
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
