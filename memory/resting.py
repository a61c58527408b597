"""After a failure, a process does without that service for a while, so that not every request waits for a time-out."""

import logging
import time

logger = logging.getLogger(__name__)

REST_SECONDS = 15

resting_until: dict[str, float] = {}


def is_resting(service: str) -> bool:
    return time.monotonic() < resting_until.get(service, 0)


def rest(service: str, warning: str) -> None:
    logger.warning("%s", warning)
    resting_until[service] = time.monotonic() + REST_SECONDS
