"""Starts, resumes and repeats erasures."""

import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from django.contrib.auth.models import User
from django.utils import timezone

from archive.cold.catalogue import archive_lock
from archive.erasure import ledger, steps
from archive.models import Erasure
from memory import storage
from memory.users import clean_name, find_user, owner_of

VERSIONS_REMAIN = (
    "Old versions of this person's files may remain in the bucket, which refused to list or delete them. That takes "
    "s3:ListBucketVersions and s3:DeleteObjectVersion, and no lock on the objects. Delete or expire them there."
)


@dataclass(frozen=True)
class Receipt:
    receipt: uuid.UUID
    user: str
    started_at: datetime
    finished_at: datetime | None
    removed: dict[str, int]
    # What should have gone and could not, in words.
    remaining: tuple[str, ...] = ()


def erase_user(*, name: str) -> Receipt:
    """Erase the user, or finish an erasure of theirs that was interrupted."""
    name = clean_name(name)
    with archive_lock(wait=True):
        _learn_from_ledger()
        unfinished = Erasure.objects.filter(owner=owner_of(name), finished_at=None).first()
        if unfinished:
            _carry_out(unfinished)
        # The name may have been taken again since that erasure was interrupted.
        erasure = unfinished if unfinished and not User.objects.filter(username=name).exists() else _start(name)
    removed = dict(erasure.removed)
    remaining = (VERSIONS_REMAIN,) if removed.pop(steps.VERSIONS_REFUSED, 0) else ()
    return Receipt(erasure.pk, name, erasure.started_at, erasure.finished_at, removed, remaining)


def apply_ledger() -> int:
    """Under the archive lock, finish the erasures that were interrupted or that this database is too old to know."""
    _learn_from_ledger()
    unfinished = list(Erasure.objects.filter(finished_at=None).order_by("started_at"))
    for erasure in unfinished:
        _carry_out(erasure)
    return len(unfinished)


def _start(name: str) -> Erasure:
    user = find_user(name)
    entry = ledger.ErasureEntry(
        uuid.uuid4(), owner_of(name), user.pk, user.date_joined, timezone.now(), finished_at=None
    )
    ledger.write(entry)
    erasure = _record(entry)
    _carry_out(erasure)
    return erasure


def _learn_from_ledger() -> None:
    for id in ledger.ids().difference(Erasure.objects.values_list("pk", flat=True)):
        _record(ledger.read(id))


def _record(entry: ledger.ErasureEntry) -> Erasure:
    user = entry.find_user()
    account = user.pk if user else None
    return Erasure.objects.create(id=entry.id, owner=entry.owner, account=account, started_at=entry.started_at)


def _carry_out(erasure: Erasure) -> None:
    entry = ledger.read(erasure.pk)
    user = None if erasure.account is None else User.objects.filter(pk=erasure.account).first()
    if user:
        _count(erasure, steps.stop_work(user))
        _count(erasure, steps.erase_from_redis(user.pk))
        _count(erasure, steps.erase_artifacts(user))
        _count(erasure, steps.erase_archive(user))
        _count(erasure, steps.erase_forgettings(user))
        _count(erasure, steps.erase_rows(user))
    # After a finished erasure, files under this name are those of whoever has taken it since.
    if entry.finished_at is None:
        _count(erasure, steps.erase_strays(erasure.owner))
        _count(erasure, steps.erase_rotated_backups())
    if erasure.account is not None:
        _count(erasure, steps.erase_from_redis(erasure.account))
        _count(erasure, steps.erase_recall_index(erasure.account))
        _count(erasure, steps.erase_remnants(erasure.account))
    if entry.finished_at is None:
        storage.reclaim()
    erasure.finished_at = timezone.now()
    if entry.finished_at is None:
        ledger.write(replace(entry, finished_at=erasure.finished_at))
    erasure.save()


def _count(erasure: Erasure, step: Iterable[tuple[str, int]]) -> None:
    """Saved as it goes, so that the receipt of a resumed erasure covers its first attempt too."""
    for name, number in step:
        if number:
            erasure.removed = dict(Counter(erasure.removed) + Counter({name: number}))
            erasure.save()
