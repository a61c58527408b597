"""Decides whether a file that was read is a new version, and writes it."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from hashlib import sha256
from typing import Literal, Self

from django.db.models import Max
from django.utils import timezone

from memory.errors import Conflict, InvalidInput
from memory.knowledge.access import check_destination, clean_name, get_collection, may_upload, visible_documents
from memory.knowledge.models import Clause, Collection, Document, Ingestion, Scan, Version
from memory.knowledge.parsing import READERS_VERSION, parse_within_limits
from memory.knowledge.readers.documents import ParsedDocument
from memory.users import Reader

# An edition is often loaded some days after it took effect. One with an earlier date may as well be an old edition.
RECENT = timedelta(days=31)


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

    def duplicate(self) -> Version | None:
        """The stored version with the same text, if that makes this one needless.

        An older text that is loaded again has none, because it must take the place of the text in force.
        """
        versions = Version.objects.filter(document__name=self.name)
        latest = None if self.job.effective_on else versions.standing().order_by("number").last()
        replaced = versions.in_force(self.effective_on).first()
        # A retired file is often still in the folder that is loaded, and must not come back in that way.
        retired = [] if replaced else versions.filter(retired_on__lte=self.effective_on).order_by("-number")
        for version in (replaced, latest, *retired):
            if version and version.checksum == self.checksum:
                return version
        return None


def check_upload(job: Ingestion) -> Reader:
    """Return whoever made the upload, if they have the right to it at this moment."""
    user = job.uploader
    if user is None or not may_upload(user):
        raise Conflict("Whoever made this upload may not add and change documents now. Have someone else upload it.")
    if job.collection:
        check_destination(name=job.collection, user=user)
    return user


def drafts_of(job: Ingestion, data: bytes) -> list[VersionDraft]:
    user = check_upload(job)
    documents = parse_within_limits(data, job.filename)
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
    if same := draft.duplicate():
        return UploadOutcome(draft.name, same.number, "unchanged", same.clause_count, warnings=_retirement(document))
    version = _add_version(draft, document)
    undated = supersede_undated(version)
    timing = [*_taken_for_older(undated), *_not_in_force(version), *_retirement(document)]
    warnings = [*version.warnings, *timing, *draft.advice, *opened]
    return UploadOutcome(draft.name, version.number, "ready", version.clause_count, warnings=warnings)


def supersede_undated(version: Version) -> list[Version]:
    """Put a version with a past date after those that were loaded before it with none, and return those.

    They move back to its day, on which the higher number wins, and so are in force again if it is rolled back. That
    takes it for the newer text, so it is refused unless its date is recent. Nothing moves for an edition that is
    known to be old, because a later date has already replaced it. Call it in the transaction that saves the version.
    """
    today = timezone.localdate()
    later = version.document.versions.filter(effective_on__gt=version.effective_on)
    is_known_to_be_old = later.standing().filter(is_dated=True, effective_on__lte=today).exists()
    if is_known_to_be_old or not version.takes_effect:
        return []
    loaded_before = later.filter(is_dated=False, number__lt=version.number).order_by("number")
    undated = [each for each in loaded_before if not each.is_retired(each.effective_on)]
    rivals = [each for each in undated if not each.rolled_back_at and each.checksum != version.checksum]
    if rivals and version.effective_on < today - RECENT:
        raise Conflict(
            f"Version {rivals[0].number} of {version.document.name} was loaded with no date, so it is not known "
            "which text is newer. Give that version its date with `crewkeep documents date`, and try again."
        )
    later.filter(pk__in=[each.pk for each in undated]).update(effective_on=version.effective_on)
    return undated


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
