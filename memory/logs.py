"""Puts the job at work on every log line."""

import logging
from contextvars import ContextVar

current_job: ContextVar[str] = ContextVar("current_job", default="")


class JobFilter(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        job = current_job.get()
        record.job = f" [{job}]" if job else ""
        return True
