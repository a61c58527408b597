"""How a slow reader says how far it has come."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[int, int], None]
"""Is given the number of pages that are done, and of all pages."""

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(done: int, total: int) -> None:
    if listen := listener.get():
        listen(done, total)
