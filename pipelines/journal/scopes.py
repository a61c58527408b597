"""Where in a run a call is made: at the top, in a task, or inside another call."""

import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pipelines.journal.relay import Relay

T = TypeVar("T")

# CrewAI puts the repr of tools into its planner's prompt, and makes up missing call ids from id().
MEMORY_ADDRESS = re.compile(r' at 0x[0-9a-fA-F]+>|id": "call_\d{10,}"')

current_scope: ContextVar["Scope"] = ContextVar("crewkeep_scope")


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(MEMORY_ADDRESS.sub("", text).encode()).hexdigest()


@dataclass
class Scope:
    """Each scope numbers its own calls. Skipping one, or running two side by side, changes no other's numbers."""

    path: str = ""
    task: str = ""
    agent: str = ""
    parent: "Scope | None" = None
    relay: Relay | None = None
    # Set when the run stopped inside this scope. What the scope then returns is an apology, not a result.
    interrupted: bool = False
    _seen: Counter[tuple[str, str]] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def enter(self, name: str, *, task: str = "", relay: Relay | None = None) -> Iterator["Scope"]:
        inner = Scope(f"{self.path}/{name}", task or self.task, self.agent, parent=self, relay=relay or self.relay)
        token = current_scope.set(inner)
        try:
            yield inner
        finally:
            current_scope.reset(token)

    def number(self, kind: str, key: str) -> int:
        """How often this scope has seen the key before."""
        with self._lock:
            self._seen[kind, key] += 1
            return self._seen[kind, key] - 1

    def next_key(self, kind: str, *parts: Any) -> str:
        """A name that is new each time, and the same on every attempt."""
        key = digest(self.path, kind, *parts)
        return digest(key, self.number(kind, key))

    def rewind(self, kind: str) -> None:
        """Number this kind of call from the start again, so that repeats are replayed."""
        with self._lock:
            self._seen = Counter({seen: times for seen, times in self._seen.items() if seen[0] != kind})

    def at_home(self, errand: Callable[[], T]) -> T:
        """Do database work on the worker's thread. If it fails, the run stops."""
        try:
            return self.relay.ask(errand) if self.relay else errand()
        except Exception as error:
            raise self.stop(error) from None

    def busy(self) -> AbstractContextManager[None]:
        return self.relay.busy() if self.relay else nullcontext()

    def stop(self, reason: Exception) -> Exception:
        """Stop the run for this reason. Raise what this returns."""
        if self.relay is None:
            return reason
        self._interrupt()
        return self.relay.stop(reason)

    def refuse_if_stopping(self) -> None:
        if self.relay and self.relay.is_stopping:
            self._interrupt()
            raise self.relay.abort()

    def refuse_if_interrupted(self) -> None:
        if self.interrupted:
            self.refuse_if_stopping()

    def _interrupt(self) -> None:
        self.interrupted = True
        if self.parent and self.parent.relay:
            self.parent._interrupt()
