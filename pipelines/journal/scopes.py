"""Where in a run a call is made: at the top, in a task, in a Flow's step, or inside another call.

A scope numbers its calls, so that each has the same key on every attempt. It is also how code inside a run reaches the
worker, and how it learns that the run must stop.
"""

import hashlib
import json
import re
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.db import connection
from django.utils import timezone

from memory.database import OUTAGES
from memory.errors import CrewkeepError, Unavailable
from memory.jobs.lease import Lease, LeaseLost
from memory.jobs.processes import stop_requested
from pipelines.models import Call, Run

T = TypeVar("T")


P = ParamSpec("P")

# CrewAI puts the repr of tools into its planner's prompt, and makes up missing call ids from id().
MEMORY_ADDRESS = re.compile(r' at 0x[0-9a-fA-F]+>|id": "call_\d{10,}"')

current_scope: ContextVar["Scope"] = ContextVar("crewkeep_scope")


class LimitReached(CrewkeepError):
    pass


class HandBack(Exception):
    """The attempt ends, and the run goes back to the queue to go on from its journal."""


# These are never shown to the model as a tool's error. It would carry on, and a run whose write failed would succeed.
ENDS_THE_ATTEMPT = (HandBack, LeaseLost, LimitReached, Unavailable, *OUTAGES)


class Halt(BaseException):
    """Unwinds a project's own code when its run stops. An `except Exception` there must not go on without a result."""


class Channel(ABC):
    """How a run's own process reaches its worker. It also holds the reason why the run is to stop.

    CrewAI swallows exceptions, so that reason is kept here, and is raised again once the crew has unwound.
    """

    reason: BaseException | None = None

    @abstractmethod
    def ask(self, request: Callable[[], T]) -> T:
        """Have the worker's thread do this, and wait for it."""

    @abstractmethod
    def busy(self) -> AbstractContextManager[None]:
        """Marks a call or a step, which is waited for even if the crew ends first, since it is already paid for."""

    @abstractmethod
    def abort(self) -> Exception:
        """The one kind of exception that a crew neither retries nor hides."""

    def stop(self, reason: BaseException) -> Exception:
        """Keep the first reason, and return the exception that unwinds the crew."""
        self.reason = self.reason or reason
        return self.abort()

    @property
    def is_stopping(self) -> bool:
        return self.reason is not None

    def resume(self) -> None:  # noqa: B027 (only a Flow's step needs to know)
        """A call is about to return to the project's own code."""


@dataclass
class Scope:
    """Each scope numbers its own calls. Skipping one, or running two side by side, changes no other's numbers."""

    path: str = ""
    task: str = ""
    agent: str = ""
    parent: "Scope | None" = None
    channel: Channel | None = None
    # Whether this is a call, such as a tool's, or lies within one.
    in_call: bool = False
    # Whether the code in it is the project's own, such as a Flow's step, and not CrewAI's.
    is_own_code: bool = False
    # Set when the run stopped inside this scope. What the scope then returns is an apology, not a result.
    interrupted: bool = False
    _seen: Counter[tuple[str, str]] = field(default_factory=Counter)
    # For a scope without a name, the numbers that it has taken from its parent. They are reused after a rewind.
    _drawn: dict[tuple[str, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def enter(
        self,
        name: str = "",
        *,
        task: str = "",
        channel: Channel | None = None,
        is_call: bool = False,
        is_own_code: bool = False,
    ) -> Iterator["Scope"]:
        """Make an inner scope the current one. Without a name it has this scope's path, and shares its numbers."""
        path, in_call = f"{self.path}/{name}" if name else self.path, is_call or self.in_call
        inner = Scope(path, task or self.task, self.agent, self, channel or self.channel, in_call, is_own_code)
        try:
            with inner.entered():
                yield inner
        except (Exception, Halt):
            self.refuse_if_interrupted()
            raise
        if self.is_own_code and self.channel:
            self.channel.resume()

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = current_scope.set(self)
        try:
            yield
        finally:
            current_scope.reset(token)

    def number(self, kind: str, key: str) -> int:
        """How often this scope has seen the key before."""
        with self._lock:
            number = self._seen[kind, key]
            self._seen[kind, key] += 1
            if self.parent is None or self.parent.path != self.path:
                return number
            drawn = self._drawn[kind, key]
            if number == len(drawn):
                drawn.append(self.parent.number(kind, key))
            return drawn[number]

    def next_key(self, kind: str, *parts: Any) -> str:
        """A name that is new each time, and the same on every attempt."""
        key = digest(self.path, kind, *parts)
        return digest(key, self.number(kind, key))

    def rewind(self, kind: str) -> None:
        """Number this kind of call from the start again, so that repeats are replayed."""
        with self._lock:
            self._seen = Counter({seen: times for seen, times in self._seen.items() if seen[0] != kind})

    def on_worker(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function on the worker's thread. If it fails, the run stops.

        From a run's own process it is sent by name, so it cannot be a closure, and its module must not load CrewAI.
        """
        try:
            return self.ask_worker(function, *args, **kwargs)
        except Exception as error:
            raise self.stop(error) from None

    def ask_worker(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `on_worker`, but an ordinary error reaches the caller, such as a tool that tells the model of it."""
        request = partial(function, *args, **kwargs)
        try:
            return self.channel.ask(request) if self.channel else request()
        except ENDS_THE_ATTEMPT as error:
            raise self.stop(error) from None

    def busy(self) -> AbstractContextManager[None]:
        return self.channel.busy() if self.channel else nullcontext()

    def stop(self, reason: Exception) -> BaseException:
        """Stop the run for this reason. Raise what this returns."""
        if self.channel is None:
            return reason
        self._interrupt()
        abort = self.channel.stop(reason)
        return Halt() if self.is_own_code else abort

    def refuse_if_stopping(self) -> None:
        if self.channel and self.channel.is_stopping:
            self._interrupt()
            raise Halt() if self.is_own_code else self.channel.abort()

    def refuse_if_interrupted(self) -> None:
        if self.interrupted:
            self.refuse_if_stopping()

    def _interrupt(self) -> None:
        self.interrupted = True
        if self.parent and self.parent.channel:
            self.parent._interrupt()


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(MEMORY_ADDRESS.sub("", text).encode()).hexdigest()


def reason_not_to_call(run: Run, *, kind: str) -> Exception | None:
    """What stops a run between two calls: a worker that is shutting down, the token budget or the deadline."""
    if stop_requested():
        return HandBack()
    if kind == Call.Kind.MODEL and run.max_tokens and run.usage.total_tokens >= run.max_tokens:
        return LimitReached(
            f"The run has used {run.usage.total_tokens:,} tokens, and its budget is {run.max_tokens:,}. "
            "`crewkeep runs retry` with a larger --max-tokens goes on from here."
        )
    return _missed_deadline(run)


def check_may_go_on(lease: Lease[Run]) -> None:
    """Raise for what ends a run even in the middle of a call: a cancel, a lost lease or the deadline."""
    try:
        lease.check()
    except OUTAGES:
        # The call is being paid for, and the database may be back by the time that it ends.
        connection.close()
    if missed := _missed_deadline(lease.job):
        raise missed


def _missed_deadline(run: Run) -> LimitReached | None:
    if run.deadline is None or run.time_limit is None or timezone.now() < run.deadline:
        return None
    return LimitReached(
        f"The run passed its deadline, after {run.time_limit.total_seconds():,g} s of running time. "
        "`crewkeep runs retry` goes on from here with a new one."
    )
