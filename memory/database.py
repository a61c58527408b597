"""The state of the database, in words that an operator can act on."""

from django.db import Error, InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from memory.errors import Unavailable, first_line

# What a query raises while the server is away. The same query may work a moment later.
OUTAGES = (OperationalError, InterfaceError)
NOT_MIGRATED = "The database lacks some of Crewkeep's tables. Run `crewkeep migrate`."


def pending_migrations() -> list[str]:
    executor = MigrationExecutor(connection)
    return [str(migration) for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes())]


def require_migrated() -> None:
    if pending_migrations():
        raise Unavailable(NOT_MIGRATED)


def explain_failure(error: Error) -> str:
    cause = first_line(error)
    try:
        if pending_migrations():
            return NOT_MIGRATED
    except OUTAGES:
        return f"Cannot reach the database: {cause}. Check CREWKEEP_DATABASE_URL and that the server is running."
    return f"The database refused the request: {cause}."
