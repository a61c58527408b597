"""Finds, lists and changes the versions of a document. Nothing here deletes a clause, so every step can be undone."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from django.db import transaction
from django.db.models import Count, Max, Q
from django.utils import timezone

from memory.errors import Conflict, InvalidInput, NotFound
from memory.knowledge.access import visible_collections, visible_documents, visible_versions
from memory.knowledge.drafts import supersede_undated
from memory.knowledge.indexing import schedule
from memory.knowledge.models import Document, IndexState, Version
from memory.knowledge.models.documents import VersionQuerySet
from memory.users import Reader

FIRST_YEAR = 1800

State = Literal["in force", "scheduled", "superseded", "rolled back", "retired"]


@dataclass(frozen=True)
class VersionRow:
    document: str
    collection: str
    version: int
    title: str
    state: State
    effective: date
    retired_on: date | None
    clauses: int
    file: str
    loaded_at: datetime


@dataclass(frozen=True)
class CollectionRow:
    collection: str
    documents: int
    restricted: bool
    groups: list[str]


def find_version(*, document: Document, number: int | None = None, as_of: date | None = None) -> Version:
    """The version of that number, or the one in force on that day. With neither, today's or else the last loaded."""
    versions = document.versions.all()
    if number is not None:
        version, problem = versions.filter(number=number).first(), f"{document.name} has no version {number}."
    elif as_of:
        version, problem = versions.in_force(as_of).first(), f"{document.name} has no version in force on {as_of}."
    else:
        return versions.in_force().first() or versions.latest("number")
    if version is None:
        raise NotFound(f"{problem} `crewkeep documents versions` lists the ones it has.")
    return version


def find_pair(*, document: Document, old: int | None = None, new: int | None = None) -> tuple[Version, Version]:
    """Two versions to compare. By default, the one in force and the one that it replaced, or else the latest change."""
    later = find_version(document=document, number=new)
    if old is not None:
        return find_version(document=document, number=old), later
    if earlier := previous_version(later):
        return earlier, later
    if new is None:
        return latest_change(document)
    raise NotFound(f"No version of {document.name} comes before version {later.number}.")


def latest_change(document: Document) -> tuple[Version, Version]:
    """The old and the new text of the latest change.

    The version that was loaded last is the new text, unless it was rolled back or is the oldest edition.
    """
    last, *others = document.versions.order_by("-number")
    if not others:
        raise NotFound(f"{document.name} has only one version.")
    if not last.rolled_back_at and (earlier := previous_version(last)):
        return earlier, last
    return last, document.versions.exclude(pk=last.pk).in_force().first() or others[0]


def previous_version(version: Version) -> Version | None:
    """The version that this one replaced, or will replace."""
    order = (version.effective_on, version.number)
    others = version.document.versions.standing().order_by("-effective_on", "-number")
    return next((other for other in others if (other.effective_on, other.number) < order), None)


def check_day(day: date) -> None:
    """Refuse a year that was typed short, such as 0027, which would count as a day in the distant past."""
    if day.year < FIRST_YEAR:
        raise InvalidInput(f"The year must be from {FIRST_YEAR} to {date.max.year}.")


@transaction.atomic
def change_date(*, version: Version, effective_on: date) -> None:
    """Correct the day on which a version takes effect. It keeps its retirement, and heeds one that is to come."""
    check_day(effective_on)
    IndexState.touch()
    version.refresh_from_db()
    if version.is_retired(effective_on):
        raise Conflict(f"Version {version.number} is retired from {version.retired_on}. Choose an earlier day.")
    coming = version.document.versions.next_retirement(after=max(effective_on, timezone.localdate()))
    version.effective_on, version.retired_on = effective_on, version.retired_on or coming
    version.is_dated = True
    version.save(update_fields=["effective_on", "retired_on", "is_dated"])
    supersede_undated(version)
    schedule()


