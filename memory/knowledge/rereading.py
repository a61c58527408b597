"""Reads again, from its original, each version that older readers stored.

It is the same text, better read, so the version keeps its number and its dates. A clause that now reads otherwise
stays as it was, out of sight, because answers cite it.
"""

import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from memory import storage
from memory.errors import InvalidInput, NotFound, Unreachable
from memory.jobs.lease import Lease
from memory.jobs.processes import stop_requested
from memory.knowledge import embedding
from memory.knowledge.drafts import checksum_of, clauses_of, store_scans
from memory.knowledge.models import Clause, IndexState, Reindex, Version
from memory.knowledge.models.documents import VersionQuerySet
from memory.knowledge.parsing import READERS_VERSION, parse_within_limits
from memory.knowledge.readers.documents import ParsedDocument
from memory.knowledge.readers.progress import Listener
from memory.search.embedders import Embedder, EmbedderError


class Stopping(Exception):
    """The process was asked to stop."""


def stale_versions() -> VersionQuerySet:
    return Version.objects.filter(readers_version__lt=READERS_VERSION)


def waiting_versions() -> VersionQuerySet:
    """One that has failed waits for the operator, as it would only fail again."""
    return stale_versions().filter(reread_error="")


def reread_all(embedder: Embedder | None, lease: Lease[Reindex]) -> bool:
    """Return False when the process is asked to stop first. The versions in force go first."""

    def check(*progress: int) -> None:
        lease.check()
        if stop_requested():
            raise Stopping

    keys = [*waiting_versions().in_force().values_list("source_key"), *waiting_versions().values_list("source_key")]
    failure = None
    for (source_key,) in dict.fromkeys(keys):
        try:
            check()
            for version, document in _read(source_key, lease, check):
                _embed(version, document, embedder, check)
                _replace(version, document, lease)
        except Stopping:
            return False
        except Unreachable:
            raise
        except EmbedderError as error:
            failure = error  # A model that cannot be downloaded may be one that the other documents do not need.
    if failure:
        raise failure
    return True


def _read(source_key: str, lease: Lease[Reindex], on_page: Listener) -> Iterator[tuple[Version, ParsedDocument]]:
    """The versions that came from one file. Only a file of ready clauses has several."""
    versions = list(waiting_versions().filter(source_key=source_key).select_related("document"))
    documents, problem = [], "Its file no longer has a document of this name."
    try:
        if versions:
            documents = parse_within_limits(storage.read(source_key), versions[0].filename, on_page=on_page)
    except (InvalidInput, NotFound) as error:
        problem = str(error)
    known = {key: each for each in documents for key in (each.name, checksum_of(each))}
    for version in versions:
        document = (
            documents[0] if len(documents) == 1 else known.get(version.checksum, known.get(version.document.name))
        )
        if document:
            yield version, document
        else:
            with lease.guard():
                Version.objects.filter(pk=version.pk).update(reread_error=problem)


def _embed(version: Version, document: ParsedDocument, embedder: Embedder | None, check: Callable[[], None]) -> None:
    """The clauses and their vectors take over together, so search never has to do without."""
    if embedder and version.embedder == embedder.name:
        pieces = (piece for clause in document.clauses for piece in embedding.pieces(clause.label, clause.text))
        for _ in embedding.embed(embedder, embedding.lacking_vectors(embedder, pieces)):
            check()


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
    names = ["label", "text", *fields]
    if [[getattr(each, name) for name in names] for each in old] == [
        [getattr(each, name) for name in names] for each in clauses
    ]:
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
