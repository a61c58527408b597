import io
import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from archive.archiving import archive
from archive.cold.reconciliation import verify
from archive.models import Segment
from memory import storage
from memory.users import find_user
from tests.support.archives import archived_lines, contents, say, stored_keys, whole_history

DAY = timedelta(days=1)


def test_verify_names_each_missing_damaged_and_unknown_object(user, no_stay):
    say(user, "a", "b", "c", "d", step=DAY)
    archive()
    missing, damaged, unknown, _ = stored_keys()
    storage.delete(missing)
    storage.write(damaged, storage.read(damaged)[:-1])
    Segment.objects.filter(key=unknown).delete()
    storage.write("chat-archive/README.txt", b"Someone else's file.")
    output = io.StringIO()

    with pytest.raises(CommandError, match="with a problem: 3"):
        call_command("archive", "--verify", "--json", stdout=output)

    report = json.loads(output.getvalue())
    assert report["verified"] == 1
    assert {each["key"]: each["problem"] for each in report["problems"]} == {
        missing: "missing",
        damaged: "damaged",
        unknown: "unknown to the database",
    }


def test_following_the_advice_writes_a_missing_object_again_from_sql(command, user):
    say(user, "still in SQL")
    archive()
    storage.delete(stored_keys()[0])
    assert "still has all of it" in verify().problems[0].advice

    assert command("archive", "--adopt")["dropped"] == 1

    assert [line["content"] for line in archived_lines()] == ["still in SQL"]
    assert verify().problems == ()


def test_an_object_that_is_lost_for_good_can_be_given_up(command, user, no_stay):
    say(user, "lost", "kept", step=DAY)
    archive()
    storage.delete(stored_keys()[0])

    command("archive", "--adopt")

    assert contents(user) == ["kept"]


def test_an_empty_database_adopts_the_archive_from_storage_alone(user, other_user, no_stay):
    say(user, "b", "a", "c")
    say(user, "step", is_trace=True, session="会话")
    say(other_user, "his")
    archive()
    before, keys = whole_history(user, other_user), stored_keys()
    Segment.objects.all().delete()
    User.objects.all().delete()

    archive()

    assert whole_history(find_user("alice"), find_user("bob")) == before
    assert stored_keys() == keys


@pytest.mark.parametrize("version", ["-v1-", "-v2-"])
def test_an_object_that_cannot_be_read_is_reported_and_left_in_storage(command, user, version):
    say(user, "one")
    archive()
    stranger = stored_keys()[0].replace("-v1-", version).replace("/03/01/", "/03/02/")
    storage.write(stranger, b"not what the key says")

    with pytest.raises(CommandError, match=stranger):
        command("archive", "--adopt")

    assert storage.exists(stranger)
