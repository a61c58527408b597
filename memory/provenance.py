"""What a run was given, and what it wrote. Forgetting and access follow these links, and never guess from wording.

Each function that hands out a fact, message, summary, block, note, file or clause passes its name to `seen`. Inside a
run that records the link, whoever the caller is: a prompt, a tool or a crew's own code. Outside a run it does nothing.
Each function that stores text notes `author()` beside it.

A name is KIND:ID. It holds none of a person's words, so it may outlive them, in a ledger too.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID


@dataclass(frozen=True)
class Recorder:
    run_id: UUID
    record: Callable[[set[str]], None]


_recorder: ContextVar[Recorder | None] = ContextVar("crewkeep_recorder", default=None)


def seen(names: Iterable[str]) -> None:
    if recorder := _recorder.get():
        recorder.record(set(names))


def author() -> UUID | None:
    """The run on whose behalf this code works."""
    recorder = _recorder.get()
    return recorder.run_id if recorder else None


@contextmanager
def recording(recorder: Recorder | None) -> Iterator[None]:
    token = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(token)


def choosing() -> AbstractContextManager[None]:
    """For code that reads candidates and passes on only some. It must call `seen` for those, after the block."""
    recorder = _recorder.get()
    return recording(replace(recorder, record=lambda names: None) if recorder else None)


def fact(id: UUID | str) -> str:
    return f"fact:{id}"


def message(event_id: UUID | str) -> str:
    return f"message:{event_id}"


def run(id: UUID | str) -> str:
    return f"run:{id}"


def clause(id: int) -> str:
    return f"clause:{id}"


def summary(conversation_id: int, until: datetime) -> str:
    """Summaries are replaced as a conversation goes on, so one is named by the time of the last message in it."""
    return f"summary:{conversation_id}:{until.timestamp()}"


def block(label: str, version: int) -> str:
    return f"block:{digest(label)}:{version}"


def note(conversation_id: int, name: str) -> str:
    """One entry of a conversation's working state."""
    return f"note:{conversation_id}:{digest(name)}"


def notes(conversation_id: int, names: Iterable[str], authors: Mapping[str, str]) -> list[str]:
    """What a run has seen once it is given these entries."""
    return [source for name in names for source in with_author(note(conversation_id, name), authors.get(name))]


def file(key: str) -> str:
    return f"file:{digest(key)}"


def with_author(name: str, run_id: UUID | str | None) -> tuple[str, ...]:
    """Text that a run wrote is linked to the run too, which still tells where it came from once it has expired."""
    return (name, run(run_id)) if run_id else (name,)


def ids(kind: str, names: Iterable[str]) -> list[str]:
    """The first id in each of the names that are of this kind."""
    return [name.split(":")[1] for name in names if name.startswith(f"{kind}:")]


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
