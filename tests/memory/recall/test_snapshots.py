"""A large index is kept in storage. Here three rows are large, and `cache.reset` stands for a new process."""

import io

import numpy as np
import pytest

from archive.archiving import archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup
from archive.cold.objects import VECTORS
from archive.erasure.jobs import erase_user
from archive.pruning import prune
from memory import storage
from memory.facts.forgetting import forget
from memory.facts.remembering import remember, remember_for_team
from memory.jobs.worker import drain
from memory.recall import cache as cache_module
from memory.recall import index, recall, snapshots
from memory.recall.cache import cache
from memory.recall.embeddings import reindex_memories
from memory.search.bm25 import term_ids
from tests.support.archives import places_with, stored_keys
from tests.support.memories import recalled, say

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def soon_large(monkeypatch):
    monkeypatch.setattr(cache_module, "SNAPSHOT_AFTER", 3)


@pytest.fixture
def indexed(monkeypatch):
    """The texts that have been put into an index."""
    texts, terms_of = [], index.terms_of
    monkeypatch.setattr(index, "terms_of", lambda text: texts.append(text) or terms_of(text))
    return texts


def fill(user):
    for drink in ("tea", "coffee", "cocoa"):
        say(user, f"I drink {drink}", name="Ann")


def is_stored(word):
    arrays = [np.load(io.BytesIO(storage.read(key))) for key in stored_keys(snapshots.FOLDER)]
    return any(term_ids([word])[0] in each["keywords.terms"] for each in arrays)


def test_a_new_process_indexes_only_what_came_after_the_snapshot_and_ranks_the_same(user, with_embedder, indexed):
    fill(user)
    remember(user=user, text="Allergic to milk", categories=["health"])
    reindex_memories()
    recalled(user, "drink")
    gone = user.messages.get(content="I drink cocoa")
    gone.delete()
    say(user, "I drink water")
    warm = [(hit.text, hit.confidence) for hit in recall(user=user, query="What does Ann sip?")]
    cache.reset()
    indexed.clear()

    assert [(hit.text, hit.confidence) for hit in recall(user=user, query="What does Ann sip?")] == warm
    assert indexed == ["I drink water"]
    assert gone.content not in dict(warm)
    assert recalled(user, "milk", category="health") == ["Allergic to milk"]


def test_the_archive_stores_the_index_of_what_it_moved_to_a_bucket(
    user, with_s3, with_embedder, settings, monkeypatch, indexed
):
    monkeypatch.setattr("archive.archiving.SNAPSHOT_AFTER", 3)
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    fill(user)
    reindex_memories()
    archive()
    cache.reset()
    indexed.clear()

    assert recalled(user, "espresso", kinds=["message"])[0] == "I drink coffee"
    assert indexed == []


def test_a_newer_snapshot_replaces_the_older(user):
    keys = []
    for _ in range(2):
        fill(user)
        recalled(user, "drink")
        keys += stored_keys(snapshots.FOLDER)

    assert len(set(keys)) == len(keys) == 2


@pytest.mark.parametrize("fault", ["missing", "cut short", "one byte", "another embedder"])
def test_a_snapshot_that_cannot_be_used_is_made_again(user, fault, request, indexed):
    fill(user)
    recalled(user, "drink")
    (key,) = stored_keys(snapshots.FOLDER)
    content = storage.read(key)
    if fault == "missing":
        storage.delete(key)
    elif fault == "another embedder":
        request.getfixturevalue("with_embedder")
    else:
        storage.write(key, content[:500] if fault == "cut short" else content.replace(b'"Ann"', b'"Bob"'))

    for expected in (3, 0):
        cache.reset()
        indexed.clear()
        assert (len(recalled(user, "drink")), len(indexed)) == (3, expected)


@pytest.mark.parametrize(
    ("offset", "value"), [(6, 99), (8, 1), (10, 99), (10, 8)], ids=["version", "encrypted", "method", "deflated"]
)
def test_recall_outlives_damage_to_the_directory_of_any_of_its_files(user, with_embedder, settings, offset, value):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    fill(user)
    reindex_memories()
    archive()
    recalled(user, "drink")
    for folder in (snapshots.FOLDER, VECTORS):
        (key,) = stored_keys(folder)
        content = bytearray(storage.read(key))
        content[content.rindex(b"PK\x01\x02") + offset] = value
        storage.write(key, bytes(content))
    cache.reset()

    assert len(recalled(user, "drink", kinds=["message"])) == 3


def test_archived_messages_are_recalled_while_no_snapshot_can_be_written(user, settings, caplog):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    fill(user)
    archive()
    (settings.MEDIA_ROOT / snapshots.FOLDER).write_text("A file is in the folder's place.")

    for _ in range(2):
        assert len(recalled(user, "drink", kinds=["message"])) == 3
    assert "could not be stored" in caplog.text


@pytest.mark.parametrize("days", [90, 0], ids=["in SQL", "archived"])
def test_forgetting_leaves_a_snapshot_of_the_rest(user, settings, days, indexed):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = days
    fill(user)
    secret = say(user, "My zebrafinch sings", name="Zed", session="pets")
    archive()
    recalled(user, "drink")
    assert is_stored("zebrafinch")

    forget(user=user, id=secret.event_id)
    cache.reset()
    assert recalled(user, "zebrafinch") == []
    drain()

    assert (is_stored("zebrafinch"), is_stored("tea"), places_with('"Zed"')) == (False, True, [])


def test_forgetting_reaches_the_snapshot_of_a_team(user):
    facts = [remember_for_team(team="sales", text=f"We sell {goods}") for goods in ("tea", "rice", "salt", "opium")]
    recalled(user, "sell", team="sales")
    assert is_stored("opium")

    forget(team="sales", id=facts[-1].pk)
    drain()

    assert (is_stored("opium"), is_stored("tea")) == (False, True)


def test_a_snapshot_that_was_being_written_during_a_forgetting_is_not_kept(user, monkeypatch):
    fill(user)
    secret = say(user, "My zebrafinch sings", session="pets")
    publish = snapshots.publish

    def late(file, mark):
        monkeypatch.setattr(snapshots, "publish", publish)
        forget(user=user, id=secret.event_id)
        drain()
        return publish(file, mark)

    monkeypatch.setattr(snapshots, "publish", late)
    recalled(user, "drink")

    assert not user.messages.filter(pk=secret.pk).exists()
    assert not is_stored("zebrafinch")


def test_erasure_deletes_only_that_users_snapshot(user, other_user):
    for owner in (user, other_user):
        fill(owner)
        recalled(owner, "drink")

    erase_user(name=user.username)

    assert stored_keys(snapshots.FOLDER) == stored_keys(snapshots.folder_of_user(other_user.pk)) != []


def test_pruning_deletes_only_an_old_snapshot_that_sql_does_not_name(user, monkeypatch):
    fill(user)
    recalled(user, "drink")
    named = stored_keys(snapshots.FOLDER)
    storage.write(f"{snapshots.folder_of_user(user.pk)}left-by-a-crash.npz", b"")

    assert prune().temporary_objects == 0
    assert (snapshots.prune_snapshots(), stored_keys(snapshots.FOLDER)) == (1, named)


def test_a_restore_drops_a_snapshot_that_is_newer_than_the_backup(user):
    say(user, "I drink water")
    key = backup().key
    fill(user)
    recalled(user, "drink")

    restore_backup(key=key)

    assert (stored_keys(snapshots.FOLDER), recalled(user, "drink")) == ([], ["I drink water"])
