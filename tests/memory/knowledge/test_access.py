import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError

from memory.errors import NotFound
from memory.knowledge.access import visible_clauses
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Version
from memory.knowledge.originals import open_original
from memory.knowledge.retrieval import search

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
    assert "pay.md" in documents(None, query)


def test_only_members_and_superusers_read_a_restricted_collection(pay, user, other_user):
    assert documents(user) == {"handbook.md", "pay.md"}
    assert documents(other_user) == {"handbook.md"}
    assert (visible_clauses(user=user).count(), visible_clauses(user=other_user).count()) == (6, 4)

    other_user.is_superuser = True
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
    (outcome,) = ingest(content=b"Article 1 No bonus.", filename="pay.md", user=other_user)

    assert "may not read" in outcome.error
