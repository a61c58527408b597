"""Reads again, from its original, each version that older readers stored.

It is the same text, better read, so the version keeps its number and its dates. A clause that now reads otherwise
stays as it was, out of sight, because answers cite it.
"""

import uuid
from collections import defaultdict, deque
from collections.abc import Iterator
from operator import attrgetter

from memory import storage
from memory.errors import InvalidInput, NotFound, Unreachable
from memory.jobs.lease import Lease
from memory.jobs.processes import stop_requested
from memory.knowledge import embedding, progress
from memory.knowledge.drafts import checksum_of, clauses_of, store_scans
from memory.knowledge.models import Clause, IndexState, Reindex, Version
from memory.knowledge.models.documents import VersionQuerySet
from memory.knowledge.parsing import READERS_VERSION, parse_within_limits
from memory.knowledge.readers.documents import ParsedDocument
from memory.search.embedders import Embedder, EmbedderError


def stale_versions() -> VersionQuerySet:
    return Version.objects.filter(readers_version__lt=READERS_VERSION)


def waiting_versions() -> VersionQuerySet:
    """Without those that failed before. They would only fail again, so they wait for the operator."""
    return stale_versions().filter(reread_error="")


def reread_all(embedder: Embedder | None, lease: Lease[Reindex]) -> None:
    """The versions in force go first. It raises `Stopping` when the process is asked to stop."""

    def check(*report: object) -> None:
        lease.check()
        if stop_requested():
            raise progress.Stopping

    waiting = waiting_versions().values_list("source_key", flat=True)
    in_force = waiting_versions().in_force().values_list("source_key", flat=True)
    failure = None
    for source_key in dict.fromkeys([*in_force, *waiting]):
        check()
        try:
            with progress.listening(check):
                for version, document in _read(source_key, lease):
                    _embed(version, document, embedder)
                    _replace(version, document, lease)
        except Unreachable:
            raise
        except EmbedderError as error:
            failure = error  # A model that cannot be downloaded may be one that the other documents do not need.
    if failure:
        raise failure


def _read(source_key: str, lease: Lease[Reindex]) -> Iterator[tuple[Version, ParsedDocument]]:
    """The versions that came from one file. Only a file of ready clauses has several."""
    versions = list(waiting_versions().filter(source_key=source_key).select_related("document"))
    documents, problem = [], "Its file no longer has a document of this name."
    try:
        if versions:
            documents = parse_within_limits(storage.read(source_key), versions[0].filename)
    except (InvalidInput, NotFound) as error:
        problem = str(error)
    known = {key: each for each in documents for key in (each.name, checksum_of(each))}
    for version in versions:
        match = known.get(version.checksum) or known.get(version.document.name)
        document = documents[0] if len(documents) == 1 else match
        if document:
            yield version, document
        else:
            with lease.guard():
                Version.objects.filter(pk=version.pk).update(reread_error=problem)


def _embed(version: Version, document: ParsedDocument, embedder: Embedder | None) -> None:
    """This comes before the new clauses are stored, so that search never finds one without its vector."""
    if embedder and version.embedder == embedder.name:
        embedding.embed_clauses(embedder, ((clause.label, clause.text) for clause in document.clauses))


def _replace(version: Version, document: ParsedDocument, lease: Lease[Reindex]) -> None:
    with lease.guard():
        IndexState.touch()
        Version.objects.filter(pk=version.pk).update(
            title=document.title,
            warnings=list(document.warnings),
            clause_count=len(document.clauses),
            readers_version=READERS_VERSION,
            index_token=uuid.uuid4(),
        )
        _replace_clauses(version, clauses_of(version, document))
        store_scans(version, document)
        lease.job.change(lease.held, reread=lease.job.reread + 1)


def _replace_clauses(version: Version, clauses: list[Clause]) -> None:
    """A clause that reads as before keeps its row, and so its citations."""
    fields = ["position", "path", "page", "ocr", "superseded_by"]
    old = list(version.clauses)
    content = attrgetter("label", "text", *fields)
    if list(map(content, old)) == list(map(content, clauses)):
        return
    earlier: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for clause in old:
        earlier[clause.label, clause.text].append(clause.pk)
    for clause in clauses:
        if same := earlier[clause.label, clause.text]:
            clause.pk = same.popleft()
    version.clauses.update(superseded_by=READERS_VERSION)
    Clause.objects.bulk_update([clause for clause in clauses if clause.pk], fields, batch_size=200)
    Clause.objects.bulk_create([clause for clause in clauses if not clause.pk], batch_size=1000)
