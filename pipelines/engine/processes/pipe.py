"""Messages between a worker's thread and its run's process."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from memory.database import OUTAGES
from memory.errors import CrewkeepError
from memory.jobs.lease import Lease, LeaseLost
from pipelines.execution import Execution
from pipelines.journal.scopes import HandBack
from pipelines.models import Run
from pipelines.runs.approvals import ApprovalNeeded

# Both sides can import these without CrewAI or the project.
SHARED_ERRORS = (CrewkeepError, LeaseLost, HandBack, ApprovalNeeded, *OUTAGES)


@dataclass(frozen=True)
class Assignment:
    """The first message: what the process is to do, and all that it takes over from the worker."""

    source: str
    inputs: dict[str, Any]
    # None when the source is only to be inspected.
    lease: Lease[Run] | None
    scratch: Path
    # Whether the working folder has links, in place of copies, to parts of the project.
    has_links: bool
    settings: dict[str, Any]
    database: dict[str, Any]
    environment: dict[str, str]
    project_environment: dict[str, str]
    path: list[str]


@dataclass(frozen=True)
class PipeRequest:
    """A function for the worker to call, in the scope of the journal that its caller is in."""

    function: Callable[[], Any]
    path: str
    task: str
    agent: str


@dataclass(frozen=True)
class PipeReply:
    """How a request ended, or in the last message how the whole assignment did."""

    value: Any = None
    error_type: type[Exception] | None = None

    @classmethod
    def failed(cls, error: BaseException) -> "PipeReply":
        for kind in type(error).__mro__:
            if issubclass(kind, SHARED_ERRORS) and kind.__module__.startswith(("memory.", "pipelines.", "django.")):
                return cls(error.args if kind is ApprovalNeeded else (str(error),), kind)
        return cls((f"{type(error).__name__}: {error}",), RuntimeError)

    def result(self) -> Any:
        if self.error_type is None:
            return self.value
        # Not by calling the class, which may build its message from other arguments.
        raise self.error_type.__new__(self.error_type, *self.value)


class Pipe:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._twins: list[object] = []

    def pair(self, execution: Execution) -> None:
        """Both sides have their own copy of these objects. From now on a message names them, and does not copy them."""
        self._twins = [execution, execution.journal, execution.lease, execution.run, execution.user]

    def send(self, message: object) -> None:
        buffer = io.BytesIO()
        Writer(buffer, self._twins).dump(message)
        self.connection.send_bytes(buffer.getbuffer())

    def receive(self) -> Any:
        """Raises EOFError or OSError when the other side has gone."""
        return Reader(io.BytesIO(self.connection.recv_bytes()), self._twins).load()


class Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, twins: list[object]) -> None:
        super().__init__(file)
        self.numbers = {id(twin): number for number, twin in enumerate(twins)}

    def persistent_id(self, value: object) -> int | None:
        return self.numbers.get(id(value))


class Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, twins: list[object]) -> None:
        super().__init__(file)
        self.twins = twins

    def persistent_load(self, number: int) -> object:
        return self.twins[number]
