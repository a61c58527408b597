"""The rules that keep checkpoints clear of SQLite's race."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from django.db.utils import ConnectionHandler
from filelock import FileLock

from project.settings.services import database

MEGABYTE = 2**20
INSERT = f"INSERT INTO notes VALUES (zeroblob({MEGABYTE}))"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "notes.sqlite3-wal"


@pytest.fixture
def connect(tmp_path, django_db_blocker):
    def connect():
        return ConnectionHandler({"default": database(f"sqlite:///{tmp_path}/notes.sqlite3")})["default"]

    with django_db_blocker.unblock():
        yield connect


@pytest.fixture
def notes(connect):
    with closing(connect()) as connection:
        connection.cursor().execute("CREATE TABLE notes (content)")
        yield connection


def write(connection, *, megabytes):
    for _ in range(megabytes):
        connection.cursor().execute(INSERT)


def size_without_log(connection):
    return Path(connection.settings_dict["NAME"]).stat().st_size


def test_nothing_is_checkpointed_while_another_connection_has_the_turn(notes, log):
    with FileLock(f"{log}.lock"):
        write(notes, megabytes=8)
        assert size_without_log(notes) < MEGABYTE

    write(notes, megabytes=1)

    assert size_without_log(notes) > 8 * MEGABYTE
    assert log.stat().st_size <= 4 * MEGABYTE


def test_no_checkpoint_begins_on_a_log_that_is_wholly_copied(notes, log):
    sizes = []
    notes.empty_log()
    notes.connection.set_trace_callback(lambda sql: "wal_checkpoint" in sql and sizes.append(log.stat().st_size))

    assert notes.empty_log()

    assert [size > 0 for size in sizes] == [True]
    assert log.stat().st_size == 0


def test_writers_side_by_side_lose_nothing(notes, connect):
    def writer(_):
        with closing(connect()) as connection:
            write(connection, megabytes=10)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(writer, range(3)))

    assert notes.cursor().execute("SELECT count(*) FROM notes").fetchall() == [(30,)]
    assert notes.cursor().execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_connection_can_write_while_it_iterates_over_a_query(notes):
    write(notes, megabytes=3)

    for _ in notes.cursor().execute("SELECT rowid FROM notes WHERE rowid <= 3"):
        write(notes, megabytes=3)

    assert notes.cursor().execute("SELECT count(*) FROM notes").fetchall() == [(12,)]


def test_a_log_that_a_reader_needs_is_not_reported_empty(notes):
    write(notes, megabytes=1)
    notes.cursor().execute("PRAGMA busy_timeout = 10")

    with closing(sqlite3.connect(notes.settings_dict["NAME"])) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM notes")
        assert not notes.empty_log()

    assert notes.empty_log()
