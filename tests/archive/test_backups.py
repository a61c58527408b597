import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import psycopg2
import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import connection

from archive.archiving import archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup, list_backups
from archive.cold import objects
from archive.cold.reconciliation import verify
from archive.erasure.jobs import erase_user
from archive.pruning import prune
from memory import storage
from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.log import flush, log_messages
from memory.errors import Conflict, Unavailable
from memory.facts.editing import retire
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.locks import file_lock
from memory.jobs.processes import present
from memory.jobs.worker import drain
from memory.models import Message, RejectedMessage
from memory.users import find_user, get_user
from pipelines.artifacts.store import save_artifact
from pipelines.models import Run
from tests.support.archives import MARCH, contents, places_with, say, stored_keys
from tests.support.crashes import Killed, killed_at_write
from tests.support.installation import Installation
from tests.support.processes import free_port, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

RULES = "# Leave\n\nArticle 1 Staff get ten days of leave.\n\nArticle 2 Claims need a receipt.\n"


def outside_backups(marker):
    return [place for place in places_with(marker) if "backups/" not in place]


@pytest.mark.slow
def test_after_a_restore_answers_and_memories_are_those_of_the_backup(command, user, tmp_path, with_embedder):
    (rules := tmp_path / "rules.md").write_text(RULES)
    command("ingest", rules)
    remember(user=user, text="我喜欢靠窗的座位")

    def knowledge():
        answer = command("ask", "How many days of leave?", "--user", "carol")
        memories = command("recall", "靠窗的座位", "--user", "alice")
        return (
            answer["answer"],
            [each["quote"] for each in answer["citations"]],
            [(hit["id"], hit["text"]) for hit in memories],
        )

    before, key = knowledge(), command("backup")["key"]
    rules.write_text(RULES.replace("ten", "two"))
    command("ingest", rules)
    retire(user=user, fact_id=user.facts.get().pk)
    assert knowledge() != before

    command("restore_backup", key, "--yes")
    command("reindex")

    assert knowledge() == before
    assert "ten days" in before[0]
    assert before[2]


@pytest.mark.slow
def test_archive_objects_newer_than_the_backup_are_adopted_and_never_pruned(user, no_stay):
    say(user, "in the backup")
    key = backup().key
    say(user, "after it", at=MARCH + timedelta(days=1))
    say(get_user("carol"), "from a newer user")
    archive()
    keys = stored_keys()

    assert restore_backup(key=key).adopted == 3
    prune()
    assert archive().archived == 0

    assert contents(user) == ["in the backup", "after it"]
    assert contents(find_user("carol")) == ["from a newer user"]
    assert stored_keys() == keys


@pytest.mark.slow
def test_an_object_that_was_being_written_during_the_backup_is_adopted(user, no_stay, monkeypatch):
    say(user, "one")
    write, made = objects.write, []
    with monkeypatch.context() as patch:
        patch.setattr(objects, "write", lambda *given: (made.append(backup()), write(*given)))
        archive()

    assert restore_backup(key=made[0].key).adopted == 1


@pytest.mark.slow
def test_the_archive_stays_as_forgetting_left_it(user, no_stay):
    _, message = say(user, "Please keep this one around.", "The zebra crossing secret is here.")
    archive()
    key = backup().key
    forget(user=user, id=message.event_id)
    drain()

    result = restore_backup(key=key)

    assert (result.adopted, result.dropped) == (1, 1)
    assert contents(user) == ["Please keep this one around."]
    assert verify().problems == ()


@pytest.mark.slow
def test_an_erasure_is_applied_again_after_a_restore_and_spares_a_later_user_of_that_name(user, other_user, no_stay):
    remember(user=user, text="Keeps a zebrafish")
    say(user, "I keep a zebrafish.")
    remember(user=other_user, text="Keeps a quokka")
    archive()
    key = backup().key
    erase_user(name="alice")
    say(get_user("alice"), "I am another Alice.")
    archive()

    assert restore_backup(key=key).erasures == 1

    assert outside_backups("zebrafish") == []
    assert contents(find_user("alice")) == ["I am another Alice."]
    assert other_user.facts.count() == 1
    restore_backup(key=backup().key)
    assert contents(find_user("alice")) == ["I am another Alice."]


