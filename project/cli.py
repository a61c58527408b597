"""The `crewkeep` command: Django's command line, with the embedded database made ready first."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command, execute_from_command_line
from django.db import DatabaseError, connection
from filelock import FileLock

from memory.database import pending_migrations
from memory.version import VERSION

# These inspect or replace the schema themselves, so they must find it as it is.
SCHEMA_COMMANDS = {"dbshell", "makemigrations", "migrate", "restore_backup", "showmigrations", "sqlmigrate"}


def main() -> None:
    # Another project's value may be exported in this shell.
    os.environ["DJANGO_SETTINGS_MODULE"] = "project.settings"
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    if command in {"version", "--version"}:
        sys.stdout.write(f"crewkeep {VERSION}\n")
        return
    collect_garbage_less()
    write_any_text()
    try:
        django.setup()
        if connection.vendor == "sqlite" and command not in SCHEMA_COMMANDS:
            migrate_embedded()
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except (DatabaseError, OSError) as error:
        # The health checks go on without the database, and find the cause.
        if command != "health":
            sys.exit(f"Cannot open the database {connection.settings_dict['NAME']}: {error}.")
    execute_from_command_line(["crewkeep", *sys.argv[1:]])


def collect_garbage_less() -> None:
    """Importing CrewAI makes a great many lasting objects. Walking them over and over takes a third of a short run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def write_any_text() -> None:
    """Under cron the locale may be ASCII. Files and pipes get UTF-8, and a terminal escapes what it cannot show."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def migrate_embedded() -> None:
    # Two first commands may start together.
    with FileLock(settings.CREWKEEP_HOME / "migrate.lock"):
        if pending_migrations():
            call_command("migrate", verbosity=0, skip_checks=True)
