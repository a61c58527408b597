"""Working state: a few named notes that matter in one conversation only, such as the order being discussed."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from memory import provenance
from memory.chats.conversations import warm_window
from memory.errors import TooLarge
from memory.models.chats import Conversation
from memory.text import storable_json

MAX_CHARS = 2000


@transaction.atomic
def update_state(*, conversation: Conversation, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Set the given notes, remove those given as None, and return them all."""
    row = Conversation.objects.filter(pk=conversation.pk)
    stored = row.select_for_update(no_key=True).get()
    changes = storable_json(dict(changes))
    merged = stored.state | changes
    state = {name: value for name, value in merged.items() if value is not None}
    size = len(json.dumps(state, ensure_ascii=False))
    if size > MAX_CHARS:
        raise TooLarge(f"The notes would have {size:,} characters, and the limit is {MAX_CHARS:,}. Remove one first.")
    written_by = stored.state_authors | dict.fromkeys(changes, provenance.author())
    authors = {name: str(written_by[name]) for name in state if written_by.get(name)}
    row.update(state=state, state_authors=authors, revision=uuid.uuid4())
    transaction.on_commit(lambda: warm_window(conversation), robust=True)
    provenance.seen(provenance.notes(conversation.pk, state, authors))
    return state


def note_sources(conversation_id: int, name: str, authors: Mapping[str, str]) -> list[str]:
    return provenance.notes(conversation_id, [name], authors)
