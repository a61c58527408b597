"""Takes files into the knowledge base.

An upload stores the original and queues a job. The job reads the file, embeds what is new, and then records its
versions in one transaction, so a file is stored whole or not at all.
"""

import os
import re
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, replace
from datetime import date
from typing import IO, Any

from django.contrib.auth.models import User
from django.utils import timezone

from memory import storage
from memory.errors import CrewkeepError, InvalidInput, Unreachable
from memory.jobs import wait_for
from memory.jobs.job import Status, enqueue
from memory.jobs.lease import Lease
from memory.jobs.processes import stop_requested
from memory.knowledge import embedding, progress
from memory.knowledge.access import clean_name
from memory.knowledge.drafts import UploadOutcome, VersionDraft, check_upload, drafts_of, record
from memory.knowledge.indexing import schedule
from memory.knowledge.models import IndexState, Ingestion
from memory.knowledge.models.documents import MAX_NAME_LENGTH
from memory.knowledge.originals import discard_if_unused, store_original
from memory.knowledge.parsing import check_file
from memory.knowledge.versions import check_day
from memory.search.embedders import Embedder, get_embedder
from memory.text import storable
from memory.users import OPERATOR, Reader

# How much of an upload's progress OCR stands for. It is far slower than embedding.
OCR_PERCENT = 90
MULTILINGUAL_ADVICE = (
    "The embedder does not know this document's language, so it is searched by keywords alone. For better results, "
    "set CREWKEEP_EMBEDDER to default or to another multilingual model, and run `crewkeep reindex`."
)


def upload(
    *,
    content: bytes | IO[bytes],
    filename: str,
    user: Reader,
    name: str = "",
    collection: str = "",
    effective_on: date | None = None,
) -> Ingestion:
    """Store the file and queue its ingestion. The job shows the progress, and `outcomes` reads its result.

    The job has the rights that `user` has when it runs.
    """
    job = Ingestion(filename=filename, name=name, collection=collection, effective_on=effective_on)
    _accept(job, content, user)
    enqueue(job)
    return job


def upload_among_others(*, content: IO[bytes], filename: str, user: User, **options: Any) -> Ingestion:
    """Like `upload`, but a file that is refused at once leaves a failed job too, so that each file has its row."""
    try:
        return upload(content=content, filename=filename, user=user, **options)
    except CrewkeepError as error:
        names = {"filename": filename, **{name: options.get(name, "") for name in ("name", "collection")}}
        return Ingestion.objects.create(
            **{field: storable(text)[:MAX_NAME_LENGTH] for field, text in names.items()},
            user=user,
            status=Status.FAILED,
            error=storable(str(error)),
            finished_at=timezone.now(),
        )


def ingest(
    *,
    content: bytes | IO[bytes],
    filename: str,
    user: Reader,
    name: str = "",
    collection: str = "",
    effective_on: date | None = None,
    is_demo: bool = False,
) -> list[UploadOutcome]:
    """Like `upload`, but does the work in this process. A failure is an outcome, not an exception."""
    job = Ingestion(filename=filename, name=name, collection=collection, effective_on=effective_on, is_demo=is_demo)
    try:
        _accept(job, content, user)
    except CrewkeepError as error:
        return [UploadOutcome.failure(name or filename, str(error))]
    if wait_for(job, here=True).status != Status.SUCCEEDED:
        _tidy(job)
    return outcomes(job)


def outcomes(job: Ingestion) -> list[UploadOutcome]:
    """One for each document in the file, and none until the job has ended."""
    if job.status in (Status.FAILED, Status.CANCELLED):
        return [UploadOutcome.failure(job.name or job.filename, job.error or "The upload was cancelled.")]
    return [UploadOutcome(**result) for result in job.results]


def perform(lease: Lease[Ingestion]) -> None:
    job = lease.job
    if not job.source_key:
        raise InvalidInput("The uploaded file is no longer kept. Upload it again.")
    try:
        _take_in(lease)
    except Unreachable:
        raise  # The worker tries again later, and needs the original for that.
    except CrewkeepError as error:
        lease.fail(str(error))
    if job.is_finished:
        _tidy(job)


def _accept(job: Ingestion, content: bytes | IO[bytes], user: Reader) -> None:
    if user is OPERATOR:
        job.by_operator = True
    else:
        job.user = user
    # Some browsers send the whole path, with either kind of slash.
    job.filename = clean_name(re.split(r"[/\\]", job.filename)[-1], of="file")
    job.name = job.name and clean_name(job.name, of="document")
    job.collection = job.collection and clean_name(job.collection, of="collection")
    if job.effective_on:
        check_day(job.effective_on)
    check_upload(job)
    check_file(job.filename, len(content) if isinstance(content, bytes) else content.seek(0, os.SEEK_END))
    job.source_key = store_original(content, job.filename)
    job.save()


def _take_in(lease: Lease[Ingestion]) -> None:
    job, embedder = lease.job, get_embedder()
    try:
        with _saving_progress(lease, start=0, end=OCR_PERCENT):
            drafts = drafts_of(job, storage.read(job.source_key))
        if embedder:
            drafts = [_with_embedder(draft, embedder) for draft in drafts]
            clauses = ((clause.label, clause.text) for draft in drafts for clause in draft.parsed.clauses)
            with _saving_progress(lease, start=job.percent, end=99):
                embedding.embed_clauses(embedder, clauses)
    except progress.Stopping:
        return lease.hand_back()
    with lease.guard():
        IndexState.touch()
        # Embedding may have taken minutes, so the rights are checked again.
        user = check_upload(job)
        results = [record(draft, user=user) for draft in drafts]
        schedule()
        return lease.finish(percent=100, results=[asdict(result) for result in results])


def _saving_progress(lease: Lease[Ingestion], *, start: int, end: int) -> AbstractContextManager[None]:
    """The work in the block takes the upload's percentage from `start` to `end`."""

    def save(stage: str, done: int, total: int) -> None:
        with lease.guard():
            lease.job.change(lease.held, percent=start + (end - start) * done // total)
        if stop_requested():
            raise progress.Stopping

    return progress.listening(save)


def _with_embedder(draft: VersionDraft, embedder: Embedder) -> VersionDraft:
    understood = sum(embedder.understands(clause.text) for clause in draft.parsed.clauses)
    advice = (MULTILINGUAL_ADVICE,) if understood < len(draft.parsed.clauses) / 2 else ()
    return replace(draft, embedder=embedder.name, advice=advice)


def _tidy(job: Ingestion) -> None:
    with suppress(storage.StorageError):  # Pruning tries again.
        discard_if_unused(job)
        # If its user was erased meanwhile, the row must go too, because it holds the name of their file.
        job.row().filter(user=None, by_operator=False).delete()
