"""Storing and finding the files that runs make.

A key holds its content's digest, so an object never changes. Repeating a write does nothing, and a worker that lost
its lease cannot overwrite its successor's file. A row is written only after its object.
"""

import hashlib
from contextlib import suppress

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory import provenance, storage
from memory.errors import NotFound, TooLarge
from memory.jobs import Lease, LeaseLost
from memory.jobs.job import UNFINISHED
from memory.knowledge.parsing import parse
from memory.text import decode, storable
from memory.users import owner_of
from pipelines.artifacts.models import MAX_KEY_LENGTH, Artifact
from pipelines.artifacts.names import clean_name, content_type
from pipelines.models import Run

FOLDERS: dict[str, str] = {Artifact.Kind.REPORT: "reports/%Y/%m", Artifact.Kind.FILE: "artifacts/%Y/%m/%d"}


class Damaged(storage.StorageError):
    pass


def run_prefix(run: Run, kind: str) -> str:
    """Where the run's files of this kind go. It is dated by the run, in UTC, so every attempt agrees on it."""
    return f"{run.created_at:{FOLDERS[kind]}}/{run.pk}/"


def save_artifact(
    *,
    run: Run,
    name: str,
    content: bytes,
    kind: str = Artifact.Kind.FILE,
    path: str = "",
    lease: Lease[Run] | None = None,
) -> Artifact:
    """Store the file, in place of one that this run stored under the same name. Call it outside a transaction."""
    if len(content) > (limit := settings.CREWKEEP_MAX_ARTIFACT_MB) * 2**20:
        raise TooLarge(f"The file has {len(content):,} bytes, and CREWKEEP_MAX_ARTIFACT_MB allows {limit} MB.")
    name, sha256 = clean_name(name), hashlib.sha256(content).hexdigest()
    if same := run.artifacts.filter(name=name, path=path, sha256=sha256, is_withheld=False).first():
        return same
    key = f"{run_prefix(run, kind)}{owner_of(run.user.username)}/{sha256[:12]}/{name}"
    fields = {"kind": kind, "key": key, "content_type": content_type(name), "size": len(content), "sha256": sha256}
    storage.write(key, content, content_type=content_type(name))
    try:
        with lease.guard() if lease else transaction.atomic():
            replaced = run.artifacts.filter(name=name).exclude(key=key).first()
            artifact, _ = run.artifacts.update_or_create(
                name=name,
                defaults=fields
                | {"path": path, "user_id": run.user_id, "is_withheld": False, "created_at": timezone.now()},
            )
    except LeaseLost:
        # The run may have been cancelled or erased during the write. A run that goes on may want this very object.
        if not run.row().filter(Q(status__in=UNFINISHED) | Q(artifacts__key=key)).exists():
            _discard(key)
        raise
    if replaced:
        _discard(replaced.key)
    return artifact


def drop_artifact(artifact: Artifact, *, lease: Lease[Run]) -> None:
    """For a file that the run which wrote it has deleted again."""
    with lease.guard():
        artifact.delete()
    _discard(artifact.key)


def list_artifacts(*, user: User, containing: str = "") -> QuerySet[Artifact]:
    """Newest first. The text is looked for in the key, so it may be part of a name, `reports/` or a run's id."""
    text = storable(containing).strip()[:MAX_KEY_LENGTH]
    files = user.artifacts.filter(key__icontains=text).order_by("-created_at", "-pk")
    # Whatever a run reads can reach a model.
    return files.filter(is_withheld=False) if provenance.author() else files


def find_artifact(*, user: User, reference: int | str) -> Artifact:
    """The user's file with this id or key, or their newest one of this name."""
    text = storable(str(reference)).strip()
    is_id = text.isdecimal() and len(text) < 19
    match = Q(pk=int(text)) if is_id else Q(key=text) | Q(name=clean_name(text))
    if artifact := list_artifacts(user=user).filter(match).first():
        return artifact
    raise NotFound(f"{user.username} has no file {text[:200]!r}. List the files to see their names.")


def read_artifact(artifact: Artifact) -> bytes:
    content = storage.read(artifact.key)
    if hashlib.sha256(content).hexdigest() != artifact.sha256:
        raise Damaged(f"{artifact.key} is damaged: it is not the file that was stored.")
    provenance.seen(artifact.sources)
    return content


def read_text(artifact: Artifact) -> str:
    content = read_artifact(artifact)
    if artifact.name.endswith(".docx"):
        return "\n\n".join(clause.text for clause in parse(content, artifact.filename)[0].clauses)
    return decode(content)


def _discard(key: str) -> None:
    # No row points to it, so an object left behind costs only its space.
    with suppress(storage.StorageError):
        storage.delete(key)
