"""What all code that uses the database shares: its failures in words for an operator, and work in batches."""

from typing import Any

from django.db import Error, InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import QuerySet

from memory.errors import Unavailable, first_line

# What a query raises while the server is away. The same query may work a moment later.
OUTAGES = (OperationalError, InterfaceError)
NOT_MIGRATED = "The database lacks some of Crewkeep's tables. Run `crewkeep migrate`."
# Rows that a query names or a transaction changes, so that neither grows with the job.
BATCH_SIZE = 500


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


def delete_in_batches(rows: QuerySet[Any]) -> int:
    """Return how many rows of the query's own model went."""
    model, deleted = rows.model, 0
    while ids := list(rows.order_by().values_list("pk", flat=True)[:BATCH_SIZE]):
        deleted += model._base_manager.filter(pk__in=ids).only("pk").delete()[1].get(model._meta.label, 0)
    return deleted
