"""Whatever writes or deletes archive objects holds this one lock, so erasure cannot race with archiving."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings

from memory.jobs.locks import Busy, exclusive

POLL_SECONDS = 0.2


@contextmanager
def archive_lock(*, wait: bool = False) -> Iterator[None]:
    deadline = time.monotonic() + (settings.CREWKEEP_ARCHIVE_WAIT_SECONDS if wait else 0)
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(exclusive("archive"))
                break
            except Busy:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(POLL_SECONDS)
        yield
