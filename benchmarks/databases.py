"""The database of a growth benchmark: a new PostgreSQL server, or with `--sqlite` the installation's own file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from django.db import connection, connections

from benchmarks.harness import ON_SQLITE, Skipped
from project.settings.services import database
from tests.support.installation import Installation
from tests.support.servers import MissingServer, Postgres

Variables = dict[str, str]


@contextmanager
def new_database() -> Iterator[Variables]:
    """What gives an installation an empty, migrated database."""
    if ON_SQLITE in os.environ:
        yield {}
    else:
        with new_postgresql() as variables:
            yield variables


@contextmanager
def new_postgresql() -> Iterator[Variables]:
    try:
        server = Postgres()
    except MissingServer as missing:
        raise Skipped(str(missing)) from None
    with server, tempfile.TemporaryDirectory() as folder:
        variables = {"CREWKEEP_DATABASE_URL": server.url}
        Installation(folder, **variables).run("migrate")
        yield variables


@contextmanager
def using(variables: Variables) -> Iterator[None]:
    """Move this process, and those that it starts, to that database."""
    if url := variables.get("CREWKEEP_DATABASE_URL"):
        connections.close_all()
        connections.settings["default"].update(database(url))
        del connections["default"]
    with mock.patch.dict(os.environ, variables):
        yield
    connections.close_all()


def settle() -> None:
    """After a bulk fill, do at once what autovacuum would have done while the tables grew."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
