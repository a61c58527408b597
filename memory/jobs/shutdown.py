"""Tells jobs that their process was asked to stop, so that they hand back at the next safe point."""

import mmap
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Shared memory: SIGTERM reaches only a prefork worker's parent, and its forked children must see the flag.
flag = mmap.mmap(-1, 1)


def request() -> None:
    flag[0] = 1


def requested() -> bool:
    return bool(flag[0])


def reset() -> None:
    flag[0] = 0


@contextmanager
def on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into a request. Only the main thread can take signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: request())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
