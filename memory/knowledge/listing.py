"""Documents, versions and collections at a glance."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from django.db.models import Count
from django.utils import timezone

from memory.knowledge.access import visible_collections, visible_documents, visible_versions
from memory.knowledge.models import Document, Version
from memory.knowledge.models.documents import VersionQuerySet
from memory.users import Reader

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


def list_documents(*, user: Reader, collection: str = "") -> list[VersionRow]:
    """Each document as its version in force, or else as the one that was loaded last."""
    documents = visible_documents(user=user)
    documents = documents.filter(collection__name=collection) if collection else documents
    rows = _rows(Version.objects.filter(document__in=documents))
    return list(({row.document: row for row in rows} | {r.document: r for r in rows if r.state == "in force"}).values())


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
