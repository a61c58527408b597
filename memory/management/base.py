"""What all of Crewkeep's commands share: `--json`, readable output and errors without a traceback."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from datetime import date
from functools import cached_property
from pathlib import PurePath
from typing import Any, TypeVar

from django import db
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from memory.database import explain_failure
from memory.errors import CrewkeepError
from memory.jobs.worker import do_later_jobs
from memory.text import printable, storable

T = TypeVar("T")

ERRORS_SHOWN = 20


class ResultEncoder(DjangoJSONEncoder):
    def default(self, value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, date):
            return value.isoformat().replace("+00:00", "Z")
        return str(value) if isinstance(value, PurePath) else super().default(value)


def to_json(value: Any) -> str:
    return storable(json.dumps(value, cls=ResultEncoder, ensure_ascii=False))


class CrewkeepCommand(BaseCommand):
    """`run` does the work and returns a result. `--json` prints that result, and `show` draws it for people."""

    # Django's other checks import the whole web stack. Register a check of a setting with this tag.
    requires_system_checks = ["crewkeep"]
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--force-color",
        "--skip-checks",
    }

    def run(self, *args: Any, **options: Any) -> Any:
        """Return plain values or dataclasses, or None after writing to `self.stdout` itself."""
        raise NotImplementedError

    def show(self, result: Any) -> None:
        raise NotImplementedError

    def failure(self, result: Any) -> str | None:
        """A reason to exit with 1 after the result is printed."""
        return None

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print the result as one JSON value.")
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
        except CrewkeepError as error:
            # An argument's converter, such as parse_time, raises before the command runs.
            sys.exit(f"CommandError: {printable(str(error))}")
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            # The reader, such as `head`, has left. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def handle(self, *args: Any, **options: Any) -> None:
        self.options = options
        # Crews and libraries print as they please, and standard output belongs to the result.
        with redirect_stdout(sys.stderr):
            try:
                result = self.run(**options)
                self.print_result(result)
            except CrewkeepError as error:
                raise CommandError(printable(str(error))) from error
            except db.Error as error:
                raise CommandError(explain_failure(error)) from error
            do_later_jobs(self.warn)
        if reason := self.failure(result):
            raise CommandError(printable(reason))

    def print_result(self, result: Any) -> None:
        if result is not None and self.options["json"]:
            self.stdout.write(to_json(result))
        elif result is not None:
            self.show(result)
        self.stdout.flush()

    @cached_property
    def console(self) -> Console:
        return self.make_console(self.stderr if self.options["json"] else self.stdout)

    @cached_property
    def error_console(self) -> Console:
        return self.make_console(self.stderr)

    def make_console(self, output: Any) -> Console:
        # Markup is off, so that text from users and documents stays text. A pipe gets unwrapped tables.
        width = None if output.isatty() else 400
        plain = self.options["no_color"] or None
        return Console(file=output._out, markup=False, emoji=False, highlight=False, no_color=plain, width=width)

    def say(self, text: str = "", *, style: str = "") -> None:
        self.console.print(printable(text), style=style, soft_wrap=True)

    def warn(self, text: str) -> None:
        self.error_console.print(printable(text), style="yellow", soft_wrap=True)

    def warn_of_errors(self, errors: Sequence[str]) -> None:
        for error in errors[:ERRORS_SHOWN]:
            self.warn(error)
        if len(errors) > ERRORS_SHOWN:
            self.warn(f"...and {len(errors) - ERRORS_SHOWN:,} more, which --json lists.")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in headings:
            table.add_column(heading, overflow="fold")
        for row in rows:
            table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
        self.console.print(table)

    def track(self, items: Iterable[T], description: str, *, total: int | None = None) -> Iterable[T]:
        """A progress bar on standard error, when that is a terminal."""
        console = self.error_console
        return progress.track(
            items, description, total, console=console, transient=True, disable=not console.is_terminal
        )
