"""Earlier answers that cited a clause which has changed since. The listings span users and collections."""

import re
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple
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
from pipelines.models import Run
from pipelines.reminders.models import Reminder

# MERGED pipelines.assistant.outdated: Finding a quote in a clause.
#
# A model retypes a quote with other spacing, case and punctuation, and that is forgiven. A changed word,
# number or sign is not, and neither is a quote that begins or ends inside a word or a number.


# In UTF-8, so twelve Latin letters or four Chinese characters. Anything shorter occurs in most clauses.
MIN_QUOTE_BYTES = 12

ELLIPSIS = re.compile(r"…+|\.{3,}|。{3,}")
SIGNS = "%‰<>≤≥±+="
NUMERALS = "零〇一二两三四五六七八九十百千万亿"
# Where Thai begins, and after it the other scripts that put no space between words.
FIRST_UNSPACED = "\u0e00"
# The separator in 1.5, 3-5, 1/2 or 9:30 is part of the number; the one in 1,000 is not.
INNER_SEPARATOR = re.compile(r"(?<=\d)(?:[.．:：/／~～\-‐‑–—]|,(?!\d{3}))(?=\d)")
WRAPPED_DIGITS = re.compile(r"\d[.,]\d")


class Span(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Folded:
    """A text's substance, and where each of its characters stood in the original."""

    substance: str
    positions: list[int]


def locate(quote: str, text: str) -> Span | None:
    """Where the quote occurs in the text. With an ellipsis, the span includes the words that were left out."""
    quote = quote.strip()
    parts = [substance for part in ELLIPSIS.split(quote) if (substance := _fold(part).substance)]
    is_telling = any(len(part.encode()) >= MIN_QUOTE_BYTES for part in parts)
    if not is_telling and parts != [_fold(text).substance]:
        return None
    start = text.find(quote)
    exact = Span(start, start + len(quote))
    return exact if start >= 0 and _is_whole(text, exact) else _locate_retyped(parts, text)


def _locate_retyped(parts: list[str], text: str) -> Span | None:
    folded, spans, offset = _fold(text), [], 0
    for part in parts:
        if (found := _find(part, text, folded, offset)) is None:
            return None
        offset = found + len(part)
        spans.append(_span(folded, found, offset))
    return Span(spans[0].start, spans[-1].end)


def _find(part: str, text: str, folded: Folded, offset: int) -> int | None:
    while (found := folded.substance.find(part, offset)) >= 0:
        if _is_whole(text, _span(folded, found, found + len(part))):
            return found
        offset = found + 1
    return None


def _span(folded: Folded, start: int, end: int) -> Span:
    return Span(folded.positions[start], folded.positions[end - 1] + 1)


def _fold(text: str) -> Folded:
    separators = {match.start() for match in INNER_SEPARATOR.finditer(text)}
    kept = [
        (char if _is_substance(char) else _separator(char), position)
        for position, original in enumerate(text)
        for char in unicodedata.normalize("NFKD", original).casefold()
        if _is_substance(char) or position in separators
    ]
    return Folded("".join(char for char, _ in kept), [position for _, position in kept])


def _is_substance(char: str) -> bool:
    category = unicodedata.category(char)
    return category[0] in "LMN" or category == "Sc" or char in SIGNS


def _separator(char: str) -> str:
    return char if char in ".,:/" else "-"


def _is_whole(text: str, span: Span) -> bool:
    return not _splits_a_word(text, span.start) and not _splits_a_word(text, span.end)


def _splits_a_word(text: str, cut: int) -> bool:
    """True for the cut in un|paid, 1|5, 1.|5 or 三|十, and for the one that would turn 不得 into 得."""
    if cut in (0, len(text)):
        return False
    before, after = pair = text[cut - 1], text[cut]
    return (
        all(char.isalnum() and char < FIRST_UNSPACED for char in pair)
        or (before in NUMERALS and after in NUMERALS)
        or (before in "不未无非" and after.isalpha())
        or WRAPPED_DIGITS.search(text, max(cut - 2, 0), cut + 2) is not None
    )


# MERGED pipelines.assistant.outdated: Earlier answers that cited a clause which has changed since. The listings span users and collections.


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


# MERGED pipelines.assistant.outdated: Tells people that an answer which they were given is outdated.
#
# A notice is a reminder that is due at once and belongs to the answer's run. So it arrives in that conversation, is
# marked unread and mailed, and is hidden, forgotten and erased with the run.


ENGLISH = {
    "notice": "You asked “{question}” on {asked}. {change} My answer may not hold{then}, so please ask again.",
    "changed": "What I cited from {document} ({clauses}) has changed.",
    "retired": "{document}, which I cited, is no longer in force.",
    "will be changed": "What I cited from {document} ({clauses}) changes on {day}.",
    "will be retired": "{document}, which I cited, ends on {day}.",
    "then": " from then on",
}
CHINESE = {
    "notice": "你在 {asked} 问过“{question}”。{change}我当时的回答{then}可能不再适用，请重新提问。",
    "changed": "我引用的《{document}》（{clauses}）已有变更。",
    "retired": "我引用的《{document}》已经失效。",
    "will be changed": "我引用的《{document}》（{clauses}）将于 {day} 变更。",
    "will be retired": "我引用的《{document}》将于 {day} 失效。",
    "then": "届时",
}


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
            text=_wording(quotes, on),
            event_id=notice_id(quotes[0]),
            is_withheld=bool(run.cleared),
            due_at=timezone.now(),
        )
        for run, quotes in untold(answers, document=document)
    ]
    return len(Reminder.objects.bulk_create(notices, batch_size=500))


def _wording(quotes: list[Outdated], on: date | None) -> str:
    answer, is_coming = quotes[0], on and on > timezone.localdate()
    words = CHINESE if is_chinese(answer.question) else ENGLISH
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
