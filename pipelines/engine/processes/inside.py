"""A run's process, from the inside.

The template calls `warm_up` once, and a spare fork of it may `rehearse`. Each fork then waits in `main` for its
assignment, takes the worker's settings and the project's environment, and runs or inspects the project.
"""

import atexit
import builtins
import gc
import importlib
import io
import os
import pickle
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
from typing import Any, Self, TypeVar

import httpx
import numpy as np
from crewai import Agent, Crew, Task
from crewai.events.types.agent_events import AgentExecutionCompletedEvent, AgentExecutionStartedEvent
from crewai.llms.base_llm import BaseLLM
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai_core.printer import set_suppress_console_output
from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.storage import storages
from django.db import DEFAULT_DB_ALIAS, connections
from openai import OpenAI
from pydantic import model_validator

from memory.jobs.job import enqueue, kept
from pipelines.engine.default_model import configured_model
from pipelines.engine.definition import definition_hash
from pipelines.engine.inspection import inspect_source
from pipelines.engine.patches.names import use_model_of_project
from pipelines.engine.patching import managed
from pipelines.engine.processes.kickoff import PipeChannel, run_source
from pipelines.engine.processes.pipe import Assignment, Pipe, PipeReply
from pipelines.engine.projects.workspace import make_writable, working_folder
from pipelines.engine.questions import Screen
from pipelines.execution import Execution
from pipelines.llm.keys import learnt, protect_environment, secrets_among
from pipelines.models import Call, Checkpoint, Run

LAZY_MODULES = ("crewai.hooks.contexts", "crewai.skills.tool", "numpy.random")
NOWHERE = "http://127.0.0.1:9"
OFFLINE_REPLY = {
    "id": "1",
    "object": "chat.completion",
    "created": 0,
    "model": "none",
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}],
}


T = TypeVar("T")

# A project's `.env` cannot set the variables that begin like these.
RESERVED = ("CREWKEEP_", "DJANGO_", "CREWAI_DISABLE_", "CREWAI_TRACING_", "ANONYMIZED_TELEMETRY")
WRITING = os.O_WRONLY | os.O_RDWR
# For each of Python's audit events that changes a file, how many of its first arguments are paths.
FILE_EVENTS = {
    "open": 1,
    "os.mkdir": 1,
    "os.remove": 1,
    "os.rename": 2,
    "os.rmdir": 1,
    "os.truncate": 1,
    "sqlite3.connect": 1,
}


class OfflineModel(OpenAICompletion):
    @model_validator(mode="after")
    def _init_clients(self) -> Self:
        self._client = _offline_client()
        return self


class NoRecord:
    """In place of CrewAI's file of task outputs."""

    def reset(self) -> None: ...

    def update(self, *args: object) -> None: ...


def warm_up() -> None:
    """Do once, in the template, what would otherwise be done in every run while its user waits."""
    gc.disable()
    _exercise_crewai()
    _carry_context_into_threads()
    # Each run starts with this empty, and freeing its entries in a fork would copy their pages.
    sys.path_importer_cache.clear()
    # A collection in a fork would write to every object's page, and so copy it.
    gc.freeze()
    gc.enable()
    gc.set_threshold(50_000)


def rehearse() -> None:
    """Run a sample crew offline, in a fork that waits for the next run."""
    copy_context().run(_run_sample_crew)


def main(connection: Connection) -> None:
    """Wait for the worker's assignment, perform it, and send back how it ended."""
    pipe = Pipe(connection)
    channel = PipeChannel(pipe)
    try:
        assignment = pipe.receive()
    except (EOFError, OSError):
        return
    try:
        _take_over(assignment)
        reply = PipeReply(_perform(assignment, pipe, channel))
    except BaseException as error:
        reply = PipeReply.failed(error)
    _finish_writing()
    channel.finish(reply)


def _exercise_crewai() -> None:
    """No crew is kicked off. That would start threads, and a fork of a process with threads can hang."""
    for name in LAZY_MODULES:
        importlib.import_module(name)
    _sample_crew(configured_model()).agents[0].create_agent_executor()
    # These are completed on their first use.
    for model in (AgentExecutionStartedEvent, AgentExecutionCompletedEvent):
        model.model_rebuild()
    _offline_client().chat.completions.create(model="none", messages=[{"role": "user", "content": "Work."}])


def _run_sample_crew() -> None:
    """A fork must copy each page of memory that CrewAI writes to, which takes as long as a short crew does."""
    set_suppress_console_output(True)
    crew = _sample_crew(OfflineModel(model="none", base_url=NOWHERE, api_key="none", context_window_size=8192))
    definition_hash(crew)
    _sample_crew(configured_model())
    pickle.loads(pickle.dumps([Run(user=User()), Call(), Checkpoint()]))
    crew._task_output_handler = NoRecord()  # type: ignore[assignment]
    crew.kickoff()


