"""Which text of a document is in force. Nothing here deletes a clause, so every step can be undone."""

from datetime import date

from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from memory.errors import Conflict, NotFound
from memory.knowledge.indexing import schedule
from memory.knowledge.models import Document, IndexState, Version


def find_version(*, document: Document, number: int | None = None, as_of: date | None = None) -> Version:
    """The version of that number, or the one in force on that day. With neither, today's or else the last loaded."""
    versions = document.versions.all()
    if number is not None:
        version, wanted = versions.filter(number=number).first(), f"version {number}"
    elif as_of:
        version, wanted = versions.in_force(as_of).first(), f"version in force on {as_of}"
    else:
        version, wanted = versions.in_force().first() or versions.order_by("number").last(), "version"
    if version is None:
        raise NotFound(f"{document.name} has no {wanted}. `crewkeep documents versions` lists the ones it has.")
    return version


def find_pair(*, document: Document, old: int | None = None, new: int | None = None) -> tuple[Version, Version]:
    """Two versions to compare. By default, the one in force and the one that it replaced."""
    later = find_version(document=document, number=new)
    return previous_version(later) if old is None else find_version(document=document, number=old), later


def previous_version(version: Version) -> Version:
    """The version that this one replaced, or will replace."""
    order = (version.effective_on, version.number)
    others = version.document.versions.standing().order_by("-effective_on", "-number")
    previous = next((other for other in others if (other.effective_on, other.number) < order), None)
    if previous is None:
        raise NotFound(f"No version of {version.document.name} comes before version {version.number}.")
    return previous


@transaction.atomic
def roll_back(*, document: Document, number: int | None = None) -> Version:
    """Withdraw a version for every date, as if it had never been loaded. By default, the one in force."""
    IndexState.touch()
    version = find_version(document=document, number=number)
    if version.rolled_back_at:
        raise Conflict(f"Version {version.number} of {document.name} is already rolled back.")
    if number is None and not document.versions.standing().filter(effective_on__lte=version.effective_on)[1:].exists():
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
