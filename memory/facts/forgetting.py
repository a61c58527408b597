"""Deletes memories for good, with their history and every copy that was logged.

1. A fact takes with it the versions that it replaced, and the exchanges in which it was stated.
2. It never takes a later version, or one that still holds.
3. It all happens in one transaction.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from memory.batches import batches
from memory.chats.forgetting import forget_messages, forget_texts
from memory.chats.redaction import Redactor
from memory.errors import InvalidInput, NotFound
from memory.facts.banks import change, get_bank, writing
from memory.facts.encoding import clean_scope, enclosing_scopes
from memory.models import Bank, Block, Fact, Mention, Message, RecallLog, Retirement, Summary
from memory.recall.recollections import SUMMARY_PREFIX

# Sent inside the transaction, for packages above this one to scrub their copies. It names the `user` (None for team
# memory), the forgotten `texts`, and the `run_ids` of the runs that recalled them.
forgotten = Signal()

MAX_DAYS = 100_000


@dataclass(frozen=True)
class Forgotten:
    facts: int
    messages: int
    summaries: int


@dataclass(frozen=True)
class Choice:
    facts: set[UUID]
    messages: QuerySet[Message]
    summaries: QuerySet[Summary]


def forget(
    *,
    user: User | None = None,
    team: str = "",
    id: UUID | str | None = None,
    scope: str | None = None,
    older_than_days: float | None = None,
    keep_messages: bool = False,
) -> Forgotten:
    """Forget one fact, message or summary by the id that recall gave it, or the facts of a scope or an age."""
    if [id, scope, older_than_days].count(None) != 2:
        raise InvalidInput("Say what to forget: one of an id, a scope or an age.")
    bank = get_bank(user=user, team=team)
    with writing(bank):
        if id is not None:
            choice = _by_id(bank, str(id).strip())
        else:
            facts = _in_scope(bank, scope) if scope is not None else _older_than(bank, older_than_days or 0)
            choice = Choice(facts, Message.objects.none(), Summary.objects.none())
        return _delete(bank, choice, keep_messages=keep_messages)


def _by_id(bank: Bank, id: str) -> Choice:
    facts, messages, summaries = set(), Message.objects.none(), Summary.objects.none()
    if id.startswith(SUMMARY_PREFIX) and (number := id.removeprefix(SUMMARY_PREFIX)).isdecimal() and len(number) < 19:
        summaries = Summary.objects.filter(user=bank.user_id, pk=int(number))
    elif uuid := _uuid(id):
        messages = Message.objects.filter(user=bank.user_id, event_id=uuid)
        # With a message go the facts that were learned from it alone.
        stated_elsewhere = Mention.objects.filter(fact__bank=bank).exclude(event_id=uuid).values("fact")
        learned = bank.facts.filter(mentions__event_id=uuid).exclude(pk__in=stated_elsewhere)
        for fact in [*bank.facts.filter(pk=uuid), *learned]:
            facts.add(fact.pk)
            # A duplicate lives on in the fact that it was merged into.
            while fact.merged_into and fact.retired_as == Retirement.MERGED:
                fact = fact.merged_into
                facts.add(fact.pk)
    if not (facts or messages.exists() or summaries.exists()):
        raise NotFound(f"There is nothing with the id {id[:60]!r} in the memory of {bank}. `recall` shows the ids.")
    return Choice(facts, messages, summaries)


def _uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def _in_scope(bank: Bank, scope: str) -> set[UUID]:
    if not scope.strip():
        raise InvalidInput("The scope is empty. To forget every fact, give the scope /.")
    scope = clean_scope(scope)
    # Compared here, because SQLite's LIKE would let /Work match /work.
    return {pk for pk, path in bank.facts.values_list("pk", "scope") if scope in enclosing_scopes(path)}


def _older_than(bank: Bank, days: float) -> set[UUID]:
    if not 0 <= days <= MAX_DAYS:
        raise InvalidInput(f"The age must be between 0 and {MAX_DAYS} days.")
    return set(bank.facts.filter(stated_at__lt=timezone.now() - timedelta(days=days)).values_list("pk", flat=True))


def _delete(bank: Bank, choice: Choice, *, keep_messages: bool) -> Forgotten:
    facts = _with_history(bank, choice.facts)
    facts |= _dissolve_condensed(bank, facts)
    copies: dict[str, str] = {}
    messages = set(choice.messages.values_list("pk", flat=True))
    for batch in batches(facts):
        copies |= {str(pk): text for pk, text in bank.facts.filter(pk__in=batch).values_list("pk", "text")}
        if not keep_messages:
            messages |= _exchanges(bank, batch)
    _delete_facts(bank, facts)
    copies |= {f"{SUMMARY_PREFIX}{summary.pk}": summary.text for summary in choice.summaries}
    summaries = choice.summaries.delete()[1].get(Summary._meta.label, 0)
    for ids in batches(messages):
        said = Message.objects.filter(pk__in=ids)
        copies |= {str(event_id): content for event_id, content in said.values_list("event_id", "content")}
        forget_messages(user=said[0].user, messages=said)
    if copies:
        _scrub(bank, copies)
    return Forgotten(len(facts), len(messages), summaries)


def _with_history(bank: Bank, chosen: set[UUID]) -> set[UUID]:
    replaced = defaultdict(list)
    rows = bank.facts.order_by("lineage", "valid_from", "created_at")
    versions = list(rows.values_list("pk", "lineage", "superseded_by", "merged_into", named=True))
    for version in versions:
        replaced[version.superseded_by].append(version.pk)
        replaced[version.merged_into].append(version.pk)
    for earlier, later in pairwise(versions):
        if earlier.lineage == later.lineage:
            replaced[later.pk].append(earlier.pk)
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


def _exchanges(bank: Bank, facts: list[UUID]) -> set[int]:
    """The messages that stated the facts, and the answers to them, which tend to repeat what was said."""
    said = Message.objects.said().filter(user=bank.user_id)
    sources = said.filter(event_id__in=Mention.objects.filter(fact__in=facts).values("event_id"))
    return set(said.filter(Q(pk__in=sources) | Q(run_id__in=sources.values("run_id"))).values_list("pk", flat=True))


def _delete_facts(bank: Bank, facts: set[UUID]) -> None:
    # A fact that was only due to be replaced goes on holding.
    due = bank.facts.active().exclude(superseded_by=None)
    reprieved = [fact for fact in due if fact.superseded_by_id in facts and fact.pk not in facts]
    for batch in batches(facts):
        bank.facts.filter(pk__in=batch).delete()
    for fact in reprieved:
        after = Fact.objects.filter(lineage=fact.lineage, valid_from__gt=fact.valid_from).oldest_first().first()
        change(bank, fact, valid_until=after and after.valid_from, superseded_by=after)


def _scrub(bank: Bank, copies: dict[str, str]) -> None:
    """`copies` has the text of each forgotten id."""
    texts = list(copies.values())
    redactor = Redactor(texts)
    logs = (
        RecallLog.objects.filter(user=bank.user_id)
        if bank.user_id
        else RecallLog.objects.filter(options__team=bank.team)
    )
    tainted = [
        log
        for log in logs.iterator()
        if any(hit["id"] in copies for hit in log.hits) or redactor.text(log.query) != log.query
    ]
    for batch in batches(log.pk for log in tainted):
        RecallLog.objects.filter(pk__in=batch).delete()
    for block in Block.objects.filter(user=bank.user_id):
        if (text := redactor.text(block.text)) != block.text:
            Block.objects.filter(pk=block.pk).update(text=text)
    for reader in User.objects.filter(pk__in={bank.user_id, *(log.user_id for log in tainted)}):
        forget_texts(user=reader, texts=texts)
    forgotten.send(Fact, user=bank.user, texts=texts, run_ids=list({log.run_id for log in tainted if log.run_id}))
