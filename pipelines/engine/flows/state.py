"""A Flow's state, as its finished steps left it.

Parallel steps share one object, so a snapshot would also hold half the work of a step that is to run again. Each change
is therefore credited to a step, and a checkpoint holds only what finished steps did.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

from crewai.flow.flow import Flow
from pydantic import BaseModel

from pipelines.engine.flows.changes import Change, changes_between, with_changes
from pipelines.engine.flows.values import Unstorable, dump, load
from pipelines.journal.calls import as_stored

# A change that is made within this time of a step's use of `self.state` is credited to that step. A later one was made
# through a reference that some step held while it waited. It is credited to the next step that uses the state or ends.
CLAIM_SECONDS = 0.05


class StateLog:
    """Notes which step made each change to the state, by comparing the state before and after a step uses it."""

    def __init__(self, flow: Any) -> None:
        self.flow = flow
        self._lock = threading.RLock()
        self._own_attributes = _attributes_of(flow)
        # What the checkpoints add up to.
        self._stored: dict[str, Any] = {}
        # The state when no step was last at work, and each step's changes since, in their order.
        self._base = self._seen = self._now()
        self._log: list[tuple[str, list[Change]]] = []
        self._working: set[str] = set()
        # For each step, its tools at work, and its changes that no tool's call has stored.
        self._tools: Counter[str] = Counter()
        self._untaken: dict[str, list[Change]] = {}
        self._claimant: str | None = None
        self._lapse: threading.Timer | None = None

    def restore(self, first: dict[str, Any], changes: list[Change]) -> None:
        """Give the Flow its first state again, or else what the changes of its checkpoints add up to."""
        self._stored = with_changes({}, changes)
        self._put(self._stored or first)
        self._base = self._seen = self._now()

    def parts(self) -> dict[str, Any]:
        """The state and those of its fields that can be changed in place."""
        fields = {f"state.{name}": value for name, value in dict(self.flow._state).items()}
        parts = {"state": self.flow._state, **fields}
        return {name: part for name, part in parts.items() if isinstance(part, list | dict | set | BaseModel)}

    @contextmanager
    def changes_of_tool(self, step: str) -> Iterator[list[Change]]:
        """Fills the list with what the step changes meanwhile. A replayed tool does not run, so that is stored too."""
        with self._lock:
            if not self._tools[step]:
                self._take(step)
            self._tools[step] += 1
        changes: list[Change] = []
        try:
            yield changes
        finally:
            with self._lock:
                self._tools[step] -= 1
                changes += self._take(step)

    def replay(self, step: str, changes: list[Change]) -> None:
        with self._lock:
            self._credit(self._claimant or step)
            self._put(with_changes(self._now(), changes))
            self._credit(step)
            self._untaken.pop(step, None)

    def _take(self, step: str) -> list[Change]:
        self._credit(self._claimant or step)
        return self._untaken.pop(step, [])

    def _put(self, wanted: dict[str, Any]) -> None:
        state = self.flow._state
        now, fields = as_stored(self._now()), state if isinstance(state, dict) else vars(state)
        for name, value in fields_of(wanted).items():
            # Where they agree, the live value is the better one: a key in it is not masked.
            if name not in fields or wanted["state"].get(name, ...) != now["state"].get(name):
                is_extra = not isinstance(state, dict) and name in (state.model_extra or {})
                (state.model_extra if is_extra else fields)[name] = value
        if isinstance(state, dict):
            for name in set(state) - set(fields_of(wanted)):
                del state[name]
        for name, holder in (("attributes", vars(self.flow)), ("private", _private_of(state))):
            for key, value in wanted.get(name, {}).items():
                if now[name].get(key, ...) != value:
                    holder[key] = load(value)

    def start(self, step: str) -> None:
        with self._lock:
            if len(self._working) == 1:
                # It has been alone so far.
                (alone,) = self._working
                self._claim(alone)
                self._credit(alone)
            self._working.add(step)

    def used_by(self, step: str) -> None:
        if len(self._working) > 1 and self._claimant != step:
            with self._lock:
                self._credit(self._claimant or step)
                self._claim(step)

    def finish(self, step: str) -> list[Change]:
        """The changes for the step's checkpoint. Raises Unstorable."""
        with self._lock:
            self._record(self._claimant or step, self._now())
            self._working.discard(step)
            self._untaken.pop(step, None)
            if self._working:
                finished = [changes for author, changes in self._log if author not in self._working]
                state = with_changes(self._base, chain.from_iterable(finished))
            else:
                state = self._base = self._seen
                self._log.clear()
            if self._claimant == step or len(self._working) < 2:
                self._claimant = None
            before, self._stored = self._stored, as_stored(state)
            return list(changes_between(before, self._stored))

    def abandon(self, step: str) -> None:
        """The Flow has cancelled the step, and goes on with what it had changed."""
        with self._lock:
            self._working.discard(step)

    def _now(self) -> dict[str, Any]:
        attributes = _attributes_of(self.flow)
        changed = {name: value for name, value in attributes.items() if self._own_attributes.get(name, ...) != value}
        return snapshot(self.flow) | {"attributes": changed, "private": _storable_among(_private_of(self.flow._state))}

    def _credit(self, step: str) -> None:
        # In the middle of a step the state may hold anything, and may change while it is read.
        with suppress(Unstorable, RuntimeError):
            self._record(step, self._now())

    def _record(self, step: str, now: dict[str, Any]) -> None:
        if changes := list(changes_between(self._seen, now)):
            self._log.append((step, changes))
            self._untaken.setdefault(step, []).extend(changes)
        self._seen = now

    def _claim(self, step: str) -> None:
        if self._lapse:
            self._lapse.cancel()
        self._lapse = threading.Timer(CLAIM_SECONDS, self._let_lapse, [step])
        self._lapse.start()
        self._claimant = step

    def _let_lapse(self, step: str) -> None:
        with self._lock:
            if self._claimant == step:
                self._credit(step)
                self._claimant = None


def snapshot(flow: Any) -> dict[str, Any]:
    state = flow._state
    fields = state if isinstance(state, dict) else vars(state) | (state.model_extra or {})
    return {"state": dump(dict(fields), "state")}


def fields_of(stored: dict[str, Any]) -> dict[str, Any]:
    return load(stored["state"])


def _attributes_of(flow: Any) -> dict[str, Any]:
    """What the project keeps on the Flow itself. A client or an agent there is left out."""
    own = {name: value for name, value in vars(flow).copy().items() if name[0] != "_" and name not in Flow.model_fields}
    return _storable_among(own)


def _private_of(state: Any) -> dict[str, Any]:
    return getattr(state, "__pydantic_private__", None) or {}


def _storable_among(values: dict[str, Any]) -> dict[str, Any]:
    stored = {}
    for name, value in values.items():
        with suppress(Unstorable):
            stored[name] = dump(value, name)
    return stored
