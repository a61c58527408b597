"""How slow work says how far it has come.

OCR and embedding call `report` as they go. Whoever started the work hears it inside `listening`: a job saves its
progress, and a command draws a bar. A listener stops the work by raising.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OCR = "Reading by OCR"
EMBEDDING = "Embedding"

Listener = Callable[[str, int, int], object]
"""Is given the stage, how many of its pages or pieces are done, and how many there are."""

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


class Stopping(Exception):
    """Raised by a job's listener when its process is asked to stop."""


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hear what this thread reports inside the block, as do the listeners of any blocks around it."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def report(stage: str, done: int, total: int) -> None:
    for listener in _listeners.get():
        listener(stage, done, total)
