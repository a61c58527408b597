"""Django's SQLite backend, with checkpoints that cannot corrupt the database.

A checkpoint copies the write-ahead log into the database file. Once all of the log has been copied, the next writer
starts it afresh. Before SQLite 3.51.3, a second checkpoint that begins at that instant does not notice, and counts the
new log as copied too, which loses commits. See https://sqlite.org/wal.html#walresetbug.

So no checkpoint may begin on a log that is wholly copied, and three rules see to that on every version:

1. SQLite starts no checkpoint by itself, but for the one of the last connection to close, which has the file alone.
2. Checkpoints take turns, under a file lock.
3. Each one first commits a write. Nobody else can copy that, so no writer can start the log afresh meanwhile.
"""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base
from filelock import FileLock, Timeout

# About the size at which SQLite would start a checkpoint.
LOG_BYTES = 4 * 2**20


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(self._checkpoint_before_writing)

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        connection = super().get_new_connection(conn_params)
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        # A log that starts afresh is cut back to this size, so a larger one is due for a checkpoint.
        connection.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
        # SQLite knows where a relative path or a link leads.
        _, _, path = connection.execute("PRAGMA database_list").fetchone()
        self.log = Path(f"{path}-wal")
        return connection

    def empty_log(self) -> bool:
        """Leave nothing in the write-ahead log. Return False if a long query or transaction prevents it."""
        self.ensure_connection()
        return self._checkpoint("TRUNCATE", wait=True)

    def _checkpoint_before_writing(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        may_write = not sql.startswith(("SELECT", "PRAGMA"))
        if may_write and not self.connection.in_transaction and self._log_size() > LOG_BYTES:
            with suppress(Timeout):  # Another connection is at it.
                self._checkpoint("PASSIVE", wait=False)
        return execute(sql, *arguments)

    def _log_size(self) -> int:
        try:
            return self.log.stat().st_size
        except FileNotFoundError:
            return 0

    def _checkpoint(self, mode: str, *, wait: bool) -> bool:
        with FileLock(f"{self.log}.lock", blocking=wait), self.wrap_database_errors:
            (version,) = self.connection.execute("PRAGMA user_version").fetchone()
            self.connection.execute(f"PRAGMA user_version = {version}")
            try:
                blocked, _, _ = self.connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
            except sqlite3.OperationalError as error:
                # The caller is still iterating over a query of this connection.
                if error.sqlite_errorcode == sqlite3.SQLITE_LOCKED:
                    return False
                raise
        return not blocked
