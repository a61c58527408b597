import uuid
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from ninja import Field, Query, Router, Schema

from archive.cold.history import already_archived, find_message, history
from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry, imported_event_id
from memory.chats.log import flush_user, log_messages
from memory.facts.forgetting import Forgotten, forget
from memory.models import Conversation, Message
from memory.models.chats import Role, clean_label
from project.api.callers import ApiRequest
from project.api.shapes import Body, Day, Forgetful, Page, Paging, Time

router = Router(tags=["Messages"])

MAX_BATCH = 1000


class ConversationOut(Schema):
    session: str
    created_at: datetime
    active_at: datetime | None


class MessageOut(Schema):
    id: uuid.UUID = Field(validation_alias="event_id")
    session: str = Field(validation_alias="conversation.session")
    source_id: str
    role: Role
    name: str
    content: str
    run: uuid.UUID | None = Field(validation_alias="run_id")
    created_at: datetime


class NewMessage(Body):
    id: str = Field("", description="Your own id for it. Within a session, an id that is sent again is stored once.")
    role: Role
    name: str = ""
    content: str
    created_at: Time | None = None

    def entry(self, conversation: Conversation) -> Entry:
        source_id = clean_label(self.id, "id")
        known_as = {"username": conversation.user.username, "session": conversation.session, "source_id": source_id}
        return Entry(
            role=self.role,
            name=self.name,
            content=self.content,
            source_id=source_id,
            event_id=imported_event_id(**known_as) if source_id else uuid.uuid4(),
            created_at=self.created_at or timezone.now(),
        )


class Batch(Body):
    session: str = Field("", description="The conversation's name. Without one, a new conversation starts.")
    messages: list[NewMessage] = Field(min_length=1, max_length=MAX_BATCH)


class Logged(Schema):
    session: str
    ids: list[uuid.UUID]


class WhichMessages(Schema):
    session: str = ""
    date: Day | None = None
    archived: bool = Field(False, description="Include those that have moved to the archive, which is slower.")


@router.get("/conversations", response=Page[ConversationOut])
def list_conversations(request: ApiRequest, paging: Query[Paging]) -> Any:
    """The latest first."""
    return paging.of(request.auth.conversations.order_by(F("active_at").desc(nulls_last=True), "-pk"))


@router.delete("/conversations/{path:session}", response=Forgotten)
def delete_conversation(request: ApiRequest, session: str, how: Query[Forgetful]) -> Any:
    """With its messages in every tier, what their runs made, and the facts that were learned from it alone."""
    return forget(user=request.auth, session=session, **how.model_dump())


@router.delete("/messages/{uuid:event_id}", response=Forgotten)
def delete_message(request: ApiRequest, event_id: uuid.UUID, how: Query[Forgetful]) -> Any:
    """With what its run made, and the facts that were learned from it alone."""
    message = find_message(user=request.auth, event_id=event_id)
    return forget(user=request.auth, id=message.event_id, **how.model_dump())


@router.get("/messages", response=Page[MessageOut])
def list_messages(request: ApiRequest, which: Query[WhichMessages], paging: Query[Paging]) -> Any:
    """Oldest first."""
    if which.archived:
        return paging.of(history(user=request.auth, session=which.session, day=which.date))
    flush_user(user=request.auth)
    wanted = {"conversation__session": which.session, "created_at__date": which.date}
    messages = request.auth.messages.shown().filter(**{field: value for field, value in wanted.items() if value})
    return paging.of(messages.select_related("conversation").oldest_first())


@router.post("/messages", response={201: Logged})
def log_chat(request: ApiRequest, body: Batch) -> Any:
    """Keep a chat that happened in another program, so that recall finds it. All are stored, or none."""
    # In a transaction they go straight to SQL, so the caller's next recall finds them.
    with transaction.atomic():
        conversation = get_conversation(user=request.auth, session=body.session)
        entries = [message.entry(conversation) for message in body.messages]
        log_messages(conversation=conversation, entries=unarchived(conversation, entries))
    return {"session": conversation.session, "ids": [entry.event_id for entry in entries]}


def unarchived(conversation: Conversation, entries: list[Entry]) -> list[Entry]:
    """SQL drops a message that it holds already, but it cannot know of one that has left for the archive."""
    named = [Message(conversation=conversation, event_id=entry.event_id) for entry in entries if entry.source_id]
    archived = already_archived(messages=named)
    return [entry for entry in entries if entry.event_id not in archived]
