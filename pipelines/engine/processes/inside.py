"""A run's process, from the inside."""

import atexit
import builtins
import gc
import io
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from django.conf import settings
from django.core.files.storage import storages
from django.db import DEFAULT_DB_ALIAS, connections

from memory.jobs import dispatch
from pipelines.engine.kickoff import run_source
from pipelines.engine.patches.names import use_model_of_project
from pipelines.engine.processes.pipe import Assignment, Pipe, Reply
from pipelines.engine.processes.relay import PipeRelay
from pipelines.engine.processes.warming import exercise_crewai, run_a_crew
from pipelines.engine.processes.workspace import make_writable, working_folder
from pipelines.engine.projects.inspection import inspect_source
from pipelines.engine.questions import Screen
from pipelines.execution import Execution
from pipelines.llm.keys import learnt, protect_environment, secrets_among

T = TypeVar("T")

# A project's `.env` cannot set the variables that begin like these.
RESERVED = ("CREWKEEP_", "DJANGO_", "CREWAI_DISABLE_", "CREWAI_TRACING_", "ANONYMIZED_TELEMETRY")
WRITING = os.O_WRONLY | os.O_RDWR
# For each of Python's audit events that changes a file, how many of its first arguments are paths.
CHANGES = {
    "open": 1,
    "os.mkdir": 1,
    "os.remove": 1,
    "os.rename": 2,
    "os.rmdir": 1,
    "os.truncate": 1,
    "sqlite3.connect": 1,
}


def warm_up() -> None:
    """Done once, in the template."""
    gc.disable()
    exercise_crewai()
    carry_context_into_threads()
    # A collection in a fork would write to every object's page, and so copy it.
    gc.freeze()
    gc.enable()
    gc.set_threshold(50_000)


def rehearse() -> None:
    """Done in a fork that waits for the next run."""
    copy_context().run(run_a_crew)


def main(connection: Connection) -> None:
    pipe = Pipe(connection)
    relay = PipeRelay(pipe)
    try:
        assignment = pipe.receive()
    except (EOFError, OSError):
        return
    try:
        take_over(assignment)
        reply = Reply(perform(assignment, pipe, relay))
    except BaseException as error:
        reply = Reply.failed(error)
    finish_writing()
    relay.finish(reply)


def finish_writing() -> None:
    """What Python would do at its exit, which is too late for the worker to keep the files."""
    atexit._run_exitfuncs()
    for stream in (*gc.get_objects(), sys.stderr):
        if issubclass(type(stream), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                stream.flush()


def take_signals_again() -> None:
    """A run's process ignores these, but the processes that it forks must end on them."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def perform(assignment: Assignment, pipe: Pipe, relay: PipeRelay) -> Any:
    if assignment.lease is None:
        return inspect_source(assignment.source)
    execution = Execution(assignment.lease)
    pipe.pair(execution)
    try:
        with execution.active():
            return run_source(execution, assignment.source, assignment.inputs, relay)
    finally:
        # Jobs that the project's own code queued through Django, such as the indexing of a fact.
        for job in dispatch.kept:
            relay.ask(partial(dispatch.enqueue, job))


def take_over(assignment: Assignment) -> None:
    """Become the worker's twin, and then the project's."""
    for name, value in assignment.settings.items():
        setattr(settings, name, value)
    connections.settings[DEFAULT_DB_ALIAS] = assignment.database
    with suppress(AttributeError):
        del connections[DEFAULT_DB_ALIAS]
    os.environ.clear()
    os.environ.update(assignment.environment)
    enter_environment(assignment.project_environment)
    enter_scratch(assignment.scratch, has_links=assignment.has_links)
    sys.path[:], sys.argv[:] = assignment.path, [assignment.source]
    sys.path_importer_cache.clear()
    # A file that is edited within a second of its last run would otherwise run as it was.
    sys.dont_write_bytecode = True
    atexit._clear()
    os.register_at_fork(after_in_child=take_signals_again)
    # Python seeds its own generator again after a fork, and NumPy does not.
    np.random.seed()
    screen = Screen(sys.stderr)
    sys.stdout, builtins.input = screen, screen.input


def enter_environment(variables: dict[str, str]) -> None:
    protect_environment()
    # These two would read the project's keys in place of Crewkeep's own.
    if any(name.startswith("AWS_") for name in variables):
        storages["default"]
    if not (settings.CREWKEEP_LLM_BASE_URL or settings.CREWKEEP_LLM_API_KEY):
        settings.CREWKEEP_LLM_API_KEY = os.environ.get("OPENAI_API_KEY", "").strip()
    os.environ.update({name: value for name, value in variables.items() if not name.startswith(RESERVED)})
    learnt.update(secrets_among(variables))
    use_model_of_project(variables)


def enter_scratch(scratch: Path, *, has_links: bool) -> None:
    folder = (scratch / "work").resolve()
    os.chdir(folder)
    working_folder.set(folder)
    tempfile.tempdir = str(scratch / "tmp")
    os.environ.update(PWD=str(folder), TMPDIR=tempfile.tempdir, CREWAI_STORAGE_DIR=str(scratch / "crewai"))
    if has_links:
        sys.addaudithook(partial(copy_before_writing, folder, threading.local()))


def copy_before_writing(folder: Path, thread: threading.local, event: str, arguments: tuple[Any, ...]) -> None:
    if event not in CHANGES or (event == "open" and not arguments[2] & WRITING) or hasattr(thread, "is_copying"):
        return
    thread.is_copying = True
    try:
        for path in arguments[: CHANGES[event]]:
            if not isinstance(path, int):
                make_writable(folder, Path(os.path.abspath(os.fsdecode(path))))  # noqa: PTH100 (links are to stay)
    finally:
        del thread.is_copying


def carry_context_into_threads() -> None:
    """A thread that the project starts belongs to the task or step that started it, and is journalled there."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_context(thread: threading.Thread) -> None:
        thread.run = partial(copy_context().run, thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_in_context(pool: ThreadPoolExecutor, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return submit(pool, copy_context().run, work, *args, **kwargs)

    threading.Thread.start = start_in_context  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign, assignment]
