"""Tells people that an answer which they were given is outdated.

A notice is a reminder that is due at once and belongs to the answer's run. So it arrives in that conversation, is
marked unread and mailed, and is hidden, forgotten and erased with the run.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from django.db import transaction
from django.utils import timezone
from django.utils.text import Truncator

from memory.batches import batches
from memory.knowledge.access import visible_documents
from memory.knowledge.models import Document
from memory.text import is_chinese
from pipelines.assistant.outdated import Outdated
from pipelines.models import Run
from pipelines.reminders.models import Reminder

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
    found = (Reminder.objects.filter(event_id__in=ids) for ids in batches(set(map(notice_id, answers))))
    return {id for reminders in found for id in reminders.values_list("event_id", flat=True)}


def untold(answers: list[Outdated], *, document: Document) -> list[tuple[Run, list[Outdated]]]:
    """Each run whose user is still to be told, with its quotes. A clause that only has a new number is no news."""
    sent, quotes = told(answers), defaultdict(list)
    for answer in answers:
        if answer.change != "renumbered" and notice_id(answer) not in sent:
            quotes[answer.run].append(answer)
    runs = Run.objects.exclude(cleared=Run.Cleared.INPUTS).select_related("user").defer("output", "data")
    found = [run for ids in batches(quotes) for run in runs.filter(pk__in=ids)]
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
