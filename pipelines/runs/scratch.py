"""Local files that an attempt needs only while it works.

Whoever uses a folder holds a lock on it, which ends with their process. So a folder without one was left by a kill.
"""

import fcntl
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from django.conf import settings


@contextmanager
def scratch_folder(name: object) -> Iterator[Path]:
    """A new folder, which is removed at the end. It has this name if that is free, so that stored paths stay true."""
    folder = scratch_root() / str(name)
    sweep_scratch()
    with ExitStack() as stack:
        # Under the root's lock, no sweep sees the folder before it is locked.
        with locked(scratch_root()):
            if folder.exists():
                folder = folder.with_suffix(f".{uuid.uuid4().hex[:8]}")
            folder.mkdir(mode=0o700)
            stack.enter_context(locked(folder))
        stack.callback(remove, folder)
        yield folder


def sweep_scratch() -> None:
    """Remove what killed processes left."""
    scratch_root().mkdir(parents=True, exist_ok=True)
    with locked(scratch_root()):
        for folder in scratch_root().iterdir():
            with suppress(OSError), locked(folder, wait=False):
                remove(folder)


def remove_scratch_of(run_id: object) -> None:
    for folder in scratch_root().glob(f"{run_id}*"):
        remove(folder)


def scratch_root() -> Path:
    return Path(settings.CREWKEEP_HOME) / "scratch"


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def remove(folder: Path) -> None:
    # A tool may have made a folder read-only, and nothing in such a folder can be deleted.
    for parent, folders, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
