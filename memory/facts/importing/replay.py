"""Stores records by stating them again in order of time, so they consolidate with whatever is there already."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import User

from memory.batches import batches
from memory.blocks import append_block, read_blocks
from memory.errors import InvalidInput
from memory.facts.banks import change, find_fact, get_bank, writing
from memory.facts.consolidation import consolidate
from memory.facts.editing import EDITABLE, READINGS
from memory.facts.encoding import encode
from memory.facts.importing.records import Entry, Record
from memory.models import Bank, Conversation, Fact, Mention
from memory.recall.indexing import queue_bank

ENCODED = ({*EDITABLE, *READINGS} - {"text"}) | {"pinned"}


@dataclass(frozen=True)
class Problem:
    place: str
    error: str


@dataclass
class Imported:
    imported: int = 0
    unchanged: int = 0
    # Records of a CrewAI memory that are private to another source.
    left_out: int = 0
    errors: list[Problem] = field(default_factory=list)


def import_memory(
    *,
    user: User | None = None,
    team: str = "",
    entries: Iterable[Entry],
    track: Callable[[list[Any]], Iterable[Any]] = iter,
) -> Imported:
    """A broken entry is reported and the rest is kept. `track` may wrap the facts in a progress bar."""
    bank, result = get_bank(user=user, team=team), Imported()
    statements: list[tuple[Record, Fact]] = []
    for entry in entries:
        try:
            if entry.error:
                raise InvalidInput(entry.error)
            if entry.record is None:
                result.left_out += 1
            elif entry.record.kind == "block":
                _count(result, is_new=_import_block(user, entry.record))
            else:
                statements.append((entry.record, _encode(entry.record)))
        except InvalidInput as error:
            result.errors.append(Problem(entry.place, str(error)))
    replay = Replay(bank, [record for record, _ in statements])
    for batch in batches(track(sorted(statements, key=lambda statement: statement[1].valid_from)), 100):
        with writing(bank):
            for record, new in batch:
                _count(result, is_new=replay.state(record, new))
    replay.link()
    queue_bank(bank)
    return result


def _count(result: Imported, *, is_new: bool) -> None:
    result.imported += is_new
    result.unchanged += not is_new


def _encode(record: Record) -> Fact:
    fact = encode(record.text, at=record.valid_from, **{name: getattr(record, name) for name in ENCODED})
    if record.valid_until and record.valid_until < fact.valid_from:
        raise InvalidInput("valid_until is before valid_from.")
    fact.source_id = record.source_id
    return fact


def _import_block(user: User | None, record: Record) -> bool:
    if user is None:
        raise InvalidInput("Core blocks belong to a user, and a team has none.")
    before = read_blocks(user=user)
    return append_block(user=user, label=record.label, text=record.text, author="import") not in before


class Replay:
    """Follows the ids of the file, which mean nothing here, to the facts that they became."""

    def __init__(self, bank: Bank, records: list[Record]) -> None:
        self.bank = bank
        self.records = records
        self.became: dict[str, Fact] = {}
        self.replaced = defaultdict(list)
        for record in records:
            if record.superseded_by:
                self.replaced[record.superseded_by].append(record.id)

    def state(self, record: Record, new: Fact) -> bool:
        """Store a record unless it is there already, and say whether it was new."""
        known = self._known(record, new)
        fact = known or self._store(record, new)
        if record.id:
            self.became[record.id] = fact
        return known is None

    def link(self) -> None:
        """A fact may have been merged into a later one, so these links come last."""
        merged = [record for record in self.records if record.id and record.merged_into in self.became]
        for batch in batches(merged):
            with writing(self.bank):
                for record in batch:
                    fact, into = (find_fact(self.bank, self.became[id].pk) for id in (record.id, record.merged_into))
                    # Each link leads to a fact that was retired later, so that no file can make a loop.
                    if fact.retired_at and (into.retired_at is None or into.retired_at > fact.retired_at):
                        change(self.bank, fact, merged_into=into)

    def _known(self, record: Record, new: Fact) -> Fact | None:
        same = self.bank.facts.filter(scope=new.scope, fingerprint=new.fingerprint)
        same = same.filter(key=new.key) if new.key else same
        # An undated record is not news, and must not bring back what has been replaced since the last import.
        return (same.filter(mentions__at=new.valid_from) if record.valid_from else same).first()

    def _store(self, record: Record, new: Fact) -> Fact:
        earlier = [find_fact(self.bank, self.became[id].pk) for id in self.replaced[record.id] if id in self.became]
        fact = consolidate(self.bank, new, supersedes=earlier, distinct=bool(earlier))
        if fact is not new:
            return fact
        if record.retired_at:
            change(self.bank, fact, retired_at=record.retired_at, retired_as=record.retired_as)
        if record.valid_until and (fact.valid_until is None or record.valid_until < fact.valid_until):
            change(self.bank, fact, valid_until=record.valid_until)
        if record.mentions:
            self._keep_mentions(record, fact)
        return fact

    def _keep_mentions(self, record: Record, fact: Fact) -> None:
        sessions = {stated.session for stated in record.mentions if stated.session}
        conversations = {c.session: c for c in Conversation.objects.filter(user=fact.user_id, session__in=sessions)}
        if any(stated.at == fact.valid_from for stated in record.mentions):
            fact.mentions.all().delete()
        Mention.objects.bulk_create(
            Mention(fact=fact, at=stated.at, conversation=conversations.get(stated.session), event_id=stated.message)
            for stated in record.mentions
        )
        change(self.bank, fact, stated_at=max(fact.stated_at, *(stated.at for stated in record.mentions)))
