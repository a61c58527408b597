"""Dumps and loads PostgreSQL with its own programs."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import IO

from django.db import connection

from memory.errors import Unavailable

# Owners and grants are left out, so that a backup loads under any role.
PORTABLE = ("--no-owner", "--no-privileges")


def dump(folder: Path) -> Path:
    path = folder / "database.dump"
    _run("pg_dump", "--format=custom", *PORTABLE, f"--file={path}")
    return path


def load(file: IO[bytes], folder: Path) -> None:
    """One transaction drops every table and loads the backup's, so an interruption leaves the old database."""
    archive, drop, script = folder / "database.dump", folder / "drop.sql", folder / "load.sql"
    with archive.open("wb") as target:
        shutil.copyfileobj(file, target)
    _run("pg_restore", "--clean", "--if-exists", *PORTABLE, f"--file={script}", str(archive), connect=False)
    # pg_restore drops only the tables that the backup knows, and a later version may have added others.
    tables = map(connection.ops.quote_name, connection.introspection.table_names())
    drop.write_text("SET lock_timeout = '30s';\n" + "".join(f"DROP TABLE {table} CASCADE;\n" for table in tables))
    _run("psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", f"--file={drop}", f"--file={script}")


def has_other_connections() -> bool:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()"
        )
        return cursor.fetchone() != (0,)


def _run(program: str, *arguments: str, connect: bool = True) -> None:
    # Django knows how to pass its connection to psql, with the password in the environment. pg_dump takes the same.
    (_, *address), secrets = connection.client.settings_to_cmd_args_env(connection.settings_dict, [])
    command = [program, *arguments, *(["--no-password", *address] if connect else [])]
    environment = os.environ | {"PGCONNECT_TIMEOUT": "10"} | (secrets or {})
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise Unavailable(
            f"`{program}` is not on the PATH. Install the PostgreSQL client programs of the server's version."
        ) from None
    if done.returncode:
        lines = [line for line in done.stderr.decode(errors="replace").splitlines() if "error" in line.lower()]
        raise Unavailable(f"`{program}` failed with exit code {done.returncode}. {' '.join(lines)[:500]}")
