"""Keeps a copy of each large index in storage, so that a process reads it instead of building it.

A snapshot holds vectors, hashes of words and speakers' names, so it must not outlast a forgetting:

1. SQL names a memory's one snapshot. It is written first, and named only if nothing was forgotten meanwhile.
2. Forgetting and erasure delete the owner's whole folder, and pruning deletes whatever SQL does not name.
3. One that is missing or damaged costs only the time to build the index from SQL and the archive.
"""

import json
import logging
from dataclasses import fields
from datetime import timedelta
from pathlib import PurePosixPath
from typing import IO
from uuid import UUID, uuid4

import numpy as np
from django.db.models import F
from django.utils import timezone
from numpy.typing import NDArray

from memory import storage
from memory.archived import STORAGE
from memory.errors import NotFound
from memory.models import RecallIndex
from memory.outages import is_down, mark_down
from memory.recall.index import COLUMNS, MemoryIndex, MemoryState
from memory.search import bm25
from memory.search.bm25 import Postings
from memory.search.tokens import TOKENS_VERSION
from memory.storage.arrays import DamagedArrays, read_arrays

logger = logging.getLogger(__name__)

FOLDER = "recall-index/"
# Raise it whenever the same rows would give other arrays.
FORMAT = 2
POSTINGS = [field.name for field in fields(Postings)]
INDEXES = ("keywords", "labels")


def folder_of_user(user_id: int) -> str:
    """By number, which erasure still knows once the user's rows have gone."""
    return f"{FOLDER}user-{user_id}/"


def read(state: MemoryState, *, embedder: str) -> tuple[MemoryIndex, int] | None:
    """The index in the memory's snapshot, and the revision of the memory up to which it is current."""
    if state.snapshot is None or is_down(STORAGE):
        return None
    key = _key(state, state.snapshot)
    try:
        arrays = read_arrays(key)
        about = json.loads(arrays["about"].tobytes())
        if about["made_with"] != _made_with(embedder):
            return None
        index = MemoryIndex(
            columns={name: arrays[name] for name in COLUMNS},
            vectors=arrays["vectors"],
            keywords=_postings(arrays, "keywords"),
            labels=_postings(arrays, "labels"),
            speakers=about["speakers"],
            segments=dict(about["segments"]),
        )
        return index, about["revision"]
    except NotFound:
        return None  # Another process has just replaced it.
    except storage.StorageError as error:
        mark_down(STORAGE, f"Building a recall index from the database. {error}")
    except (DamagedArrays, KeyError):
        logger.warning("The recall index %s is damaged, and is built again.", key)
    return None


def dump(index: MemoryIndex, state: MemoryState, file: IO[bytes], *, embedder: str) -> None:
    """Write an index that is current as of this state."""
    index.compact()
    about = {
        "made_with": _made_with(embedder),
        "revision": state.revision,
        "speakers": index.speakers,
        "segments": list(index.segments.items()),
    }
    arrays = index.rows | {"vectors": index.vectors, "about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
    for name in INDEXES:
        (postings,) = getattr(index, name).parts
        arrays |= {f"{name}.{part}": getattr(postings, part) for part in POSTINGS}
    np.savez(file, **arrays)


def publish(file: IO[bytes], state: MemoryState) -> UUID | None:
    """Store what `dump` wrote, and return its name if it is now the memory's snapshot."""
    snapshot = uuid4()
    storage.write(_key(state, snapshot), file)
    unchanged = RecallIndex.objects.filter(
        memory=state.memory_id, revision=state.index_revision, snapshot=state.snapshot
    )
    if not unchanged.update(snapshot=snapshot):
        storage.delete(_key(state, snapshot))
        return None
    if state.snapshot:
        storage.delete(_key(state, state.snapshot))
    return snapshot


def discard(state: MemoryState) -> None:
    """Delete the memory's snapshot, and keep one that is being written from counting."""
    RecallIndex.objects.filter(memory=state.memory_id).update(revision=F("revision") + 1, snapshot=None)
    for stored in list(storage.walk(_folder(state))):
        storage.delete(stored.key)


def prune_snapshots(age: timedelta = timedelta(0)) -> int:
    """Delete those that SQL does not name: what a crash left, or what is newer than a restored database."""
    old = [stored.key for stored in storage.walk(FOLDER) if stored.modified_at <= timezone.now() - age]
    named = {str(id) for id in RecallIndex.objects.exclude(snapshot=None).values_list("snapshot", flat=True)}
    unnamed = [key for key in old if PurePosixPath(key).stem not in named]
    for key in unnamed:
        storage.delete(key)
    return len(unnamed)


def _folder(state: MemoryState) -> str:
    return folder_of_user(state.user_id) if state.user_id else f"{FOLDER}team-{state.memory_id}/"


def _key(state: MemoryState, snapshot: UUID) -> str:
    return f"{_folder(state)}{snapshot}.npz"


def _made_with(embedder: str) -> str:
    return f"{FORMAT} {TOKENS_VERSION} {embedder}"


def _postings(arrays: dict[str, NDArray], name: str) -> bm25.Index:
    return bm25.Index((Postings(**{part: arrays[f"{name}.{part}"] for part in POSTINGS}),))
