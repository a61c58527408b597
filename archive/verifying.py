"""Reads every archive object back and compares it with its checksum. It changes nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from archive import objects
from archive.locking import archive_lock
from archive.models import Segment
from archive.removal import is_still_in_sql
from memory.batches import batches
from memory.errors import Unavailable

ADOPT = "`crewkeep archive --adopt`"


@dataclass(frozen=True)
class Finding:
    key: str
    problem: str
    advice: str


@dataclass(frozen=True)
class Verified:
    verified: int
    problems: tuple[Finding, ...]


def verify(*, track: Callable[[list[str]], Iterable[str]] = iter) -> Verified:
    # The lock is held for the listing only, so that hours of reading hold up neither archiving nor erasure.
    with archive_lock(wait=True):
        keys = list(Segment.objects.live().order_by("key").values_list("key", flat=True))
        strangers = list(_not_in_catalogue())
    findings = [finding for key in track(keys) if (finding := _check(key))]
    return Verified(verified=len(keys) - len(findings), problems=(*findings, *strangers))


def require_sound() -> Verified:
    """For the scheduled job, which must fail for anybody to hear of a problem."""
    if (result := verify()).problems:
        raise Unavailable(
            f"Archive objects with a problem: {len(result.problems):,}. `crewkeep archive --verify` lists them."
        )
    return result


def _check(key: str) -> Finding | None:
    try:
        objects.fetch(key)
    except objects.Unreadable as error:
        if segment := Segment.objects.live().filter(key=key).first():
            return Finding(key, error.problem, _advice(segment, is_missing=error.problem == "missing"))
    return None


def _advice(segment: Segment, *, is_missing: bool) -> str:
    command = ADOPT if is_missing else f"delete it and run {ADOPT}"
    if is_still_in_sql(segment):
        return f"The database still has all of it. To write it again: {command}."
    return f"Put it back from a copy of the storage. To give up its {segment.count:,} records: {command}."


def _not_in_catalogue() -> Iterable[Finding]:
    for keys in batches(stored.key for _, stored in objects.stored_objects()):
        known = set(Segment.objects.filter(key__in=keys).values_list("key", flat=True))
        yield from (Finding(key, "unknown to the database", f"Run {ADOPT}.") for key in keys if key not in known)
