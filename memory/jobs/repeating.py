"""Repeats a short action on a thread of its own."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connection
from redis import RedisError

from memory.database import OUTAGES
from memory.errors import first_line

logger = logging.getLogger(__name__)


@contextmanager
def every(seconds: float, action: Callable[[], object], *, name: str) -> Iterator[None]:
    """Call the action after each interval for as long as the block lasts. A failure costs only that one turn."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except (*OUTAGES, RedisError) as error:
                logger.warning("The %s missed a turn: %s", name, first_line(error))
            except Exception:
                logger.exception("The %s failed", name)
            finally:
                connection.close()

    threading.Thread(target=repeat, name=name, daemon=True).start()
    try:
        yield
    finally:
        done.set()
