"""Local files that an attempt needs only while it works."""

import shutil
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from memory.jobs import Lease
from pipelines.models import Run


def scratch_folder(lease: Lease[Run]) -> Path:
    folder = folder_of(lease.job) / str(lease.attempt)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def clear_scratch(lease: Lease[Run]) -> None:
    """Remove this attempt's files, and what killed ones left. A later attempt may be working with its own."""
    folder = folder_of(lease.job)
    for attempt in range(1, lease.attempt + 1):
        shutil.rmtree(folder / str(attempt), ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()


def folder_of(run: Run) -> Path:
    return Path(settings.CREWKEEP_HOME) / "scratch" / str(run.pk)
