import json

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError

from memory.chats.conversations import read_messages
from memory.chats.imports import import_chats
from memory.jsonl import split_lines
from memory.models import Message


def row(**fields):
    plain = {"user": "alice", "session": "s1", "id": "m1", "role": "user", "name": "Alice", "content": "Hello"}
    return json.dumps({**plain, "created_at": "2024-03-01T12:00:00Z", **fields})


def load(*lines):
    return import_chats(split_lines("\n".join(lines)))


def test_a_repeated_import_adds_nothing(command, tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text("\n".join([row(), row(session="s2"), row(user="bob"), row()]))
    assert command("import_chats", path) == {"imported": 3, "unchanged": 1, "forgotten": 0, "errors": []}
    assert command("import_chats", path) == {"imported": 0, "unchanged": 4, "forgotten": 0, "errors": []}


def test_equal_times_keep_the_order_of_the_file(user):
    ids = [str(number) for number in range(510, 0, -1)]
    load(*(row(id=source_id) for source_id in ids), row(id="first", created_at="2024-03-01T19:00:00+08:00"))
    assert [message.source_id for message in read_messages(user=user)] == ["first", *ids]


def test_a_message_has_the_same_identity_after_it_has_left_sql(db):
    load(row())
    event_id = Message.objects.get().event_id
    User.objects.all().delete()
    load(row())
    assert Message.objects.get().event_id == event_id


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ('{"user": "bob", ', "is not JSON"),
        ("[1]", "one JSON object"),
        (row(user="bob", content=None), '"content" is missing'),
        (row(user="bob", content=["parts"]), '"content" must be text'),
        (row(user="bob", session=" "), '"session" is empty'),
        (row(user="bob", role="robot"), "'robot' is unknown"),
        (row(user="bob", created_at="01/02/2024"), "ISO 8601"),
        (row(user="bob", content="x" * 100_001), "the limit is 100,000"),
        (row(user="bob", id="x" * 201), "the limit is 200"),
        (row(content="Something else"), "has the id 'm1'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_line_is_reported_by_number_and_the_rest_is_kept(db, line, error):
    result = load(row(), "", line, row(id="m2"))
    (broken,) = result.errors
    assert (result.imported, broken.line) == (2, 3)
    assert broken.error.startswith("Line 3")
    assert error in broken.error
    assert [user.username for user in User.objects.all()] == ["alice"]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_file_that_is_one_array_is_refused_once_with_the_fix(command, tmp_path, indent):
    (tmp_path / "chats.json").write_text(json.dumps([json.loads(row())], indent=indent))

    with pytest.raises(CommandError, match=r"one JSON array.*jq"):
        command("import_chats", tmp_path / "chats.json")


def test_the_command_fails_when_a_line_was_left_out(command, tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text(row() + "\nbroken\n")
    with pytest.raises(CommandError, match="line 2"):
        command("import_chats", path, json=False)
    assert Message.objects.count() == 1


def test_rows_as_other_programs_write_them_are_read(user):
    line = {
        "User": "alice",
        "session": 7,
        "ID": 1,
        "role": "AI",
        "created_at": "2024/3/1 9:00",
        "content": "a\x00\ud800",
    }
    assert load(json.dumps(line)).imported == 1
    message = user.messages.get()
    assert (message.conversation.session, message.source_id, message.role) == ("7", "1", "assistant")
    assert (message.content, message.created_at.isoformat()) == ("a��", "2024-03-01T09:00:00+00:00")
