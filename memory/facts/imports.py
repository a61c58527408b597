"""Stores records by stating them again in order of time, so they consolidate with whatever is there already."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import User
from more_itertools import chunked

from memory.blocks import append_block, read_blocks
from memory.database import BATCH_SIZE
from memory.errors import InvalidInput
from memory.facts.consolidation import change, consolidate, find_fact
from memory.facts.editing import EDITABLE, READINGS
from memory.facts.encoding import encode
from memory.facts.records import FileEntry, Record
from memory.models import Conversation, Fact, Memory, Mention
from memory.models.facts import get_memory, writing
from memory.recall.embeddings import queue_memory

ENCODED = ({*EDITABLE, *READINGS} - {"text"}) | {"pinned"}


@dataclass(frozen=True)
class ImportProblem:
    place: str
    error: str


@dataclass
class ImportedFacts:
    imported: int = 0
    unchanged: int = 0
    # Records of a CrewAI memory that are private to another source.
    left_out: int = 0
    errors: list[ImportProblem] = field(default_factory=list)


def import_memory(
    *,
    user: User | None = None,
    team: str = "",
    entries: Iterable[FileEntry],
    track: Callable[[list[Any]], Iterable[Any]] = iter,
) -> ImportedFacts:
    """A broken entry is reported and the rest is kept. `track` may wrap the facts in a progress bar."""
    memory, result = get_memory(user=user, team=team), ImportedFacts()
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
            result.errors.append(ImportProblem(entry.place, str(error)))
    replay = Replay(memory, [record for record, _ in statements])
    statements.sort(key=lambda statement: statement[1].valid_from)
    for batch in chunked(track(statements), 100):
        with writing(memory):
            for record, new in batch:
                _count(result, is_new=replay.state(record, new))
    replay.link()
    queue_memory(memory)
    return result


def _count(result: ImportedFacts, *, is_new: bool) -> None:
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

    def __init__(self, memory: Memory, records: list[Record]) -> None:
        self.memory = memory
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
        for batch in chunked(merged, BATCH_SIZE):
            with writing(self.memory):
                for record in batch:
                    fact, into = (find_fact(self.memory, self.became[id].pk) for id in (record.id, record.merged_into))
                    # Each link leads to a fact that was retired later, so that no file can make a loop.
                    if fact.retired_at and (into.retired_at is None or into.retired_at > fact.retired_at):
                        change(self.memory, fact, merged_into=into)

    def _known(self, record: Record, new: Fact) -> Fact | None:
        same = self.memory.facts.filter(scope=new.scope, fingerprint=new.fingerprint)
        same = same.filter(key=new.key) if new.key else same
        # An undated record is not news, and must not bring back what has been replaced since the last import.
        return (same.filter(mentions__at=new.valid_from) if record.valid_from else same).first()

    def _store(self, record: Record, new: Fact) -> Fact:
        earlier = [find_fact(self.memory, self.became[id].pk) for id in self.replaced[record.id] if id in self.became]
        fact = consolidate(self.memory, new, supersedes=earlier, distinct=bool(earlier))
        if fact is not new:
            return fact
        if record.retired_at:
            change(self.memory, fact, retired_at=record.retired_at, retired_as=record.retired_as)
        if record.valid_until and (fact.valid_until is None or record.valid_until < fact.valid_until):
            change(self.memory, fact, valid_until=record.valid_until)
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
        change(self.memory, fact, stated_at=max(fact.stated_at, *(stated.at for stated in record.mentions)))
