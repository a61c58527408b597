"""Takes forgotten text out of the runs that knew it: their inputs, journals, outputs and answers.

A run knew a text if it was given it or recalled it. Other runs are left alone, even if they quote the same policy.
A model's rewording is caught only by the codes that it repeats, such as the 4417 in "Yours is 4417".
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal

from memory.batches import batches
from memory.chats.forgetting import forget_messages
from memory.chats.redaction import Redactor
from memory.models import Message
from memory.models.chats import Role
from pipelines.models import Approval, Call, Checkpoint, Event, Run

# `memory.facts.forgetting.forgotten` again, once `run_ids` has every run that knew the texts.
forgotten_in_runs = Signal()

COPIES = {
    Call: ("request", "result"),
    Checkpoint: ("output", "data"),
    Approval: ("task", "draft", "comment"),
    Event: ("detail",),
}
# Longer texts are mostly answers, whose figures and sentences belong to the documents rather than to the user.
STATEMENT_CHARS = 200
CODE = re.compile(r"\b(?=[\w-]*\d)(?!(?:19|20)\d\d\b)\w[\w-]{2,}\w\b|\b[\w.+-]+@[\w.-]+\w", re.ASCII)


@transaction.atomic
def forget_in_runs(
    *, user: User | None, texts: Sequence[str], run_ids: Iterable[UUID] = (), keep_messages: bool = False
) -> set[UUID]:
    """Return the runs that knew the texts. `run_ids` are known to; for team memory (no user) no others are sought."""
    knowing = {*run_ids, *(_knowing(user, Redactor(texts)) if user else ())}
    redactor, restating = redactors(texts)
    for ids in batches(knowing):
        _redact(Run.objects.filter(pk__in=ids), ("inputs", "output", "data", "error"), redactor)
        for model, fields in COPIES.items():
            _redact(model._default_manager.filter(run__in=ids), fields, redactor)
        _redact(Message.objects.filter(run_id__in=ids, is_trace=True), ("content",), redactor)
        if not keep_messages:
            _forget_answers(ids, restating)
    return knowing


def redactors(texts: Sequence[str]) -> tuple[Redactor, Redactor]:
    """One that blanks the texts in a run that knew them, and one that finds the answers which restate them."""
    statements = [text for text in texts if len(text) <= STATEMENT_CHARS]
    codes = {code for text in statements for code in CODE.findall(text)}
    return Redactor(texts, codes=codes), Redactor(statements, codes=codes)


def on_forgotten(sender: type, signal: Signal, *, keep_messages: bool = False, **what: Any) -> None:
    knowing = forget_in_runs(
        user=what["user"], texts=what["texts"], run_ids=what["run_ids"], keep_messages=keep_messages
    )
    forgotten_in_runs.send(Run, keep_messages=keep_messages, **(what | {"run_ids": knowing}))


def _knowing(user: User, redactor: Redactor) -> set[UUID]:
    read = Call.objects.filter(run__user=user, kind__in=[Call.Kind.RECALL, Call.Kind.TOOL, Call.Kind.VALUE])
    sources: list[QuerySet[Any, Any]] = [
        Run.objects.filter(user=user).values_list("pk", "inputs"),
        read.values_list("run", "request", "result"),
    ]
    return {run for rows in sources for run, *values in rows.iterator() if redactor.value(values) != values}


def _redact(rows: QuerySet[Any], fields: Sequence[str], redactor: Redactor) -> None:
    for row in rows.values("pk", *fields).iterator(chunk_size=100):
        pk = row.pop("pk")
        if changes := {name: new for name, value in row.items() if (new := redactor.value(value)) != value}:
            rows.filter(pk=pk).update(**changes)


def _forget_answers(run_ids: Sequence[UUID], redactor: Redactor) -> None:
    answers = Message.objects.said().filter(run_id__in=run_ids, role=Role.ASSISTANT).select_related("user")
    for answer in answers:
        if redactor.text(answer.content) != answer.content:
            forget_messages(user=answer.user, messages=Message.objects.filter(pk=answer.pk))
