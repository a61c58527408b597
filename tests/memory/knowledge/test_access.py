import pytest
from django.contrib.auth.models import AnonymousUser, Group, User
from django.core.management import CommandError

from archive.erasure.jobs import erase_user
from memory import storage
from memory.errors import NotFound
from memory.jobs.worker import drain
from memory.knowledge import progress
from memory.knowledge.access import visible_clauses, visible_collections
from memory.knowledge.ingestion import ingest, upload
from memory.knowledge.models import Ingestion, Version
from memory.knowledge.originals import open_original
from memory.knowledge.retrieval import search
from memory.knowledge.versions import list_documents
from memory.users import OPERATOR
from tests.support.rights import let_upload

PAY = "Article 1 The hotel bonus of a director is 9000.\n\nArticle 2 Salaries are secret."


@pytest.fixture
def pay(load, command, user, handbook):
    """A document that only `user` may read, beside the handbook."""
    load(handbook)
    command("collections", "restrict", "board", "directors")
    command("groups", "add", "directors", user.username)
    load(PAY, "pay.md", "--collection", "board")
    return Version.objects.get(document__name="pay.md")


def documents(user, query="hotel bonus"):
    return {hit.document for hit in search(query, user=user)}


@pytest.mark.parametrize("query", ["hotel bonus", "Article 1 of pay", "What do executives earn?"])
def test_a_hidden_document_changes_nothing_in_an_outsiders_results(with_embedder, load, command, user, handbook, query):
    load(handbook)
    before = search(query, user=user)
    command("collections", "restrict", "board", "directors")

    load(PAY, "pay.md", "--collection", "board")

    assert search(query, user=user) == before
    assert "pay.md" in documents(OPERATOR, query)


def test_only_members_and_superusers_read_a_restricted_collection(pay, user, other_user):
    assert documents(user) == {"handbook.md", "pay.md"}
    assert documents(other_user) == {"handbook.md"}
    assert (visible_clauses(user=user).count(), visible_clauses(user=other_user).count()) == (6, 4)

    User.objects.filter(pk=other_user.pk).update(is_superuser=True)
    assert "pay.md" in documents(other_user)


def test_only_a_reader_opens_the_original(pay, user, other_user):
    with open_original(version=pay, user=user) as file:
        assert file.read().decode() == PAY
    with pytest.raises(NotFound):
        open_original(version=pay, user=other_user)


def test_a_file_that_also_holds_a_hidden_document_is_not_handed_out(pay, load, command, other_user):
    load(
        '{"document": "a", "clause": "1", "text": "Open."}\n{"document": "b", "clause": "1", "text": "Shut."}',
        "x.jsonl",
    )
    command("documents", "move", "b", "board")

    with pytest.raises(NotFound):
        open_original(version=Version.objects.get(document__name="a"), user=other_user)


def test_a_change_of_readers_holds_from_the_next_search(pay, command, user):
    assert "pay.md" in documents(user)

    command("groups", "remove", "directors", user.username)
    assert "pay.md" not in documents(user)

    command("collections", "open", "board")
    assert "pay.md" in documents(user)


def test_deleting_its_last_group_does_not_open_a_collection(pay, command, user):
    Group.objects.all().delete()

    assert documents(user) == {"handbook.md"}
    assert "superusers only" in command("collections", "list", json=False)


def test_a_new_version_stays_in_its_collection(pay, load, other_user):
    load(PAY.replace("9000", "9500"), "pay.md")

    assert documents(other_user) == {"handbook.md"}
    with pytest.raises(CommandError, match="Another collection"):
        load(PAY, "pay.md", "--collection", "general")


def test_an_outsider_cannot_replace_a_document_that_is_hidden_from_them(pay, other_user):
    let_upload(other_user)

    (outcome,) = ingest(content=b"Article 1 No bonus.", filename="pay.md", user=other_user)

    assert "may not read" in outcome.error


@pytest.mark.parametrize("nobody", [None, AnonymousUser(), "operator"], ids=["none", "anonymous", "text"])
def test_what_is_neither_a_user_nor_the_operator_reads_and_uploads_nothing(pay, nobody):
    assert search("hotel", user=nobody) == list_documents(user=nobody) == []
    assert not visible_clauses(user=nobody).exists()
    with pytest.raises(NotFound):
        open_original(version=pay, user=nobody)
    assert ingest(content=b"Article 1 No bonus.", filename="pay.md", user=None)[0].status == "failed"


def test_a_user_who_was_loaded_earlier_has_the_rights_of_now(pay, admin_user):
    collections = visible_collections(user=admin_user)

    User.objects.update(is_superuser=False)
    assert documents(admin_user) == {"handbook.md"}

    User.objects.update(is_active=False)
    assert documents(admin_user) == set()
    assert not collections.exists()


LOSSES = {
    "deactivated": lambda user: User.objects.filter(pk=user.pk).update(is_active=False),
    "out of the group": lambda user: user.groups.clear(),
    "without the permission": lambda user: user.user_permissions.clear(),
    "deleted": lambda user: User.objects.filter(pk=user.pk).delete(),
}


def queue_a_raise(user):
    let_upload(user)
    upload(content=PAY.replace("9000", "99000").encode(), filename="raise.md", name="pay.md", user=user)


def assert_nothing_came_of_it(pay):
    assert Version.objects.get(document=pay.document) == pay
    assert {stored.key for stored in storage.walk("policy-source/")} == {v.source_key for v in Version.objects.all()}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_queued_upload_has_the_rights_that_its_user_has_when_it_runs(pay, user, loss):
    queue_a_raise(user)
    LOSSES[loss](user)

    drain()

    assert_nothing_came_of_it(pay)


@pytest.mark.parametrize("loss", LOSSES)
def test_rights_that_are_lost_while_an_upload_is_embedded_stop_it_too(embedding_server, pay, user, loss):
    queue_a_raise(user)
    with progress.listening(lambda *_: LOSSES[loss](user)):
        drain()

    assert any("99000" in text for text in embedding_server.texts)
    assert_nothing_came_of_it(pay)


@pytest.mark.django_db(transaction=True)
def test_the_queued_upload_of_an_erased_user_leaves_no_version_file_or_row(pay, user):
    queue_a_raise(user)
    erase_user(name=user.username)

    drain()

    assert_nothing_came_of_it(pay)
    assert not Ingestion.objects.filter(filename="raise.md").exists()
