"""Keeps snapshots on disk, so that a new process maps one instead of building it.

The folder is only a cache. Each machine fills its own from SQL, and whatever is missing or damaged is built again.
"""

import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import fields
from hashlib import sha256
from pathlib import Path

import numpy as np
from django.conf import settings
from filelock import FileLock
from numpy.typing import NDArray

from memory.knowledge.index.snapshot import Snapshot, identity
from memory.knowledge.models import Version
from memory.search.postings import Postings
from memory.search.tokens import TOKENS_VERSION

logger = logging.getLogger(__name__)

# Raise it whenever the same versions would give other arrays.
FORMAT = 3
KEPT = 2
POSTINGS = [field.name for field in fields(Postings)]
ARRAYS = [field.name for field in fields(Snapshot) if field.name != "postings"]


def snapshot_of(versions: Sequence[Version], embedder_name: str) -> Snapshot:
    root = settings.CREWKEEP_HOME / "cache" / "clauses"
    family = _hash([str(FORMAT), str(TOKENS_VERSION), embedder_name])
    folder = root / f"{family}-{_hash(sorted(map(identity, versions)))}"
    if snapshot := _read(folder):
        return snapshot
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root.with_suffix(".lock")):
            if snapshot := _read(folder):
                return snapshot
            snapshot = _build(versions, embedder_name, earlier=root.glob(f"{family}-*"))
            _write(snapshot, folder)
    except OSError as error:
        logger.warning("The search index cannot be kept in %s: %s", root, error.strerror)
    # Mapped arrays are shared between processes, and the built ones can then be freed.
    return _read(folder) or snapshot or _build(versions, embedder_name, earlier=[])


def _build(versions: Sequence[Version], embedder_name: str, *, earlier: Iterable[Path]) -> Snapshot:
    wanted = set(map(identity, versions))
    usable = [snapshot for snapshot in map(_read, earlier) if snapshot and wanted.issuperset(snapshot.versions)]
    base = max(usable, key=lambda snapshot: len(snapshot.versions), default=Snapshot.empty())
    indexed = set(base.versions)
    return base.extended([version for version in versions if identity(version) not in indexed], embedder_name)


def _read(folder: Path) -> Snapshot | None:
    def mapped(names: list[str]) -> dict[str, NDArray]:
        return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}

    try:
        return Snapshot(postings=Postings(**mapped(POSTINGS)), **mapped(ARRAYS))
    except (OSError, ValueError, EOFError):
        return None


def _write(snapshot: Snapshot, folder: Path) -> None:
    draft = folder.with_name("draft")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir()
    for holder, names in ((snapshot, ARRAYS), (snapshot.postings, POSTINGS)):
        for name in names:
            with (draft / f"{name}.npy").open("wb") as file:
                np.save(file, getattr(holder, name))
                file.flush()
                os.fsync(file.fileno())
    draft.rename(folder)
    # A process that has mapped an older snapshot can go on reading it after this.
    for older in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-KEPT]:
        shutil.rmtree(older, ignore_errors=True)


def _hash(parts: Iterable[str]) -> str:
    return sha256("\n".join(parts).encode()).hexdigest()[:24]
