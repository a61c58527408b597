"""Messages from every tier, as if they were all in SQL. Those that come from the archive have no primary key.

An object may still hold something forgotten until its forgetting has rewritten it. So every reader goes through
`read_segment`, which applies the decisions that are pending.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from datetime import date
from typing import NamedTuple
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import F, QuerySet
from django.utils import timezone

from archive.cold import objects
from archive.cold.decision import Decision
from archive.cold.objects import Record, Unreadable, to_message
from archive.models import Copy, Forgetting, Part, Segment, SegmentKind
from memory import provenance
from memory.chats.conversations import hand_out, read_messages
from memory.chats.log import flush_user
from memory.errors import NotFound
from memory.models import Conversation, Message

# Parts are read this many at a time. One holds the ids of a whole object at most.
PARTS_AT_A_TIME = 50


class Placed(NamedTuple):
    # Orders messages of equal time.
    position: float
    message: Message


def history(
    *, user: User, session: str = "", day: date | None = None, traces: bool = False, skip_damaged: bool = False
) -> list[Message]:
    """Oldest first. The day is one of CREWKEEP_TIME_ZONE."""
    # SQL is read first: a message that leaves it meanwhile is in the archive by then.
    with provenance.recording(None):
        stored = read_messages(user=user, session=session, day=day, traces=traces)
    parts = parts_between(day, day) if day else Part.objects.all()
    parts = parts.filter(conversation__user=user)
    if session:
        parts = parts.filter(conversation__session=session)
    if not traces:
        parts = parts.filter(segment__kind=SegmentKind.CHAT)
    archived = read_parts(user, parts, known={message.event_id for message in stored}, skip_damaged=skip_damaged)
    if day:
        archived = [each for each in archived if timezone.localdate(each.message.created_at) == day]
    # A row takes the place of its copy.
    merged = {each.message.event_id: each for each in (*archived, *_placed(user, stored))}.values()
    in_order = sorted(merged, key=lambda each: (each.message.created_at, each.position))
    return hand_out([each.message for each in in_order])


def transcript(*, conversation: Conversation, traces: bool = False) -> list[Message]:
    return history(user=conversation.user, session=conversation.session, traces=traces)


def find_message(*, user: User, event_id: UUID) -> Message:
    """Resolves a fact's link to its source, in whichever tier that is."""
    flush_user(user=user)
    found = list(user.messages.select_related("conversation").filter(event_id=event_id))
    if not found:
        archived = read_parts(user, Part.objects.filter(conversation__user=user), only=[event_id])
        found = [message for _, message in archived]
    if given := hand_out(found):
        return given[0]
    raise NotFound(f"{user.username} has no message {event_id}. It may have been forgotten, or have expired.")


def already_archived(messages: Sequence[Message]) -> set[UUID]:
    """Tells an import which of its messages it has stored before, though they have left SQL."""
    wanted = {message.event_id for message in messages}
    parts = Part.objects.filter(conversation__in={message.conversation_id for message in messages})
    archived = {event_id for part in parts.iterator(PARTS_AT_A_TIME) for event_id in part.event_ids & wanted}
    return archived.difference(Message.objects.filter(event_id__in=archived).values_list("event_id", flat=True))


def only_in_archive(conversation: Conversation) -> list[Message]:
    """Gives a summary that is made anew the messages that have left SQL."""
    known = set(conversation.messages.shown().values_list("event_id", flat=True))
    parts = Part.objects.filter(conversation=conversation, segment__kind=SegmentKind.CHAT)
    archived = read_parts(conversation.user, parts, known=known)
    return [message for _, message in archived if message.event_id not in known]


def parts_between(first: date, last: date) -> QuerySet[Part]:
    return Part.objects.filter(last_at__date__gte=first, first_at__date__lte=last)


def read_parts(
    user: User,
    parts: QuerySet[Part],
    *,
    known: Set[UUID] = frozenset(),
    only: Collection[UUID] | None = None,
    skip_damaged: bool = False,
) -> list[Placed]:
    """For a reader without the archive lock. It starts again if forgetting or compaction replaces an object."""
    while True:
        decisions = pending_decisions(user.pk)
        forgotten = {UUID(id) for decision in decisions for id in provenance.ids("message", decision.removed)}
        try:
            return archived_messages(_parts_to_read(parts, known | forgotten, only), decisions=decisions, only=only)
        except Unreadable as error:
            if skip_damaged:
                parts = parts.exclude(segment__key=error.key)
            elif Segment.objects.live().filter(key=error.key).exists():
                raise


def archived_messages(
    parts: Iterable[Part], *, decisions: Sequence[Decision], only: Collection[UUID] | None = None
) -> list[Placed]:
    """The messages of these parts, in the order in which they were first stored. Each object is read once."""
    conversations: dict[Segment, dict[UUID, Conversation]] = defaultdict(dict)
    for part in parts:
        event_ids = part.event_ids if only is None else filter(part.holds, only)
        conversations[part.segment] |= dict.fromkeys(event_ids, part.conversation)
    found = []
    for segment, wanted in conversations.items():
        is_trace = segment.kind == SegmentKind.TRACE
        for record in read_segment(segment, decisions, only=only):
            if conversation := wanted.get(UUID(record["event_id"])):
                message = to_message(record, conversation=conversation, is_trace=is_trace)
                found.append(Placed(record["position"], message))
    return sorted(found, key=lambda each: each.position)


def pending_decisions(user_id: int) -> list[Decision]:
    """Get them before looking for segments: a forgetting that ends in between has replaced those by then."""
    pending = Forgetting.objects.unfinished().filter(user=user_id).order_by("created_at")
    return [Decision.from_json(stored) for stored in pending.values_list("decision", flat=True)]


def read_segment(
    segment: Segment, decisions: Sequence[Decision], *, only: Collection[UUID] | None = None
) -> list[Record]:
    records = objects.read(segment.key, only=only)
    for decision in decisions:
        records = decision.records(segment.kind, records)
    return records


def _parts_to_read(parts: QuerySet[Part], known: Set[UUID], only: Collection[UUID] | None) -> Iterator[Part]:
    """Storage is left alone when SQL has it all, so recent history is there during an outage too."""
    for part in parts.select_related("segment", "conversation").iterator(PARTS_AT_A_TIME):
        if (only is None or any(map(part.holds, only))) and not part.event_ids <= known:
            yield part


def _placed(user: User, stored: list[Message]) -> list[Placed]:
    restored = Copy.objects.filter(message__user=user).exclude(position=F("message"))
    positions = dict(restored.values_list("message", "position"))
    # A message that still waits in Redis has no id, and is newer than any that has.
    return [Placed(positions.get(message.pk, message.pk or math.inf), message) for message in stored]
