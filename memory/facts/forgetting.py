"""Deletes memories for good, with their history and every copy that was logged.

1. A fact takes with it the versions that it replaced, and the exchanges in which it was stated.
2. It never takes a later version, or one that still holds.
3. It all happens in one transaction.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q
from django.dispatch import Signal
from django.utils import timezone

from memory.batches import batches
from memory.chats.flushing import flush_user
from memory.chats.forgetting import forget_messages
from memory.errors import InvalidInput, NotFound
from memory.facts.banks import change, get_bank, writing
from memory.facts.copies import forgotten, scrub_copies
from memory.facts.encoding import clean_scope, enclosing_scopes
from memory.models import Bank, Fact, Mention, Message, Retirement, Summary
from memory.recall.recollections import SUMMARY_PREFIX

__all__ = ["Forgotten", "forget", "forgotten", "is_archived"]

# Asks the archive, which is above this package, whether it holds the `user`'s message with this `event_id`.
is_archived = Signal()

MAX_DAYS = 100_000


@dataclass(frozen=True)
class Forgotten:
    facts: int
    messages: int
    summaries: int


@dataclass(frozen=True)
class Choice:
    facts: Set[UUID] = frozenset()
    # By event id, which a message keeps in the archive.
    messages: Set[UUID] = frozenset()
    summaries: Set[int] = frozenset()
    said_before: datetime | None = None


def forget(
    *,
    user: User | None = None,
    team: str = "",
    id: UUID | str | None = None,
    scope: str | None = None,
    older_than_days: float | None = None,
    keep_messages: bool = False,
    conversations: bool = False,
) -> Forgotten:
    """Forget one fact, message or summary by the id that recall gave it, or the facts of a scope or an age.

    `keep_messages` spares the exchanges that stated the facts. `conversations` adds every message of that age.
    """
    if [id, scope, older_than_days].count(None) != 2:
        raise InvalidInput("Say what to forget: one of an id, a scope or an age.")
    if conversations and older_than_days is None:
        raise InvalidInput("Whole conversations can be forgotten only by age.")
    if user:
        flush_user(user=user)
    bank = get_bank(user=user, team=team)
    with writing(bank):
        if older_than_days is not None:
            choice = _by_age(bank, older_than_days, conversations=conversations)
        else:
            choice = _by_id(bank, str(id).strip()) if scope is None else _by_scope(bank, scope)
        return _delete(bank, choice, keep_messages=keep_messages)


def _by_id(bank: Bank, id: str) -> Choice:
    number = re.fullmatch(rf"{SUMMARY_PREFIX}([0-9]{{1,18}})", id)
    if number and Summary.objects.filter(user=bank.user_id, pk=number[1]).exists():
        return Choice(summaries={int(number[1])})
    if uuid := _uuid(id):
        if fact := bank.facts.filter(pk=uuid).first():
            return Choice(facts=set(_with_survivors(fact)))
        if bank.user and _has_message(bank.user, uuid):
            # With a message go the facts that were learned from it alone.
            stated_elsewhere = Mention.objects.filter(fact__bank=bank).exclude(event_id=uuid).values("fact")
            learned = bank.facts.filter(mentions__event_id=uuid).exclude(pk__in=stated_elsewhere)
            return Choice(facts=set(learned.values_list("pk", flat=True)), messages={uuid})
    raise NotFound(f"There is nothing with the id {id[:60]!r} in the memory of {bank}. `recall` shows the ids.")


def _with_survivors(fact: Fact) -> Iterator[UUID]:
    """A duplicate lives on in the fact that it was merged into."""
    yield fact.pk
    if fact.merged_into and fact.retired_as == Retirement.MERGED:
        yield from _with_survivors(fact.merged_into)


def _has_message(user: User, event_id: UUID) -> bool:
    if Message.objects.filter(user=user, event_id=event_id).exists():
        return True
    return any(reply for _, reply in is_archived.send(Fact, user=user, event_id=event_id))


def _uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def _by_scope(bank: Bank, scope: str) -> Choice:
    if not scope.strip():
        raise InvalidInput("The scope is empty. To forget every fact, give the scope /.")
    scope = clean_scope(scope)
    # Compared here, because SQLite's LIKE would let /Work match /work.
    return Choice(facts={pk for pk, path in bank.facts.values_list("pk", "scope") if scope in enclosing_scopes(path)})


def _by_age(bank: Bank, days: float, *, conversations: bool) -> Choice:
    if not 0 <= days <= MAX_DAYS:
        raise InvalidInput(f"The age must be between 0 and {MAX_DAYS} days.")
    cutoff = timezone.now() - timedelta(days=days)
    facts = set(bank.facts.filter(stated_at__lt=cutoff).values_list("pk", flat=True))
    if not conversations:
        return Choice(facts)
    old = Q(user=bank.user_id, created_at__lt=cutoff)
    messages = set(Message.objects.filter(old).values_list("event_id", flat=True))
    return Choice(facts, messages, set(Summary.objects.filter(old).values_list("pk", flat=True)), cutoff)


def _delete(bank: Bank, choice: Choice, *, keep_messages: bool) -> Forgotten:
    facts = _with_history(bank, choice.facts)
    facts |= _dissolve_condensed(bank, facts)
    texts: dict[str, str] = {}
    messages = set(choice.messages)
    for batch in batches(facts):
        texts |= {str(pk): text for pk, text in bank.facts.filter(pk__in=batch).values_list("pk", "text")}
        if not keep_messages:
            messages |= _exchanges(bank, batch)
    _delete_facts(bank, facts)
    for ids in batches(choice.summaries):
        summaries = Summary.objects.filter(pk__in=ids)
        texts |= {f"{SUMMARY_PREFIX}{pk}": text for pk, text in summaries.values_list("pk", "text")}
        summaries.delete()
    if bank.user:
        for event_ids in batches(messages):
            said = Message.objects.filter(user=bank.user, event_id__in=event_ids)
            texts |= {str(event_id): content for event_id, content in said.values_list("event_id", "content")}
            forget_messages(user=bank.user, messages=said)
    if texts or messages or choice.said_before:
        scrub_copies(bank, texts, event_ids=messages, said_before=choice.said_before, keep_messages=keep_messages)
    return Forgotten(len(facts), len(messages), len(choice.summaries))


def _with_history(bank: Bank, chosen: Set[UUID]) -> set[UUID]:
    replaced = defaultdict(list)
    rows = bank.facts.oldest_first()
    latest: dict[UUID, UUID] = {}
    for pk, lineage, superseded_by, merged_into in rows.values_list("pk", "lineage", "superseded_by", "merged_into"):
        replaced[superseded_by].append(pk)
        replaced[merged_into].append(pk)
        if lineage in latest:
            replaced[pk].append(latest[lineage])
        latest[lineage] = pk
    active = set(bank.facts.active().values_list("pk", flat=True))
    found, waiting = set(chosen), list(chosen)
    while waiting:
        history = set(replaced[waiting.pop()]) - found - active
        found |= history
        waiting += history
    return found


def _dissolve_condensed(bank: Bank, facts: set[UUID]) -> set[UUID]:
    """The facts that were condensed from these, and so repeat them. Their other sources stand alone again."""
    sources = list(bank.facts.filter(retired_as=Retirement.CONDENSED).select_related("merged_into"))
    condensed: set[UUID] = set()
    into = {source.pk: source.merged_into_id for source in sources}
    for pk in facts:
        parent = into.get(pk)
        while parent and parent not in facts:
            condensed.add(parent)
            parent = into.get(parent)
    for source in sources:
        if source.merged_into and source.merged_into.pk in condensed and source.merged_into.valid_until is None:
            change(bank, source, retired_at=None, retired_as="", merged_into=None)
    return condensed


def _exchanges(bank: Bank, facts: list[UUID]) -> set[UUID]:
    """The messages that stated the facts, and the answers to them, which tend to repeat what was said."""
    sources = Mention.objects.filter(fact__in=facts).values_list("event_id", flat=True)
    said = Message.objects.said().filter(user=bank.user_id)
    answers = said.filter(run_id__in=said.filter(event_id__in=sources).values("run_id"))
    return {*filter(None, sources), *answers.values_list("event_id", flat=True)}


def _delete_facts(bank: Bank, facts: set[UUID]) -> None:
    # A fact that was only due to be replaced goes on holding.
    due = bank.facts.active().exclude(superseded_by=None)
    reprieved = [fact for fact in due if fact.superseded_by_id in facts and fact.pk not in facts]
    for batch in batches(facts):
        bank.facts.filter(pk__in=batch).delete()
    for fact in reprieved:
        after = Fact.objects.filter(lineage=fact.lineage, valid_from__gt=fact.valid_from).oldest_first().first()
        change(bank, fact, valid_until=after and after.valid_from, superseded_by=after)