def _sample_crew(llm: BaseLLM) -> Crew:
    with managed():
        agent = Agent(role="Clerk", goal="Work.", backstory="None.", llm=llm)
        return Crew(agents=[agent], tasks=[Task(description="Work.", expected_output="Text.", agent=agent)])


def _offline_client() -> OpenAI:
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=OFFLINE_REPLY))
    return OpenAI(api_key="none", base_url=NOWHERE, http_client=httpx.Client(transport=transport))


def _finish_writing() -> None:
    """Run exit handlers and flush open files now. At Python's exit, the worker would have stored the files already."""
    atexit._run_exitfuncs()
    for stream in (*gc.get_objects(), sys.stderr):
        if issubclass(type(stream), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                stream.flush()


def _take_signals_again() -> None:
    """A run's process ignores these, but the processes that it forks must end on them."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _perform(assignment: Assignment, pipe: Pipe, channel: PipeChannel) -> Any:
    if assignment.lease is None:
        return inspect_source(assignment.source)
    execution = Execution(assignment.lease)
    pipe.pair(execution)
    try:
        with execution.active():
            return run_source(execution, assignment.source, assignment.inputs, channel)
    finally:
        # Jobs that the project's own code queued through Django, such as the indexing of a fact.
        for job in kept:
            channel.ask(partial(enqueue, job))


def _take_over(assignment: Assignment) -> None:
    """Take the worker's settings and environment, and then the project's environment, folder and import path."""
    for name, value in assignment.settings.items():
        setattr(settings, name, value)
    connections.settings[DEFAULT_DB_ALIAS] = assignment.database
    with suppress(AttributeError):
        del connections[DEFAULT_DB_ALIAS]
    os.environ.clear()
    os.environ.update(assignment.environment)
    _enter_environment(assignment.project_environment)
    _enter_scratch(assignment.scratch, has_links=assignment.has_links)
    sys.path[:], sys.argv[:] = assignment.path, [assignment.source]
    sys.path_importer_cache.clear()
    # A file that is edited within a second of its last run would otherwise run as it was.
    sys.dont_write_bytecode = True
    atexit._clear()
    os.register_at_fork(after_in_child=_take_signals_again)
    # Python seeds its own generator again after a fork, and NumPy does not.
    np.random.seed()
    screen = Screen(sys.stderr)
    sys.stdout, builtins.input = screen, screen.input


def _enter_environment(variables: dict[str, str]) -> None:
    protect_environment()
    # These two would read the project's keys in place of Crewkeep's own.
    if any(name.startswith("AWS_") for name in variables):
        storages["default"]
    if not (settings.CREWKEEP_LLM_BASE_URL or settings.CREWKEEP_LLM_API_KEY):
        settings.CREWKEEP_LLM_API_KEY = os.environ.get("OPENAI_API_KEY", "").strip()
    os.environ.update({name: value for name, value in variables.items() if not name.startswith(RESERVED)})
    learnt.update(secrets_among(variables))
    use_model_of_project(variables)


def _enter_scratch(scratch: Path, *, has_links: bool) -> None:
    folder = (scratch / "work").resolve()
    os.chdir(folder)
    working_folder.set(folder)
    tempfile.tempdir = str(scratch / "tmp")
    os.environ.update(PWD=str(folder), TMPDIR=tempfile.tempdir, CREWAI_STORAGE_DIR=str(scratch / "crewai"))
    if has_links:
        sys.addaudithook(partial(_copy_before_writing, folder, threading.local()))


def _copy_before_writing(folder: Path, thread: threading.local, event: str, arguments: tuple[Any, ...]) -> None:
    if event not in FILE_EVENTS or (event == "open" and not arguments[2] & WRITING) or hasattr(thread, "is_copying"):
        return
    thread.is_copying = True
    try:
        for path in arguments[: FILE_EVENTS[event]]:
            if not isinstance(path, int):
                make_writable(folder, Path(os.path.abspath(os.fsdecode(path))))  # noqa: PTH100 (links are to stay)
    finally:
        del thread.is_copying


def _carry_context_into_threads() -> None:
    """A thread that the project starts belongs to the task or step that started it, and is journalled there."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_context(thread: threading.Thread) -> None:
        thread.run = partial(copy_context().run, thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_in_context(pool: ThreadPoolExecutor, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return submit(pool, copy_context().run, work, *args, **kwargs)

    threading.Thread.start = start_in_context  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign, assignment]
