"""Earlier answers that cited a clause which has changed since. The listings span users and collections."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from uuid import UUID

from django.db.models import Exists, OuterRef

from memory.knowledge.changes import changes_by_clause
from memory.knowledge.models import Clause, Document, Version
from pipelines.assistant.models import Citation
from pipelines.assistant.quotes import locate


@dataclass(frozen=True)
class Outdated:
    run: UUID
    user: str
    asked_at: datetime
    question: str
    document: str
    version: int
    clause: str
    quote: str
    # "changed", "renumbered" or "removed", or "retired" when no version of the document is in force.
    change: str
    new_version: int | None
    new_clause: str | None
    # Whether the new clause still has the quoted words. The answer may be wrong even so.
    quote_remains: bool


def outdated_answers(
    *, document: Document | None = None, against: Version | None = None, on: date | None = None
) -> list[Outdated]:
    """Newest first. Each cited version is compared with `against`, or with the one in force today or `on` a day."""
    cited = Version.objects.filter(Exists(Citation.objects.filter(clause__version=OuterRef("pk"))))
    if document := against.document if against else document:
        cited = cited.filter(document=document)
    standards = [against] if against else Version.objects.filter(document__in=cited.values("document")).in_force(on)
    current = {version.document_id: version for version in standards}
    found = [row for old in cited for row in outdated_between(old, current.get(old.document_id))]
    return sorted(found, key=lambda row: row.asked_at, reverse=True)


def outdated_between(old: Version, new: Version | None) -> list[Outdated]:
    """One entry for each quote from a clause of `old` that `new` does not have as it was."""
    if old == new:
        return []
    citations = Citation.objects.filter(clause__version=old, answer__is_dated=False)
    citations = citations.select_related("answer__run__user", "clause__version__document")
    if new is None:
        return [_outdated(citation, "retired", None, None) for citation in citations]
    changes = changes_by_clause(old, new)
    return [
        _outdated(citation, change.kind, new, change.new)
        for citation in citations
        if (change := changes.get(citation.clause))
    ]


def changes_since(citations: Sequence[Citation]) -> dict[int, str]:
    """For each citation whose clause no longer says the same: "changed", "removed" or "retired"."""
    if not citations:
        return {}
    versions = {citation.clause.version for citation in citations}
    in_force = Version.objects.filter(document__in={version.document_id for version in versions}).in_force()
    current = {version.document_id: version for version in in_force}
    found = {}
    for citation in citations:
        old = citation.clause.version
        new = current.get(old.document_id)
        if old != new and not citation.answer.is_dated:
            kinds = {citation.clause_id: "retired"}
            if new:
                kinds = _kinds_of_change(old, new, (old.index_token, new.index_token))
            if kinds.get(citation.clause_id) in ("changed", "removed", "retired"):
                found[citation.pk] = kinds[citation.clause_id]
    return found


@lru_cache(maxsize=32)
def _kinds_of_change(old: Version, new: Version, tokens: tuple[UUID, UUID]) -> dict[int, str]:
    """A version's token changes when it is read again, and tells it from one with its id in a restored database."""
    return {clause.pk: change.kind for clause, change in changes_by_clause(old, new).items()}


def _outdated(citation: Citation, change: str, version: Version | None, successor: Clause | None) -> Outdated:
    run, clause = citation.answer.run, citation.clause
    return Outdated(
        run=run.pk,
        user=run.user.username,
        asked_at=run.created_at,
        question=run.inputs.get("question", ""),
        document=clause.version.document.name,
        version=clause.version.number,
        clause=clause.label,
        quote=citation.quote,
        change=change,
        new_version=version.number if version else None,
        new_clause=successor.label if successor else None,
        quote_remains=change == "renumbered" or bool(successor and locate(citation.quote, successor.text)),
    )