def test_an_erasure_that_crashed_is_finished_after_the_restore_of_a_backup_that_never_knew_the_user(no_stay):
    key = backup().key
    say(get_user("carol"), "I keep a zebrafish.")
    archive()
    with killed_at_write(0), pytest.raises(Killed):
        erase_user(name="carol")

    assert restore_backup(key=key).adopted == 0
    assert outside_backups("zebrafish") == []


@pytest.mark.slow
def test_erasure_reaches_the_files_of_runs_that_a_restored_backup_does_not_know(user, other_user):
    key = backup().key
    for owner, content in ((user, b"zebrafish"), (other_user, b"quokka")):
        save_artifact(run=Run.objects.create(user=owner, crew="c"), name="notes.txt", content=content)
    restore_backup(key=key)

    assert erase_user(name="alice").removed["artifacts"] == 1

    assert [storage.read(key) for key in stored_keys("artifacts/")] == [b"quokka"]


def test_a_backup_needs_neither_redis_nor_chroma(command, settings):
    settings.CREWKEEP_REDIS_URL = f"redis://127.0.0.1:{free_port()}"
    settings.CREWKEEP_CHROMA_URL = f"http://127.0.0.1:{free_port()}"

    assert command("backup")["key"] == list_backups()[0].key


def test_an_unflushed_message_of_a_newer_user_never_passes_to_whoever_gets_their_number(with_redis, no_stay):
    key = backup().key
    log_messages(conversation=get_conversation(user=get_user("carol")), entries=[Entry(role="user", content="hers")])
    say(get_user("dave"), "his")
    archive()

    restore_backup(key=key)
    flush()

    assert contents(find_user("dave")) == ["his"]


def test_a_backup_is_restored_while_redis_is_down_and_what_it_held_passes_to_nobody_else(
    with_redis, no_stay, settings, monkeypatch
):
    if connection.vendor == "postgresql":
        pytest.skip("PostgreSQL is restored without Redis below, in a database of its own")
    # Threads of earlier tests may still be connected.
    monkeypatch.setattr("archive.backups.sqlite.has_other_connections", lambda: False)
    say(get_user("erin"), "to be erased")
    key = backup().key
    erase_user(name="erin")
    log_messages(conversation=get_conversation(user=get_user("carol")), entries=[Entry(role="user", content="hers")])
    settings.CREWKEEP_REDIS_URL = f"redis://127.0.0.1:{free_port()}"

    recovered = restore_backup(key=key)
    for name in ("dave", "dora", "dirk"):
        say(get_user(name), "theirs")
    settings.CREWKEEP_REDIS_URL = with_redis.url
    flush()

    assert (recovered.redis_was_down, recovered.erasures) == (True, 1)
    assert set(Message.objects.values_list("content", flat=True)) == {"theirs"}
    assert not RejectedMessage.objects.exists()


