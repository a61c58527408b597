"""Keeps from staff whatever may quote a clause that they are not allowed to read.

A run that saw such a clause is hidden, and with it every row that the run wrote. Any model with a `run_id` is covered
as soon as it has a page, since `OperatorAdmin` passes all its rows through `readable`.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from more_itertools import chunked

from memory.database import BATCH_SIZE
from memory.knowledge.access import hidden_collections
from memory.knowledge.models import Document
from memory.models import Block, Contribution, Fact, Mention, Message, Summary
from memory.recall.recollections import SUMMARY_PREFIX, Kind, Recollection
from pipelines.models import Run
from pipelines.reminders.models import Reminder

M = TypeVar("M", bound=Model)


def readable(rows: QuerySet[M], reader: User) -> QuerySet[M]:
    runs = _open_runs(reader)
    return rows if runs is None else rows.exclude(_is_hidden(rows.model, runs))


def readable_ids(model: type[Model], ids: Iterable[Any], reader: User, *, field: str = "pk") -> set[str]:
    rows = readable(model._default_manager.all(), reader)
    found: set[str] = set()
    for batch in chunked(set(ids), BATCH_SIZE):
        found.update(map(str, rows.filter(**{f"{field}__in": batch}).values_list(field, flat=True)))
    return found


def readable_messages(messages: list[Message], reader: User) -> list[Message]:
    """For a transcript, some of whose messages may be in the archive alone."""
    if _open_runs(reader) is None:
        return messages
    runs = readable_ids(Run, (message.run_id for message in messages if message.run_id), reader)
    reminders = readable_ids(
        Reminder, (each.event_id for each in messages if each.is_reminder), reader, field="event_id"
    )

    def is_readable(message: Message) -> bool:
        if message.is_reminder:
            return str(message.event_id) in reminders
        return not message.run_id or str(message.run_id) in runs

    return list(filter(is_readable, messages))


def readable_hits(hits: list[Recollection], reader: User) -> list[Recollection]:
    """A reader from whom anything is hidden gets no archived message, as no row tells which run wrote it."""
    if _open_runs(reader) is None:
        return hits

    def ids(kind: Kind) -> list[str]:
        return [hit.id.removeprefix(SUMMARY_PREFIX) for hit in hits if hit.kind is kind]

    allowed = {
        Kind.FACT: readable_ids(Fact, ids(Kind.FACT), reader),
        Kind.MESSAGE: readable_ids(Message, ids(Kind.MESSAGE), reader, field="event_id"),
        Kind.SUMMARY: readable_ids(Summary, ids(Kind.SUMMARY), reader),
    }
    return [hit for hit in hits if hit.id.removeprefix(SUMMARY_PREFIX) in allowed[hit.kind]]


def _open_runs(reader: User) -> QuerySet[Run] | None:
    """The runs that are known to have seen nothing hidden, or None if nothing is hidden from this reader."""
    # A list, because as a subquery it would nest the conditions below deeper than SQLite's parser can follow.
    collections = list(hidden_collections(user=reader).values_list("pk", flat=True))
    hidden = Document.objects.filter(collection__in=collections)
    if not hidden.exists():
        return None
    saw = Run.documents.through.objects.filter(run=OuterRef("pk"), document__in=hidden)
    return Run.objects.filter(~Exists(saw), links=Run.Links.RECORDED)


def _is_hidden(model: type[Model], runs: QuerySet[Run]) -> Q:
    def hidden(other: type[Model], *conditions: Q, **link: Any) -> Q:
        return Q(Exists(other._default_manager.filter(_is_hidden(other, runs), *conditions, **link)))

    # A run that is missing, as after a restore, may have seen anything.
    by_its_run = Q(run_id__isnull=False) & ~Q(Exists(runs.filter(pk=OuterRef("run_id"))))
    if model is Run:
        return ~Q(Exists(runs.filter(pk=OuterRef("pk"))))
    if model is Message:
        # So may the run of a reminder whose row is missing.
        is_reminder = Q(Exists(Message.objects.reminders().filter(pk=OuterRef("pk"))))
        open_reminders = Reminder.objects.exclude(_is_hidden(Reminder, runs))
        return by_its_run | (is_reminder & ~Q(Exists(open_reminders.filter(event_id=OuterRef("event_id")))))
    if model is Summary:
        conversation = OuterRef("conversation")
        return hidden(Run, conversation=conversation) | hidden(Contribution, conversation=conversation)
    if model is Fact:
        return hidden(Mention, Q(fact=OuterRef("pk")) | Q(fact__merged_into=OuterRef("pk")), event_id=None)
    if model is Block:
        # Each version carries on the words of those before it, and a block's page shows them all.
        return Q(Exists(Block.objects.filter(by_its_run, user=OuterRef("user"), label=OuterRef("label"))))
    has_run = any(field.attname == "run_id" for field in model._meta.concrete_fields)
    return by_its_run if has_run else Q()
