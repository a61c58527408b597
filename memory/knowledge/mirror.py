"""Keeps Chroma equal to the vectors in force. A new collection is built and verified before SQL points to it."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np
from django.utils import timezone
from more_itertools import chunked

from memory.jobs.lease import Lease
from memory.knowledge.index import SearchScope
from memory.knowledge.models import ChromaCollection, IndexState, Reindex
from memory.search import chroma

State = ChromaCollection.State

# Long enough for every search that chose the old collection to end.
GRACE = timedelta(minutes=10)


def mirror(scope: SearchScope, lease: Lease[Reindex], *, rebuild: bool) -> None:
    live = ChromaCollection.live()
    if live and live.embedder == scope.catalog.embedder_name and not rebuild:
        try:
            return _fill_and_switch(live, scope, lease)
        except chroma.LostCollection:
            pass
    chroma.ping()
    with lease.guard():
        # Only one job writes at a time, so any other unfinished collection was abandoned.
        ChromaCollection.objects.filter(state=State.BUILDING).update(state=State.RETIRED, retired_at=timezone.now())
        collection = ChromaCollection.objects.create(embedder=scope.catalog.embedder_name)
    chroma.create(collection.name)
    return _fill_and_switch(collection, scope, lease)


def has_drifted(scope: SearchScope) -> bool:
    live = ChromaCollection.live()
    if live is None:
        return bool(len(scope.digests))
    try:
        return live.fingerprint != scope.fingerprint or not np.array_equal(chroma.digests(live.name), scope.digests)
    except chroma.LostCollection:
        return True


def drop_retired() -> int:
    retired = list(ChromaCollection.objects.filter(state=State.RETIRED, retired_at__lt=timezone.now() - GRACE))
    for collection in retired:
        chroma.drop(collection.name)
        collection.delete()
    return len(retired)


def _fill_and_switch(collection: ChromaCollection, scope: SearchScope, lease: Lease[Reindex]) -> None:
    held = chroma.digests(collection.name)
    for batch in _batches(np.setdiff1d(scope.digests, held)):
        lease.check()
        chroma.put(collection.name, batch, scope.catalog.snapshot.vectors[scope.rows_of(batch)])
    for batch in _batches(np.setdiff1d(held, scope.digests)):
        lease.check()
        chroma.remove(collection.name, batch)
    if not np.array_equal(chroma.digests(collection.name), scope.digests):
        raise chroma.ChromaError("Chroma does not hold what was written to it. Run `crewkeep reindex --full`.")
    with lease.guard():
        IndexState.touch()
        others = ChromaCollection.objects.filter(state=State.LIVE).exclude(pk=collection.pk)
        others.update(state=State.RETIRED, retired_at=timezone.now())
        collection.state, collection.fingerprint, collection.size = State.LIVE, scope.fingerprint, len(scope.digests)
        collection.save()


def _batches(digests: chroma.Digests) -> Iterator[chroma.Digests]:
    return map(np.array, chunked(digests, chroma.BATCH_SIZE))