@transaction.atomic
def roll_back(*, document: Document, number: int | None = None) -> Version:
    """Withdraw a version for every date, as if it had never been loaded. By default, the one in force."""
    IndexState.touch()
    version = find_version(document=document, number=number)
    if version.rolled_back_at:
        raise Conflict(f"Version {version.number} of {document.name} is already rolled back.")
    up_to_this = document.versions.standing().filter(effective_on__lte=version.effective_on)
    if number is None and up_to_this.count() < 2:
        raise Conflict(f"{document.name} has no earlier version to go back to. Retire it, or name the version.")
    version.rolled_back_at = timezone.now()
    version.save(update_fields=["rolled_back_at"])
    schedule()
    return version


@transaction.atomic
def restore_version(*, version: Version) -> None:
    if not version.rolled_back_at:
        raise Conflict(f"Version {version.number} of {version.document.name} is not rolled back.")
    IndexState.touch()
    version.rolled_back_at = None
    version.save(update_fields=["rolled_back_at"])
    schedule()


@transaction.atomic
def retire(*, document: Document, on: date | None = None) -> None:
    """End every version from that day, or from today. A search as of an earlier day still finds the document.

    A retirement that is still to come can be put off in this way. One that has begun can only be brought forward.
    """
    IndexState.touch()
    today = timezone.localdate()
    day, end = on or today, _end_of(document)
    check_day(day)
    if end and end <= today and (on is None or on > end):
        raise Conflict(f"{document.name} was already retired on {end}. `crewkeep documents restore` undoes that.")
    document.versions.filter(Q(retired_on=None) | Q(retired_on__gt=day) | Q(retired_on=end)).update(retired_on=day)
    schedule()


def _end_of(document: Document) -> date | None:
    """The day from which no version will be in force again, if there is one."""
    versions = document.versions.standing()
    return None if versions.filter(retired_on=None).exists() else versions.aggregate(end=Max("retired_on"))["end"]


@transaction.atomic
def restore_document(*, document: Document) -> None:
    """Undo the retirement that the document shows. Nothing else puts a retired text back in force."""
    IndexState.touch()
    document.refresh_from_db()
    day = document.retired_on
    if day is None:
        raise Conflict(f"{document.name} is not retired. To undo a rollback, name the version too.")
    following = document.versions.next_retirement(after=max(day, timezone.localdate()))
    document.versions.filter(retired_on=day).update(retired_on=following)
    schedule()


def list_documents(*, user: Reader, collection: str = "") -> list[VersionRow]:
    """Each document as its version in force, or else as the one that was loaded last."""
    documents = visible_documents(user=user)
    documents = documents.filter(collection__name=collection) if collection else documents
    rows = _rows(Version.objects.filter(document__in=documents))
    latest = {row.document: row for row in rows}
    in_force = {row.document: row for row in rows if row.state == "in force"}
    return list((latest | in_force).values())


def list_versions(*, document: Document, user: Reader) -> list[VersionRow]:
    return _rows(visible_versions(user=user).filter(document=document))


def list_collections(*, user: Reader) -> list[CollectionRow]:
    collections = visible_collections(user=user).annotate(size=Count("documents")).order_by("name")
    rows = []
    for collection in collections.prefetch_related("groups"):
        groups = sorted(group.name for group in collection.groups.all())
        rows.append(CollectionRow(collection.name, collection.size, collection.is_restricted or bool(groups), groups))
    return rows


def state_of(version: Version, *, in_force: bool) -> State:
    today = timezone.localdate()
    if in_force:
        return "in force"
    if version.rolled_back_at:
        return "rolled back"
    if version.is_retired(max(today, version.effective_on)):
        return "retired"
    return "scheduled" if version.effective_on > today else "superseded"


def _rows(versions: VersionQuerySet) -> list[VersionRow]:
    in_force = set(versions.in_force().values_list("pk", flat=True))
    return [
        VersionRow(
            document=version.document.name,
            collection=version.document.collection.name,
            version=version.number,
            title=version.title,
            state=state_of(version, in_force=version.pk in in_force),
            effective=version.effective_on,
            retired_on=version.retired_on,
            clauses=version.clause_count,
            file=version.filename,
            loaded_at=version.created_at,
        )
        for version in versions.select_related("document__collection").order_by("document__name", "number")
    ]
