"""Recall reaches messages that have left SQL."""

from datetime import timedelta

import pytest

from archive.archiving import adopt, archive
from archive.cold import objects
from archive.cold.messages import restore
from archive.cold.vectors import read_vectors
from archive.erasure.jobs import erase_user
from archive.models import Segment
from memory import storage
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.models import Embedding, Message
from memory.outages import down_until
from memory.recall import recall
from memory.recall.cache import cache
from memory.recall.embeddings import reindex_memories
from memory.search.embedders import get_embedder
from tests.support.archives import MARCH, say, stored_keys
from tests.support.memories import recalled

pytestmark = pytest.mark.usefixtures("no_stay")

CHAT = ("What pet do you have?", "A golden retriever", "My locker code is 4417", "我喜欢靠窗的座位")
BY_MEANING = "dog"


def messages(user, query, **options):
    return recalled(user, query, kinds=["message"], **options)


def test_archived_messages_are_found_as_before_and_nothing_is_embedded_again(user, other_user, embedding_server):
    def found():
        queries = ("pet", BY_MEANING, "locker", "靠窗")
        return [vars(hit) for query in queries for hit in recall(user=user, query=query, kinds=["message"])]

    say(user, *CHAT, name="Ann", step=timedelta(hours=6))
    say(other_user, "My locker is broken")
    reindex_memories()
    before = found()
    embedding_server.texts.clear()

    archive()
    drain()

    assert not Message.objects.exists()
    assert not Embedding.objects.exclude(message=None).exists()
    assert not set(CHAT[1:3]).intersection(embedding_server.texts)
    for _ in ("this process", "a new one"):
        after = found()
        assert [hit | {"score": 0, "parts": 0} for hit in after] == [hit | {"score": 0, "parts": 0} for hit in before]
        cache.reset()


def test_an_archive_without_vectors_is_found_by_keywords_until_it_is_embedded(user, request):
    say(user, CHAT[1])
    archive()
    request.getfixturevalue("with_embedder")
    assert (messages(user, "retriever"), messages(user, BY_MEANING)) == ([CHAT[1]], [])

    archive()
    drain()

    assert messages(user, BY_MEANING) == [CHAT[1]]


def test_lost_vectors_are_reported_and_made_again(user, with_embedder, caplog):
    say(user, CHAT[1])
    reindex_memories()
    archive()
    storage.write(stored_keys(objects.VECTORS)[0], b"rubbish")
    assert messages(user, BY_MEANING) == []
    assert "archive --adopt" in caplog.text

    adopt()
    drain()

    assert messages(user, BY_MEANING) == [CHAT[1]]


def test_a_message_that_is_in_both_tiers_is_found_once_and_traces_and_withheld_ones_never(user):
    say(user, "locker one", "locker withheld")
    say(user, "locker trace", is_trace=True)
    user.messages.filter(content="locker withheld").update(is_withheld=True)
    archive()
    assert messages(user, "locker") == ["locker one"]

    restore(first=MARCH.date(), last=MARCH.date())
    assert messages(user, "locker") == ["locker one"]
    archive()
    assert messages(user, "locker") == ["locker one"]


def test_an_archived_reminder_that_nothing_says_who_wrote_is_not_recalled(user):
    say(user, "locker one")
    say(user, "Empty the locker", role="assistant", name="reminder")
    archive()

    assert messages(user, "locker") == ["locker one"]


def test_an_archived_message_is_outdated_by_a_later_fact(user):
    say(user, "My office is in Leeds")
    remember(user=user, text="The user works in Leeds", key="office", source=user.messages.get())
    archive()
    remember(user=user, text="The user works in York", key="office")

    hits = recall(user=user, query="office Leeds", kinds=["fact", "message"])

    assert [(hit.kind, hit.outdated) for hit in hits] == [("fact", False), ("message", True)]


def test_forgetting_hides_a_message_at_once_and_then_removes_its_vector(user, with_embedder):
    secret, kept = say(user, CHAT[2], CHAT[1])
    reindex_memories()
    archive()
    assert CHAT[2] in messages(user, "locker")

    forget(user=user, id=secret.event_id)
    assert CHAT[2] not in messages(user, "locker")
    drain()

    segment = Segment.objects.get()
    assert stored_keys(objects.VECTORS) == [objects.vectors_key(segment.key)]
    assert list(read_vectors(segment, get_embedder())) == [kept.event_id]
    assert messages(user, BY_MEANING) == [CHAT[1]]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("how", ["erasure", "erasure with no catalogue", "expiry"])
def test_vectors_go_with_their_object(user, with_embedder, settings, how):
    say(user, *CHAT[:2])
    reindex_memories()
    archive()
    assert stored_keys(objects.VECTORS)
    assert messages(user, "pet")

    if how == "expiry":
        settings.CREWKEEP_ARCHIVE_RETENTION_DAYS = 1
        archive()
        assert messages(user, "pet") == []
    else:
        if how != "erasure":
            Segment.objects.all().delete()
        erase_user(name=user.username)

    assert stored_keys(objects.VECTORS) == []


def test_while_storage_is_down_recall_warns_and_gives_what_sql_has(user, faulty_s3, caplog):
    say(user, "locker locker")
    archive()
    say(user, "I have lost the key of my locker", session="new")
    assert messages(user, "locker", limit=1) == ["locker locker"]
    faulty_s3.choose = lambda method, path: (403, b"")

    for _ in ("with the archive indexed", "without"):
        assert messages(user, "locker", limit=1) == ["I have lost the key of my locker"]
        cache.reset()
        down_until.clear()
    assert "without archived messages" in caplog.text
    assert len(messages(user, "locker")) == 1

    faulty_s3.heal()
    down_until.clear()
    assert len(messages(user, "locker")) == 2


def test_a_damaged_object_costs_only_its_own_messages(user, caplog):
    say(user, "locker one", "locker two", step=timedelta(days=1))
    archive()
    key = stored_keys("chat-archive/")[0]
    storage.write(key, b"rubbish")

    assert messages(user, "locker") == ["locker two"]
    assert key in caplog.text
