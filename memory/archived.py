"""What `memory` needs from the archive. That package is above this one, so a setting names the class."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol, cast
from uuid import UUID

from django.conf import settings
from django.utils.functional import SimpleLazyObject
from django.utils.module_loading import import_string

from memory.models import Conversation, Message
from memory.search.embedders import Embedder
from memory.search.vectors import Codes

# The name of storage for `memory.outages`.
STORAGE = "storage"


class Archive(Protocol):
    """Messages that have left SQL, in numbered segments. The messages of a segment never change."""

    def segments(self, user_id: int) -> dict[int, str]:
        """The user's segments, each with a version that changes when its vectors do."""

    def messages(
        self, user_id: int, segments: Collection[int], *, only: Collection[UUID] | None = None
    ) -> Iterator[tuple[int, list[tuple[float, Message]]]]:
        """Each segment that can be read now, with its recallable messages and the numbers that order them."""

    def vectors(self, segment: int, embedder: Embedder) -> dict[UUID, Codes]: ...

    def hidden(self, user_id: int) -> set[UUID]:
        """The messages that have been forgotten or withheld, and whose segments are not yet rewritten."""

    def users_to_embed(self, embedder: Embedder) -> set[int]: ...

    def embed(self, user_id: int, embedder: Embedder) -> Iterator[int]:
        """Make the missing vectors batch by batch, and yield the size of each."""

    def drop_vectors(self) -> None: ...

    def holding(self, messages: Sequence[Message]) -> set[UUID]:
        """The event ids of those of the unsaved messages that were stored before, and have left SQL."""

    def messages_of(self, conversation: Conversation) -> list[Message]:
        """Those of its messages that have left SQL."""


archive = cast(Archive, SimpleLazyObject(lambda: import_string(settings.MESSAGE_ARCHIVE)()))
