"""The archive as recall sees it: the chat segments whose messages have begun to leave SQL."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from uuid import UUID

from django.db.models import Exists, OuterRef
from more_itertools import chunked

from archive.cold import objects
from archive.cold.catalogue import archive_lock
from archive.cold.history import already_archived, archived_messages, only_in_archive, pending_decisions
from archive.cold.objects import Unreadable
from archive.cold.vectors import read_vectors, recallable, version_of, write_vectors
from archive.models import Part, Segment
from memory import provenance, storage
from memory.archived import STORAGE
from memory.models import Conversation, Message
from memory.outages import is_down, mark_down
from memory.search.embedders import Embedder
from memory.search.vectors import Codes, compress
from pipelines.reminders.models import Reminder

# How many segments' parts are held at a time, and how many texts are embedded at a time.
SEGMENTS, TEXTS = 50, 256


class ColdMessages:
    """See `memory.archived.Archive`."""

    def holding(self, messages: Sequence[Message]) -> set[UUID]:
        return already_archived(messages)

    def messages_of(self, conversation: Conversation) -> list[Message]:
        return only_in_archive(conversation)

    def segments(self, user_id: int) -> dict[int, str]:
        # One whose conversations have all been deleted has nothing to give.
        cold = Segment.objects.cold().filter(Exists(Part.objects.filter(segment=OuterRef("pk"))), user=user_id)
        return {pk: str(embedded_at) for pk, embedded_at in cold.values_list("pk", "embedded_at")}

    def messages(
        self, user_id: int, segments: Collection[int], *, only: Collection[UUID] | None = None
    ) -> Iterator[tuple[int, list[tuple[float, Message]]]]:
        if not segments or is_down(STORAGE):
            return
        for batch in chunked(segments, SEGMENTS):
            decisions = pending_decisions(user_id)
            parts = Part.objects.filter(segment__in=batch).select_related("segment", "conversation").order_by("segment")
            for segment, its_parts in groupby(parts, key=lambda part: part.segment):
                if segment.user_id != user_id or is_down(segment.key):
                    continue
                try:
                    placed = archived_messages(its_parts, decisions=decisions, only=only)
                except Unreadable as error:
                    # Otherwise it has just been rewritten, and the index will hear of that.
                    if Segment.objects.live().filter(pk=segment.pk).exists():
                        mark_down(segment.key, f"Recalling without some archived messages. {error}")
                else:
                    yield segment.pk, [each for each in placed if _may_recall(each.message)]

    def vectors(self, segment: int, embedder: Embedder) -> dict[UUID, Codes]:
        found = Segment.objects.filter(pk=segment).first()
        return read_vectors(found, embedder) if found else {}

    def hidden(self, user_id: int) -> set[UUID]:
        return {
            UUID(id) for decision in pending_decisions(user_id) for id in provenance.ids("message", decision.changed)
        }

    def users_to_embed(self, embedder: Embedder) -> set[int]:
        behind = Segment.objects.cold().exclude(embedder=version_of(embedder))
        return set(behind.values_list("user", flat=True).distinct())

    def embed(self, user_id: int, embedder: Embedder) -> Iterator[int]:
        behind = Segment.objects.cold().filter(user=user_id).exclude(embedder=version_of(embedder))
        for segment in list(behind.order_by("-day")):
            try:
                texts = recallable(objects.read(segment.key))
            except Unreadable:
                continue  # It has been rewritten, or `archive --verify` reports it.
            vectors = read_vectors(segment, embedder)
            missing = [id for id, text in texts.items() if id not in vectors and embedder.understands(text)]
            for ids in chunked(missing, TEXTS):
                vectors.update(zip(ids, compress(embedder.embed_documents([texts[id] for id in ids])), strict=True))
                yield len(ids)
            with archive_lock(wait=True):
                # A forgetting may have replaced it while its messages were being embedded.
                if behind.filter(pk=segment.pk).exists():
                    write_vectors(segment, embedder, vectors, is_complete=True)

    def drop_vectors(self) -> None:
        with archive_lock(wait=True):
            for stored in list(storage.walk(objects.VECTORS)):
                storage.delete(stored.key)
            Segment.objects.cold().update(embedder="")


def _may_recall(message: Message) -> bool:
    """Only a reminder's row tells which run wrote it, and so which restricted documents it may quote."""
    if message.is_reminder and not Reminder.objects.filter(event_id=message.event_id).exists():
        return False
    return not message.is_withheld
