"""A conversation is named by its user and a session, which is any label the caller likes."""

import uuid

from django.contrib.auth.models import User

from memory.chats.entries import clean_label
from memory.models.chats import Conversation


def get_conversation(*, user: User, session: str = "") -> Conversation:
    """The user's conversation of that name, started if need be. No name starts a new one."""
    session = clean_label(session, "session") or uuid.uuid4().hex
    return user.conversations.get_or_create(session=session)[0]
