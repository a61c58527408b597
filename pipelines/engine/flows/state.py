"""A Flow's state, as its finished steps left it.

Parallel steps share one object, so a snapshot would also hold half the work of a step that is to run again. Each change
is therefore credited to a step, and a checkpoint holds only what finished steps did.
"""

import threading
from contextlib import suppress
from typing import Any

from crewai.flow.flow import Flow

from pipelines.engine.flows.changes import Change, changes_between, with_changes
from pipelines.engine.flows.values import Unstorable, dump, load
from pipelines.journal.calls import as_stored

# A change that follows a step's use of `self.state` this closely is that step's. A later one is that of the next step
# to use the state or to end, which has been waiting for something with the object in hand.
CLAIM_SECONDS = 0.02


def snapshot(flow: Any) -> dict[str, Any]:
    state = flow._state
    fields = state if isinstance(state, dict) else vars(state) | (state.model_extra or {})
    return {"state": dump(dict(fields), "state")}


def fields_of(stored: dict[str, Any]) -> dict[str, Any]:
    return load(stored["state"])


def attributes_of(flow: Any) -> dict[str, Any]:
    """What the project keeps on the Flow itself. A client or an agent there is left out."""
    attributes = {}
    for name, value in list(vars(flow).items()):
        if not (name.startswith("_") or name in Flow.model_fields):
            with suppress(Unstorable):
                attributes[name] = dump(value, name)
    return attributes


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
        self._claimant: str | None = None
        self._lapse: threading.Timer | None = None

    def restore(self, first: dict[str, Any], changes: list[Change]) -> None:
        """Give the Flow its first state again, or else what the changes of its checkpoints add up to."""
        self._stored = with_changes({}, changes)
        wanted, state = self._stored or first, self.flow._state
        now, fields = as_stored(self._now()), state if isinstance(state, dict) else vars(state)
        for name, value in fields_of(wanted).items():
            # Where they agree, the live value is the better one: a key in it is not masked.
            if name not in fields or wanted["state"].get(name, ...) != now["state"].get(name):
                is_extra = not isinstance(state, dict) and name in (state.model_extra or {})
                (state.model_extra if is_extra else fields)[name] = value
        if isinstance(state, dict):
            for name in set(state) - set(fields_of(wanted)):
                del state[name]
        vars(self.flow).update(load(wanted.get("attributes", {})))
        self._base = self._seen = self._now()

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
        return snapshot(self.flow) | {"attributes": changed}

    def _credit(self, step: str) -> None:
        # In the middle of a step the state may hold anything, and may change while it is read.
        with suppress(Unstorable, RuntimeError):
            self._record(step, self._now())

    def _record(self, step: str, now: dict[str, Any]) -> None:
        if changes := list(changes_between(self._seen, now)):
            self._log.append((step, changes))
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
