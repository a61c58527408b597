"""Where in a run a call is made: at the top, in a task, in a Flow's step, or inside another call."""

import hashlib
import json
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from pipelines.journal.limits import ENDS_THE_ATTEMPT
from pipelines.journal.relay import Relay

P = ParamSpec("P")
T = TypeVar("T")

# CrewAI puts the repr of tools into its planner's prompt, and makes up missing call ids from id().
MEMORY_ADDRESS = re.compile(r' at 0x[0-9a-fA-F]+>|id": "call_\d{10,}"')

current_scope: ContextVar["Scope"] = ContextVar("crewkeep_scope")


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(MEMORY_ADDRESS.sub("", text).encode()).hexdigest()


class Halt(BaseException):
    """Unwinds a project's own code when its run stops. An `except Exception` there must not go on without a result."""


@dataclass
class Scope:
    """Each scope numbers its own calls. Skipping one, or running two side by side, changes no other's numbers."""

    path: str = ""
    task: str = ""
    agent: str = ""
    parent: "Scope | None" = None
    relay: Relay | None = None
    # Whether this is a call, such as a tool's, or lies within one.
    in_call: bool = False
    # Whether the code in it is the project's own, such as a Flow's step, and not CrewAI's.
    is_own_code: bool = False
    # Set when the run stopped inside this scope. What the scope then returns is an apology, not a result.
    interrupted: bool = False
    _seen: Counter[tuple[str, str]] = field(default_factory=Counter)
    # The numbers that a part of a scope has drawn from the whole.
    _drawn: dict[tuple[str, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def enter(
        self,
        name: str = "",
        *,
        task: str = "",
        relay: Relay | None = None,
        is_call: bool = False,
        is_own_code: bool = False,
    ) -> Iterator["Scope"]:
        """Without a name it is only a part of this scope, whose calls are numbered among the others."""
        path, in_call = f"{self.path}/{name}" if name else self.path, is_call or self.in_call
        inner = Scope(path, task or self.task, self.agent, self, relay or self.relay, in_call, is_own_code)
        try:
            with inner.entered():
                yield inner
        except (Exception, Halt):
            self.refuse_if_interrupted()
            raise
        if self.is_own_code and self.relay:
            self.relay.resume()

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
        """The same, but a refusal is the caller's to handle, as a tool does by telling the model."""
        request = partial(function, *args, **kwargs)
        try:
            return self.relay.ask(request) if self.relay else request()
        except ENDS_THE_ATTEMPT as error:
            raise self.stop(error) from None

    def busy(self) -> AbstractContextManager[None]:
        return self.relay.busy() if self.relay else nullcontext()

    def stop(self, reason: Exception) -> BaseException:
        """Stop the run for this reason. Raise what this returns."""
        if self.relay is None:
            return reason
        self._interrupt()
        abort = self.relay.stop(reason)
        return Halt() if self.is_own_code else abort

    def refuse_if_stopping(self) -> None:
        if self.relay and self.relay.is_stopping:
            self._interrupt()
            raise Halt() if self.is_own_code else self.relay.abort()

    def refuse_if_interrupted(self) -> None:
        if self.interrupted:
            self.refuse_if_stopping()

    def _interrupt(self) -> None:
        self.interrupted = True
        if self.parent and self.parent.relay:
            self.parent._interrupt()
