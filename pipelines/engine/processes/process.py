"""A run's process, as its worker sees it."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.connection import Pipe as connected_pair  # noqa: N813 (it is a function)
from pathlib import Path
from time import monotonic
from typing import Any

from django.conf import settings
from django.db import connection

from memory.errors import CrewkeepError
from memory.jobs import turns
from memory.jobs.connections import without_connection
from memory.jobs.lease import Lease
from pipelines.engine.processes.pipe import Assignment, Pipe, PipeReply, PipeRequest
from pipelines.engine.processes.template import Exit, Order, signal_group
from pipelines.engine.projects.workspace import Workspace
from pipelines.execution import Execution
from pipelines.journal.scopes import LimitReached, Scope
from pipelines.models import Run

WATCH_SECONDS = 1
OTHER_SETTINGS = ("LANGUAGE_CODE", "MEDIA_ROOT", "SECRET_KEY", "STORAGES", "TIME_ZONE")


class ProcessDied(CrewkeepError):
    pass


def start_template(descriptor: int) -> None:
    # -P keeps a stray `project.py` in the working folder from being imported.
    code = f"from pipelines.engine.processes.template import main; main({descriptor})"
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        pass_fds=[descriptor],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        # So that it survives a signal to the worker's group, and can clear up after it.
        start_new_session=True,
    )
    threading.Thread(target=process.wait, name="template", daemon=True).start()


class TemplateLine:
    """This process's socket to its template process. The template ends when the socket is closed."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._control: socket.socket | None = None

    def open(self) -> socket.socket:
        """Start the template, unless it is running. It never writes here, so a readable socket means it has died."""
        with self._lock:
            if self._control is None or wait([self._control], timeout=0):
                self._control, theirs = socket.socketpair()
                with theirs:
                    start_template(theirs.fileno())
            return self._control

    def fork(self, order: Order) -> tuple[Connection, Connection]:
        """Return the line on which the template reports on the new process, and the pipe to that process."""
        (line, their_line), (pipe, their_pipe) = connected_pair(), connected_pair()
        line.send(order)
        with self._lock, their_line, their_pipe, suppress(OSError):
            # What a project prints goes to standard error, so that it spoils no command's JSON.
            socket.send_fds(self.open(), [b"."], [their_line.fileno(), their_pipe.fileno(), 2])
        return line, pipe


template = TemplateLine()


class RunProcess:
    def __init__(self, workspace: Workspace, *, watch: Callable[[], None]) -> None:
        """`watch` is called about once a second. If it raises, the process is ended."""
        self.workspace = workspace
        self.watch = watch
        self._watched_at = monotonic()
        order = Order(workspace.scratch, settings.CREWKEEP_RUN_MEMORY_MB * 2**20, expect_more=turns.serving.is_set())
        self._line, pipe = template.fork(order)
        self._pipe = Pipe(pipe)
        self._pid = 0
        self._exit: Exit | None = None
        self._scopes: dict[str, Scope] = {}

    def wait_until_started(self) -> None:
        """It takes seconds if the template is still importing CrewAI."""
        try:
            self._wait_for(self._line)
            self._pid = self._line.recv()
        except (EOFError, ConnectionError):
            raise ProcessDied("No process could be started for the run. The worker's log has the cause.") from None

    def perform(self, source: str, inputs: dict[str, Any], path: list[Path], execution: Execution | None) -> Any:
        """Have the process run the source, or without an execution inspect it. Serve its requests meanwhile."""
        self._send(self._assignment(source, inputs, path, execution.lease if execution else None))
        if execution:
            self._pipe.pair(execution)
        message = self._receive()
        while isinstance(message, PipeRequest):
            self._send(self._serve(message))
            message = self._receive()
        return message.result()

    def end(self) -> None:
        """Return once the process and all that it started are gone."""
        self._pipe.connection.close()
        with self._line, without_connection():
            with suppress(OSError):
                self._line.send(None)
            self._wait_for_exit()

    def _assignment(
        self, source: str, inputs: dict[str, Any], path: list[Path], lease: Lease[Run] | None
    ) -> Assignment:
        names = [name for name in dir(settings) if name.startswith("CREWKEEP_") or name in OTHER_SETTINGS]
        return Assignment(
            source=source,
            inputs=inputs,
            lease=lease,
            scratch=self.workspace.scratch,
            has_links=self.workspace.has_links,
            settings={name: getattr(settings, name) for name in names},
            database=connection.settings_dict,
            environment=dict(os.environ),
            project_environment=self.workspace.project.environment,
            path=[os.path.abspath(entry) for entry in [*map(str, path), *sys.path]],  # noqa: PTH100 (links are to stay)
        )

    def _serve(self, request: PipeRequest) -> PipeReply:
        scope = self._scopes.setdefault(request.path, Scope(request.path))
        scope.task, scope.agent = request.task, request.agent
        try:
            with scope.entered():
                return PipeReply(request.function())
        except Exception as error:
            return PipeReply.failed(error)

    def _send(self, message: object) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            raise self._death() from None

    def _receive(self) -> PipeRequest | PipeReply:
        # A child of the process may keep the pipe open, so its death shows only on the template's line.
        if self._wait_for(self._pipe.connection, self._line) is self._pipe.connection:
            with suppress(EOFError, OSError):
                return self._pipe.receive()
        raise self._death()

    def _wait_for(self, *sources: Connection) -> Connection:
        """The first of them that can be read."""
        while True:
            if monotonic() - self._watched_at >= WATCH_SECONDS:
                self.watch()
                self._watched_at = monotonic()
            with without_connection():
                ready = wait(sources, timeout=WATCH_SECONDS - (monotonic() - self._watched_at))
            if ready:
                return next(source for source in sources if source in ready)

    def _wait_for_exit(self) -> Exit:
        while self._exit is None:
            try:
                # Before the process has started, the first message is its id.
                message = self._line.recv()
                self._exit = message if isinstance(message, Exit) else None
            except (EOFError, OSError):
                # The template has died, and cannot do this.
                if self._pid:
                    signal_group(self._pid, signal.SIGKILL)
                self._exit = Exit(-signal.SIGKILL, over_memory=False)
        return self._exit

    def _death(self) -> CrewkeepError:
        self._wait_for(self._line)
        ended = self._wait_for_exit()
        if ended.over_memory:
            limit = settings.CREWKEEP_RUN_MEMORY_MB
            return LimitReached(f"The run held more memory than CREWKEEP_RUN_MEMORY_MB allows, {limit:,} MB.")
        how = f"was killed by signal {-ended.code}" if ended.code < 0 else f"exited with code {ended.code}"
        return ProcessDied(f"The run's process {how}.")


@contextmanager
def run_process(workspace: Workspace, *, watch: Callable[[], None] = lambda: None) -> Iterator[RunProcess]:
    process = RunProcess(workspace, watch=watch)
    try:
        yield process
    finally:
        process.end()
