"""The job that brings the indexes into step with SQL. Search is right without it, but slower or by keywords alone."""

import uuid
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from memory.errors import CrewkeepError
from memory.jobs import wait_for
from memory.jobs.job import Status, enqueue, has_workers
from memory.jobs.lease import Lease
from memory.jobs.locks import Busy
from memory.jobs.processes import stop_requested
from memory.knowledge import embedding, progress
from memory.knowledge.announcements import announce_versions
from memory.knowledge.index import SearchScope, current_catalog, snapshot_of
from memory.knowledge.mirror import mirror
from memory.knowledge.models import ChromaCollection, IndexState, PieceEmbedding, Reindex, Version
from memory.knowledge.rereading import reread_all, stale_versions
from memory.recall.embeddings import reindex_memories
from memory.search import chroma
from memory.search.embedders import Embedder, get_embedder

# A job that has been queued for longer may never start.
LONGEST_QUEUE = timedelta(minutes=15)


def reindex(*, full: bool = False) -> Reindex:
    """Queue the embedding of all that lacks a vector, memories included. `full` also builds the indexes anew."""
    return schedule(Reindex.Depth.FULL if full else Reindex.Depth.EMBED)


def reindex_here(*, full: bool = False) -> Reindex:
    """Like `reindex`, but in this process and so with its embedder, which the workers may not have yet."""
    return _do_here(Reindex.Depth.FULL if full else Reindex.Depth.EMBED)


def reread_here() -> Reindex:
    """Read again now what older readers stored, those versions included that failed before."""
    stale_versions().update(reread_error="")
    return _do_here(Reindex.Depth.REREAD)


def _do_here(depth: Reindex.Depth) -> Reindex:
    job = wait_for(Reindex.objects.create(depth=depth), here=True)
    if job.status != Status.SUCCEEDED:
        raise CrewkeepError(job.error or "The reindexing was cancelled.")
    return job


@transaction.atomic
def schedule(depth: Reindex.Depth = Reindex.Depth.UPDATE) -> Reindex:
    """Queue the job, or join one that has not started. Every change to what is in force ends with this."""
    announce_versions()
    # The lock keeps a worker from starting the job before the caller's change has committed.
    job = Reindex.objects.select_for_update(skip_locked=True).filter(status=Status.QUEUED, depth=depth).first()
    job = job or Reindex.objects.create(depth=depth)
    enqueue(job)
    return job


def is_pending() -> bool:
    """Whether a job is about to change the indexes. One that has long been queued may never start."""
    running = Q(status=Status.RUNNING, lease_expires_at__gt=Now())
    queued = Q(status=Status.QUEUED, created_at__gt=timezone.now() - LONGEST_QUEUE)
    return Reindex.objects.filter(running | queued).exists()


def perform(lease: Lease[Reindex]) -> None:
    if not _take_turn(lease):
        raise Busy("reindex")
    job, embedder = lease.job, get_embedder()
    try:
        if job.depth == Reindex.Depth.REREAD:
            reread_all(embedder, lease)
        if job.depth >= Reindex.Depth.EMBED:
            _embed_all(embedder, lease)
    except progress.Stopping:
        return lease.hand_back()
    # Loading the catalog also writes its snapshot, which spares the next search that wait.
    scope = current_catalog().scope(timezone.localdate())
    if chroma.is_configured() and embedder and scope.is_embedded:
        _update_chroma(scope, lease)
    return None


def _update_chroma(scope: SearchScope, lease: Lease[Reindex]) -> None:
    job = lease.job
    try:
        mirror(scope, lease, rebuild=job.depth == Reindex.Depth.FULL)
    except chroma.ChromaError as error:
        if job.depth != Reindex.Depth.UPDATE or not has_workers():
            raise
        lease.try_later(str(error))


def _take_turn(lease: Lease[Reindex]) -> bool:
    """Two jobs that wrote to Chroma at once could each undo the other's work."""
    with lease.guard():
        state, _ = IndexState.objects.select_for_update().get_or_create(pk=IndexState.ID)
        writer = Reindex.objects.filter(pk=state.writer_id or 0, status=Status.RUNNING, lease_expires_at__gt=Now())
        if writer.exclude(pk=lease.job.pk).exists():
            return False
        IndexState.objects.update(writer=lease.job)
        return True


def _embed_all(embedder: Embedder | None, lease: Lease[Reindex]) -> None:
    job = lease.job
    versions = list(Version.objects.select_related("document").order_by("pk"))
    if embedder:
        if embedding.model_was_swapped(embedder):
            _discard_vectors(embedder, lease)
        for version in versions:
            _embed_version(version, embedder, lease)
    outdated = embedder and any(version.embedder != embedder.name for version in versions)
    if outdated or job.embedded or job.depth == Reindex.Depth.FULL:
        _switch_snapshot(versions, embedder, lease)
    job.change(lease.held, memories=reindex_memories().embedded)


def _embed_version(version: Version, embedder: Embedder, lease: Lease[Reindex]) -> None:
    before = lease.job.embedded

    def save(stage: str, done: int, total: int) -> None:
        with lease.guard():
            lease.job.change(lease.held, embedded=before + done)
        if stop_requested():
            raise progress.Stopping

    with progress.listening(save):
        embedding.embed_clauses(embedder, version.clauses.values_list("label", "text"))


def _discard_vectors(embedder: Embedder, lease: Lease[Reindex]) -> None:
    with lease.guard():
        IndexState.touch()
        PieceEmbedding.objects.filter(embedder=embedder.name).delete()
        Version.objects.filter(embedder=embedder.name).update(embedder="")
        ChromaCollection.objects.filter(embedder=embedder.name).update(embedder="", fingerprint="")


def _switch_snapshot(versions: list[Version], embedder: Embedder | None, lease: Lease[Reindex]) -> None:
    """New tokens make every machine leave its cached snapshot. This machine's next one is built beforehand."""
    for version in versions:
        version.index_token = uuid.uuid4()
        version.embedder = embedder.name if embedder else version.embedder
    snapshot_of(versions, embedder.name if embedder else "")
    with lease.guard():
        IndexState.touch()
        Version.objects.bulk_update(versions, ["index_token", "embedder"], batch_size=200)
        if embedder:
            in_use = {embedder.name, *Version.objects.values_list("embedder", flat=True).distinct()}
            PieceEmbedding.objects.exclude(embedder__in=in_use).delete()
