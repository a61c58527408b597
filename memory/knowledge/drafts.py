"""Decides whether a file that was read is a new version, and writes it."""

from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256
from typing import Literal, Self

from django.db.models import Max
from django.utils import timezone

from memory.errors import Conflict, InvalidInput
from memory.knowledge.access import check_destination, clean_name, get_collection, may_upload, visible_documents
from memory.knowledge.models import Clause, Collection, Document, Ingestion, Scan, Version
from memory.knowledge.parsing import READERS_VERSION, parse_within_limits
from memory.knowledge.readers.documents import ParsedDocument
from memory.knowledge.readers.progress import Listener
from memory.users import Reader


@dataclass(frozen=True)
class UploadOutcome:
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
class VersionDraft:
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
        latest = None if self.job.effective_on else versions.standing().order_by("number").last()
        replaced = versions.in_force(self.effective_on).first()
        # Only a new text ends a retirement. A retired one is often still in the folder that is loaded.
        retired = [] if replaced else versions.filter(retired_on__lte=self.effective_on).order_by("-number")
        return next((each for each in (replaced, latest, *retired) if each and each.checksum == self.checksum), None)


def check_upload(job: Ingestion) -> Reader:
    """Return whoever made the upload, if they have the right to it at this moment."""
    user = job.uploader
    if user is None or not may_upload(user):
        raise Conflict("Whoever made this upload may not add and change documents now. Have someone else upload it.")
    if job.collection:
        check_destination(name=job.collection, user=user)
    return user


def drafts_of(job: Ingestion, data: bytes, *, on_page: Listener) -> list[VersionDraft]:
    user = check_upload(job)
    documents = parse_within_limits(data, job.filename, on_page=on_page)
    if job.name and len(documents) > 1:
        raise InvalidInput(f"The file holds {len(documents)} documents, so they cannot all be named {job.name}.")
    drafts = [
        VersionDraft(
            job=job,
            name=clean_name(job.name or parsed.name or job.filename, of="document"),
            checksum=checksum_of(parsed) if parsed.name else sha256(data).hexdigest(),
            parsed=parsed,
        )
        for parsed in documents
    ]
    for draft in drafts:
        _check_place(draft, user)
    return drafts


def record(draft: VersionDraft, *, user: Reader) -> UploadOutcome:
    """Call it with the index's lock held, so that two uploads of one name get two numbers."""
    _check_place(draft, user)
    opened = _opened_collection(draft.job)
    document = _document_for(draft)
    draft.job.documents.add(document)
    if twin := draft.twin():
        return UploadOutcome(draft.name, twin.number, "unchanged", twin.clause_count, warnings=_retirement(document))
    version = _add_version(draft, document)
    undated = version.supersede_undated()
    timing = [*_taken_for_older(undated), *_not_in_force(version), *_retirement(document)]
    warnings = [*version.warnings, *timing, *draft.advice, *opened]
    return UploadOutcome(draft.name, version.number, "ready", version.clause_count, warnings=warnings)


def checksum_of(parsed: ParsedDocument) -> str:
    return sha256("".join(f"{clause.label}\0{clause.text}\0" for clause in parsed.clauses).encode()).hexdigest()


def clauses_of(version: Version, parsed: ParsedDocument) -> list[Clause]:
    return [
        Clause(
            version=version, position=position, label=c.label, path=list(c.path), page=c.page, text=c.text, ocr=c.ocr
        )
        for position, c in enumerate(parsed.clauses, start=1)
    ]


def store_scans(version: Version, parsed: ParsedDocument) -> None:
    version.scans.all().delete()
    scans = (Scan(version=version, page=s.number, turn=s.turn, skew=s.skew, lines=s.lines) for s in parsed.scans)
    Scan.objects.bulk_create(scans, batch_size=50)


def _check_place(draft: VersionDraft, user: Reader) -> None:
    """A name clash must not replace another team's document, or show its versions to other readers."""
    job, document = draft.job, Document.objects.filter(name=draft.name).first()
    if document is None:
        check_destination(name=job.collection or Collection.DEFAULT, user=user)
    elif not visible_documents(user=user).filter(pk=document.pk).exists():
        raise Conflict(f"{draft.name} belongs in a collection that you may not read. Choose another name.")
    elif job.collection and job.collection != document.collection.name:
        raise Conflict(
            f"Another collection already has a document named {draft.name}. "
            "Give this one another name, or move that one with `crewkeep documents move`."
        )
    elif job.is_demo != document.is_demo:
        raise Conflict(f"The demo's handbook and a real document cannot share the name {draft.name}.")


def _opened_collection(job: Ingestion) -> list[str]:
    if not job.collection or Collection.objects.filter(name=job.collection).exists():
        return []
    return [
        f"The collection {job.collection!r} is new, and open to everybody. "
        "`crewkeep collections restrict` limits it to groups."
    ]


def _document_for(draft: VersionDraft) -> Document:
    if document := Document.objects.filter(name=draft.name).first():
        return document
    collection = get_collection(draft.job.collection or Collection.DEFAULT)
    return Document.objects.create(name=draft.name, collection=collection, is_demo=draft.job.is_demo)


def _add_version(draft: VersionDraft, document: Document) -> Version:
    version = document.versions.create(
        number=document.versions.aggregate(last=Max("number", default=0))["last"] + 1,
        title=draft.parsed.title,
        effective_on=draft.effective_on,
        is_dated=draft.job.effective_on is not None,
        retired_on=document.versions.next_retirement(after=draft.effective_on),
        filename=draft.job.filename,
        source_key=draft.job.source_key,
        checksum=draft.checksum,
        clause_count=len(draft.parsed.clauses),
        warnings=list(draft.parsed.warnings),
        embedder=draft.embedder,
        readers_version=READERS_VERSION,
    )
    Clause.objects.bulk_create(clauses_of(version, draft.parsed), batch_size=1000)
    store_scans(version, draft.parsed)
    return version


def _taken_for_older(undated: list[Version]) -> list[str]:
    return [
        f"Version {version.number} was loaded with no date, so this one replaces it. "
        "If it is the newer text, give it its own date with `crewkeep documents date`."
        for version in undated
        if not version.rolled_back_at
    ]


def _not_in_force(version: Version) -> list[str]:
    if version.effective_on > timezone.localdate():
        return [f"Version {version.number} is not searched until it takes effect on {version.effective_on}."]
    current = version.document.versions.in_force().first()
    if current and current != version:
        return [f"Version {current.number} stays in force, as it took effect later, on {current.effective_on}."]
    return []


def _retirement(document: Document) -> list[str]:
    day = document.retired_on
    return [f"The document is retired from {day}. `crewkeep documents restore` undoes that."] if day else []
