"""No file that was meant for a restricted collection lands in an open one."""

import io

import pytest
from django.core.management import CommandError, call_command

from memory.jobs.worker import drain
from memory.knowledge.ingestion import upload
from memory.knowledge.models import Collection, Document
from memory.users import OPERATOR

PAY = "Article 1 The bonus of a director is 9000."


@pytest.fixture
def board(command):
    command("collections", "restrict", "board room", "directors")
    return Collection.objects.all()


@pytest.mark.parametrize("name", ["Board Room", "board  room", "boardroom", "ｂｏａｒｄ　ｒｏｏｍ", "board\u200b room"])
def test_a_name_that_differs_only_by_case_width_or_spacing_is_refused(board, load, command, name):
    with pytest.raises(CommandError, match="from the collection 'board room'"):
        load(PAY, "pay.md", "--collection", name)
    for action in (["open", name], ["restrict", name, "clerks"]):
        with pytest.raises(CommandError, match="differs only by case or spacing"):
            command("collections", *action)

    assert (Collection.objects.count(), Document.objects.count()) == (1, 0)


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ("board", "baord"),
        ("board", "Boards"),
        ("board", "bord"),
        ("executives", "exectuivs"),
        ("board room", "board-room"),
        ("董事会", "懂事会"),
    ],
)
def test_a_mistyped_name_of_a_restricted_collection_makes_no_open_one(load, command, meant, typed):
    command("collections", "restrict", meant, "directors")

    with pytest.raises(CommandError, match="nearly that name"):
        load(PAY, "pay.md", "--collection", typed)
    assert (Collection.objects.count(), Document.objects.count()) == (1, 0)

    command("collections", "open", typed)
    load(PAY, "pay.md", "--collection", typed)
    assert Document.objects.get().collection.name == typed


@pytest.mark.parametrize(("restricted", "new"), [("hr", "pr"), ("internal", "external"), ("board", "onboarding")])
def test_a_name_that_is_clearly_another_still_makes_a_collection(load, command, restricted, new):
    command("collections", "restrict", restricted, "directors")

    load(PAY, "pay.md", "--collection", new)

    assert Document.objects.get().collection.name == new


@pytest.mark.parametrize("end", [lambda rows: rows.update(name="directors"), lambda rows: rows.delete()])
def test_the_old_name_of_a_restricted_collection_makes_no_open_one(board, load, command, end):
    upload(content=PAY.encode(), filename="queued.md", collection="board room", user=OPERATOR)
    end(board)

    assert "has or had a name like" in drain()[0].error
    with pytest.raises(CommandError, match="has or had a name like"):
        load(PAY, "pay.md", "--collection", "Board room")
    with pytest.raises(CommandError, match="has or had a name like"):
        command("collections", "open", "board room")
    assert not Collection.objects.filter(is_restricted=False).exists()


def test_an_old_name_can_be_restricted_again_and_then_opened_on_purpose(board, load, command):
    board.delete()

    command("collections", "restrict", "Board room", "directors")
    command("collections", "open", "Board room")

    assert load(PAY, "pay.md", "--collection", "Board room")["status"] == "ready"


def test_the_default_collection_is_not_made_again_open_after_a_rename(load, command):
    command("collections", "restrict", "general", "staff")
    Collection.objects.update(name="staff only")

    with pytest.raises(CommandError, match="has or had a name like"):
        load(PAY, "pay.md")


def test_of_two_stored_twins_only_the_restricted_one_takes_documents(board, load, command):
    Collection.objects.create(name="Board Room")
    command("collections", "open", "Board Room")

    assert load(PAY, "pay.md", "--collection", "board room")["status"] == "ready"
    with pytest.raises(CommandError, match="has or had a name like"):
        load(PAY, "bonus.md", "--collection", "Board Room")
    with pytest.raises(CommandError, match="has or had a name like"):
        command("documents", "move", "pay.md", "Board Room")

    command("collections", "restrict", "Board Room", "directors")
    assert load(PAY, "bonus.md", "--collection", "Board Room")["status"] == "ready"


def test_a_collection_that_is_made_open_says_so_once(load):
    assert "'hr' is new, and open to everybody" in load(PAY, "pay.md", "--collection", "hr")["warnings"][0]
    assert load(PAY, "bonus.md", "--collection", "hr")["warnings"] == []

    errors = io.StringIO()
    for _ in range(2):
        call_command("collections", "open", "it", stdout=io.StringIO(), stderr=errors)
    assert errors.getvalue().count("'it' is new, and open to everybody") == 1