def test_while_redis_is_down_sqlite_is_not_restored_under_a_server_or_another_connection(crewkeep):
    crewkeep.run("backup")
    crewkeep.env["CREWKEEP_REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"
    restoring = ("restore_backup", "latest", "--yes")

    with closing(sqlite3.connect(crewkeep.home / "crewkeep.sqlite3")) as other:
        other.execute("CREATE TABLE later (id)")
        assert "Another process is connected" in crewkeep.error(*restoring)
    server = crewkeep.serve()
    assert "A server is using" in crewkeep.error(*restoring)
    server.stop()

    assert crewkeep.json(*restoring)["redis_was_down"]


def test_while_redis_is_down_postgresql_is_restored_once_nothing_else_is_connected(clustered):
    clustered.env["CREWKEEP_REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"
    clustered.run("backup")
    restoring = ("restore_backup", "latest", "--yes")

    with closing(psycopg2.connect(clustered.env["CREWKEEP_DATABASE_URL"])):
        assert "Another process is connected" in clustered.error(*restoring)
    # The server notices a moment later that a connection has gone.
    wait_until(lambda: clustered.run(*restoring, check=False).returncode == 0, seconds=120, what="the restore")

    assert int(clustered.python("from memory.users import get_user; print(get_user('dave').pk)")) > 10**6


def test_only_the_last_backups_are_kept_and_other_files_are_left_alone(command, settings):
    settings.CREWKEEP_BACKUP_COUNT = 2
    storage.write("backups/notes.txt", b"An operator's file.")

    keys = [backup().key for _ in range(3)]

    assert [each["key"] for each in command("backup", "--list")] == [keys[2], keys[1]]
    assert stored_keys() == [*keys[1:], "backups/notes.txt"]


def test_a_backup_that_does_not_read_back_takes_no_good_one_s_place(faulty_s3, settings):
    settings.CREWKEEP_BACKUP_COUNT = 1
    good = backup()
    faulty_s3.break_from(0, "damage")

    with pytest.raises(Unavailable, match="damaged"):
        backup()

    assert list_backups() == [good]


def test_a_restore_that_is_refused_changes_nothing(command):
    key = backup().key
    get_user("newer")
    content = storage.read(key)
    other = "postgresql.dump" if connection.vendor == "sqlite" else "sqlite.gz"
    wrong = {
        key.replace("-v1", "-v99"): (content, "Upgrade Crewkeep"),
        f"{key.rsplit('.', 2)[0]}.{other}": (content, f"the database is {connection.vendor}"),
        key.replace("/2", "/1"): (content[:-1], "is damaged"),
    }
    for name, (stored, message) in wrong.items():
        storage.write(name, stored)
        with pytest.raises(CommandError, match=message):
            command("restore_backup", name, "--yes")
    with pytest.raises(CommandError, match="backup --list"):
        command("restore_backup", "../secret-key", "--yes")
    with pytest.raises(CommandError, match="Add --yes"):
        command("restore_backup", key)
    with file_lock("serve"), pytest.raises(CommandError, match="A server is using"):
        command("restore_backup", key, "--yes")

    assert User.objects.get().username == "newer"


def test_a_worker_on_another_machine_stops_a_restore(with_redis):
    key = backup().key

    with present("crews"), pytest.raises(Conflict, match=r"\(crews\)"):
        restore_backup(key=key)


def test_postgresql_s_missing_program_is_named(monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite needs no program")
    monkeypatch.setenv("PATH", "")

    with pytest.raises(Unavailable, match="`pg_dump` is not on the PATH"):
        backup()


def test_a_ruined_sqlite_file_is_replaced(crewkeep):
    crewkeep.run("remember", "Sits by the window", "--user", "ann")
    crewkeep.run("backup")
    (crewkeep.home / "crewkeep.sqlite3").write_bytes(b"ruined" * 1000)

    crewkeep.run("restore_backup", "latest", "--yes")

    assert crewkeep.json("recall", "window", "--user", "ann")[0]["text"] == "Sits by the window"


@pytest.mark.parametrize("kind", [pytest.param("sqlite", marks=pytest.mark.exhaustive), "postgresql"])
def test_an_empty_installation_with_the_same_storage_is_restored(request, tmp_path, kind):
    if kind == "sqlite":
        old, new = request.getfixturevalue("crewkeep"), Installation(tmp_path / "new")
    else:
        old, server = request.getfixturevalue("clustered"), request.getfixturevalue("postgres_server")
        new = Installation(tmp_path / "new", CREWKEEP_DATABASE_URL=server.database_url(server.create_database()))
    old.run("remember", "Sits by the window", "--user", "ann")
    key = old.json("backup")["key"]
    shutil.copytree(old.home / "files", new.home / "files")

    new.run("restore_backup", key, "--yes")

    new.run("remember", "Likes the window open", "--user", "ben")
    assert new.json("recall", "window", "--user", "ann")[0]["text"] == "Sits by the window"
