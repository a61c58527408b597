"""Decides whether a file that was read is a new version, and writes it."""

from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256
from typing import Literal, Self

from django.db.models import Max
from django.utils import timezone

from memory.errors import Conflict, InvalidInput
from memory.knowledge.access import get_collection, visible_collections
from memory.knowledge.models import Clause, Collection, Document, Ingestion, Version
from memory.knowledge.names import clean_name
from memory.knowledge.parsing import ParsedDocument, parse


@dataclass(frozen=True)
class Outcome:
    document: str
    version: int | None
    status: Literal["ready", "unchanged", "failed"]
    clauses: int
    error: str | None = None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def failure(cls, document: str, error: str) -> Self:
        return cls(document, version=None, status="failed", clauses=0, error=error)


@dataclass(frozen=True)
class Draft:
    """A document that has been read and is not recorded yet."""

    job: Ingestion
    name: str
    checksum: str
    parsed: ParsedDocument
    embedder: str = ""
    advice: tuple[str, ...] = ()

    @property
    def effective_on(self) -> date:
        return self.job.effective_on or timezone.localdate()

    def twin(self) -> Version | None:
        """The version that makes this one needless. An older text that comes back is new again, as it must win."""
        versions = Version.objects.filter(document__name=self.name)
        unretired = versions.standing().filter(retired_on=None, document__retired_on=None)
        latest = None if self.job.effective_on else unretired.order_by("number").last()
        replaced = versions.in_force(self.effective_on).first()
        return next((each for each in (replaced, latest) if each and each.checksum == self.checksum), None)


def drafts_of(job: Ingestion, data: bytes) -> list[Draft]:
    documents = parse(data, job.filename)
    if job.name and len(documents) > 1:
        raise InvalidInput(f"The file holds {len(documents)} documents, so they cannot all be named {job.name}.")
    drafts = [
        Draft(
            job=job,
            name=clean_name(job.name or parsed.name or job.filename, of="document"),
            checksum=_checksum(parsed) if parsed.name else sha256(data).hexdigest(),
            parsed=parsed,
        )
        for parsed in documents
    ]
    for draft in drafts:
        _check_collection(draft)
    return drafts


def record(draft: Draft) -> Outcome:
    """Call it with the index's lock held, so that two uploads of one name get two numbers."""
    _check_collection(draft)
    if twin := draft.twin():
        return Outcome(draft.name, twin.number, "unchanged", twin.clause_count)
    document = _document_for(draft)
    _end_retirement(document, draft.effective_on)
    version = _add_version(draft, document)
    warnings = [*version.warnings, *_not_in_force(version), *draft.advice]
    return Outcome(draft.name, version.number, "ready", version.clause_count, warnings=warnings)


def _checksum(parsed: ParsedDocument) -> str:
    return sha256("".join(f"{clause.label}\0{clause.text}\0" for clause in parsed.clauses).encode()).hexdigest()


def _check_collection(draft: Draft) -> None:
    """A name clash must not replace another team's document, or show its versions to other readers."""
    wanted, current = draft.job.collection, Collection.objects.filter(documents__name=draft.name).first()
    if current and wanted and current.name != wanted:
        raise Conflict(
            f"Another collection already has a document named {draft.name}. "
            "Give this one another name, or move that one with `crewkeep documents move`."
        )
    target = Collection.objects.filter(name=current.name if current else wanted or Collection.DEFAULT)
    if target.exclude(pk__in=visible_collections(user=draft.job.user)).exists():
        raise Conflict(
            f"{draft.name} belongs in a collection that you may not read. Choose another name or collection."
        )


def _document_for(draft: Draft) -> Document:
    document, _ = Document.objects.get_or_create(
        name=draft.name, defaults={"collection": lambda: get_collection(draft.job.collection or Collection.DEFAULT)}
    )
    return document


def _end_retirement(document: Document, effective_on: date) -> None:
    """A new version brings a retired document back, but not the texts before it."""
    if document.retired_on and effective_on >= document.retired_on:
        document.versions.filter(effective_on__lte=effective_on, retired_on=None).update(retired_on=document.retired_on)
        document.retired_on = None
        document.save(update_fields=["retired_on"])


def _add_version(draft: Draft, document: Document) -> Version:
    replaced = document.versions.in_force(draft.effective_on).first()
    version = document.versions.create(
        number=document.versions.aggregate(last=Max("number", default=0))["last"] + 1,
        title=draft.parsed.title,
        effective_on=draft.effective_on,
        retired_on=replaced.retired_on if replaced else None,
        filename=draft.job.filename,
        source_key=draft.job.source_key,
        checksum=draft.checksum,
        clause_count=len(draft.parsed.clauses),
        warnings=list(draft.parsed.warnings),
        embedder=draft.embedder,
    )
    clauses = (
        Clause(version=version, position=position, label=each.label, path=each.path, page=each.page, text=each.text)
        for position, each in enumerate(draft.parsed.clauses, start=1)
    )
    Clause.objects.bulk_create(clauses, batch_size=1000)
    return version


def _not_in_force(version: Version) -> list[str]:
    if version.effective_on > timezone.localdate():
        return [f"Version {version.number} is not searched until it takes effect on {version.effective_on}."]
    if retired_on := version.document.retired_on:
        return [f"The document is retired from {retired_on}. `crewkeep documents restore` undoes that."]
    current = version.document.versions.in_force().first()
    if current and current != version:
        return [f"Version {current.number} stays in force, as it took effect later, on {current.effective_on}."]
    return []
