"""After a failure, a process does without that service for a while, so that not every request waits for a time-out."""

import logging
import time

logger = logging.getLogger(__name__)

DOWN_SECONDS = 15

down_until: dict[str, float] = {}


def is_down(service: str) -> bool:
    return time.monotonic() < down_until.get(service, 0)


def mark_down(service: str, warning: str) -> None:
    logger.warning("%s", warning)
    down_until[service] = time.monotonic() + DOWN_SECONDS
