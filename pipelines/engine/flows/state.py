"""A Flow's state, as its finished steps left it.

Parallel steps share one object, so a snapshot would also hold half the work of a step that is to run again. Each change
is therefore credited to a step, and a checkpoint holds only what finished steps did.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

from crewai.flow.flow import Flow
from pydantic import BaseModel

from pipelines.engine.flows.values import Unstorable, dump, load
from pipelines.journal.calls import as_stored

# MERGED pipelines.engine.flows.state: The difference between two JSON values, as a list of changes.
#
# Each is [ACTION, PATH, ...]. Adding to a list, a text or a number is told from replacing it, so that the changes of one
# step still make sense without those that a parallel step made in between.


Change = list[Any]


def changes_between(old: Any, new: Any, path: tuple[str | int, ...] = ()) -> Iterator[Change]:
    kind = type(new) if type(old) is type(new) else None
    if kind is dict and keeps_order(old, new):
        yield from (["drop", [*path, key]] for key in old if key not in new)
        for key, value in new.items():
            yield from changes_between(old[key], value, (*path, key)) if key in old else [["set", [*path, key], value]]
    elif kind is list and len(new) >= len(old):
        for index, item in enumerate(old):
            yield from changes_between(item, new[index], (*path, index))
        if len(new) > len(old):
            yield ["extend", list(path), new[len(old) :]]
    elif kind and kind is not dict and old == new:
        return
    elif kind is str and old and new.startswith(old):
        yield ["extend", list(path), new[len(old) :]]
    elif kind in (int, float):
        yield ["count", list(path), old, new]
    else:
        yield ["set", list(path), new]


def keeps_order(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """The order of keys shows in a prompt."""
    kept = [key for key in old if key in new]
    return list(new)[: len(kept)] == kept


def with_changes(value: Any, changes: Iterable[Change]) -> Any:
    top = [deepcopy(value)]
    for action, path, *operands in changes:
        holder: Any = top
        keys = [0, *path]
        # What it changed may have been put there by a step that is left out.
        with suppress(LookupError, TypeError):
            for key in keys[:-1]:
                holder = holder[key]
            apply(holder, keys[-1], action, deepcopy(operands))
    return top[0]


def apply(holder: Any, key: str | int, action: str, operands: list[Any]) -> None:
    now = holder.get(key) if isinstance(holder, dict) else holder[key]
    match action, operands:
        case "drop", []:
            del holder[key]
        case "extend", [more] if type(now) is type(more):
            holder[key] += more
        case "count", [old, new] if now != old:
            holder[key] = (now or 0) + new - old
        case _:
            holder[key] = operands[-1]


# MERGED pipelines.engine.flows.state: A Flow's state, as its finished steps left it.
#
# Parallel steps share one object, so a snapshot would also hold half the work of a step that is to run again. Each change
# is therefore credited to a step, and a checkpoint holds only what finished steps did.


# A change that follows a step's use of `self.state` this closely is that step's. A later one is that of the next step
# to use the state or to end, which has been waiting for something with the object in hand.
CLAIM_SECONDS = 0.05


def snapshot(flow: Any) -> dict[str, Any]:
    state = flow._state
    fields = state if isinstance(state, dict) else vars(state) | (state.model_extra or {})
    return {"state": dump(dict(fields), "state")}


def fields_of(stored: dict[str, Any]) -> dict[str, Any]:
    return load(stored["state"])


def attributes_of(flow: Any) -> dict[str, Any]:
    """What the project keeps on the Flow itself. A client or an agent there is left out."""
    own = {name: value for name, value in vars(flow).copy().items() if name[0] != "_" and name not in Flow.model_fields}
    return storable_among(own)


def private_of(state: Any) -> dict[str, Any]:
    return getattr(state, "__pydantic_private__", None) or {}


def storable_among(values: dict[str, Any]) -> dict[str, Any]:
    stored = {}
    for name, value in values.items():
        with suppress(Unstorable):
            stored[name] = dump(value, name)
    return stored


class StateLog:
    def __init__(self, flow: Any) -> None:
        self.flow = flow
        self._lock = threading.RLock()
        self._own_attributes = attributes_of(flow)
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
        for name, holder in (("attributes", vars(self.flow)), ("private", private_of(state))):
            holder.update(
                {key: load(value) for key, value in wanted.get(name, {}).items() if now[name].get(key, ...) != value}
            )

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
                finished = (
                    change for author, changes in self._log if author not in self._working for change in changes
                )
                state = with_changes(self._base, finished)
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
        attributes = attributes_of(self.flow)
        changed = {name: value for name, value in attributes.items() if self._own_attributes.get(name, ...) != value}
        return snapshot(self.flow) | {"attributes": changed, "private": storable_among(private_of(self.flow._state))}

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
