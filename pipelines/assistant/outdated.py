"""Earlier answers that cited a clause which has changed since, and the notices that tell those who asked.

The listings span users and collections. A notice is a reminder that is due at once and belongs to the answer's run. So
it arrives in that conversation, is marked unread and mailed, and is hidden, forgotten and erased with the run.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone
from django.utils.text import Truncator
from more_itertools import chunked

from memory.database import BATCH_SIZE
from memory.knowledge.access import visible_documents
from memory.knowledge.changes import changes_by_clause
from memory.knowledge.models import Clause, Document, Version
from memory.text import is_chinese
from pipelines.assistant.models import Citation
from pipelines.assistant.quotes import locate
from pipelines.models import Run
from pipelines.reminders.models import Reminder

NOTICE_IN_ENGLISH = {
    "notice": "You asked “{question}” on {asked}. {change} My answer may not hold{then}, so please ask again.",
    "changed": "What I cited from {document} ({clauses}) has changed.",
    "retired": "{document}, which I cited, is no longer in force.",
    "will be changed": "What I cited from {document} ({clauses}) changes on {day}.",
    "will be retired": "{document}, which I cited, ends on {day}.",
    "then": " from then on",
}
NOTICE_IN_CHINESE = {
    "notice": "你在 {asked} 问过“{question}”。{change}我当时的回答{then}可能不再适用，请重新提问。",
    "changed": "我引用的《{document}》（{clauses}）已有变更。",
    "retired": "我引用的《{document}》已经失效。",
    "will be changed": "我引用的《{document}》（{clauses}）将于 {day} 变更。",
    "will be retired": "我引用的《{document}》将于 {day} 失效。",
    "then": "届时",
}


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
    found = [row for old in cited for row in _outdated_between(old, current.get(old.document_id))]
    return sorted(found, key=lambda row: row.asked_at, reverse=True)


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


def notice_id(answer: Outdated) -> uuid.UUID:
    """One for each answer and change, however many clauses it cited and however often an operator asks."""
    return uuid.uuid5(answer.run, f"{answer.document} {answer.new_version}")


def told(answers: Iterable[Outdated]) -> set[uuid.UUID]:
    """The ids of the notices that were sent about these."""
    found = (Reminder.objects.filter(event_id__in=ids) for ids in chunked(set(map(notice_id, answers)), BATCH_SIZE))
    return {id for reminders in found for id in reminders.values_list("event_id", flat=True)}


def untold(answers: list[Outdated], *, document: Document) -> list[tuple[Run, list[Outdated]]]:
    """Each run whose user is still to be told, with its quotes. A clause that only has a new number is no news."""
    sent, quotes = told(answers), defaultdict(list)
    for answer in answers:
        if answer.change != "renumbered" and notice_id(answer) not in sent:
            quotes[answer.run].append(answer)
    runs = Run.objects.exclude(cleared=Run.Cleared.INPUTS).select_related("user").defer("output", "data")
    found = [run for ids in chunked(quotes, BATCH_SIZE) for run in runs.filter(pk__in=ids)]
    readers = {user for user in {run.user for run in found} if visible_documents(user=user).contains(document)}
    return [(run, quotes[run.pk]) for run in found if run.user in readers]


@transaction.atomic
def tell(answers: list[Outdated], *, document: Document, on: date | None = None) -> int:
    """Return the number of notices. `on` is the day of a change that is still to come."""
    # Two operators who tell at once take turns.
    Document.objects.select_for_update(no_key=True).get(pk=document.pk)
    notices = [
        Reminder(
            user=run.user,
            run=run,
            conversation_id=run.conversation_id,
            text=_notice_text(quotes, on),
            event_id=notice_id(quotes[0]),
            is_withheld=bool(run.cleared),
            due_at=timezone.now(),
        )
        for run, quotes in untold(answers, document=document)
    ]
    return len(Reminder.objects.bulk_create(notices, batch_size=500))


def _outdated_between(old: Version, new: Version | None) -> list[Outdated]:
    """One entry for each quote from a clause of `old` that `new` does not have as it was."""
    if old == new:
        return []
    citations = Citation.objects.filter(clause__version=old, answer__is_dated=False)
    citations = citations.select_related("answer__run__user", "clause__version__document")
    if new is None:
        return [_outdated(citation, "retired", None, None) for citation in citations]
    changes = changes_by_clause(old, new)
    found = []
    for citation in citations:
        if change := changes.get(citation.clause):
            found.append(_outdated(citation, change.kind, new, change.new))
    return found


@lru_cache(maxsize=32)
def _kinds_of_change(old: Version, new: Version, tokens: tuple[UUID, UUID]) -> dict[int, str]:
    """`tokens` are only for the cache's key.

    A version gets a new token when it is read again, and a restored database may give its id to another version.
    """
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


def _notice_text(quotes: list[Outdated], on: date | None) -> str:
    answer, is_coming = quotes[0], on and on > timezone.localdate()
    words = NOTICE_IN_CHINESE if is_chinese(answer.question) else NOTICE_IN_ENGLISH
    kind = "retired" if answer.change == "retired" else "changed"
    clauses = ", ".join(dict.fromkeys(quote.clause for quote in quotes))
    return words["notice"].format(
        question=Truncator(" ".join(answer.question.split())).chars(200),
        asked=timezone.localdate(answer.asked_at),
        change=words[f"will be {kind}" if is_coming else kind].format(
            document=answer.document, clauses=clauses, day=on
        ),
        then=words["then"] if is_coming else "",
    )
