"""Makes chats to archive, and looks for text in every store."""

import gzip
import json
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import connection

from archive.cold.history import history
from memory import redis_server, storage
from memory.chats.conversations import get_conversation, store_messages
from memory.chats.entries import Entry, to_fields
from memory.models import Message

MARCH = datetime(2024, 3, 1, 9, tzinfo=UTC)


def say(user, *contents, session="s", at=MARCH, step=timedelta(0), **fields):
    conversation = get_conversation(user=user, session=session)
    entries = [
        Entry(**{"role": "user", "content": content, "created_at": at + number * step, **fields})
        for number, content in enumerate(contents)
    ]
    return store_messages([Message(**to_fields(conversation, entry)) for entry in entries])


def contents(user, **filters):
    return [message.content for message in history(user=user, **filters)]


def whole_history(*users):
    names = ("event_id", "source_id", "role", "name", "content", "created_at", "run_id", "is_trace")
    return [
        (user.username, message.conversation.session, *(getattr(message, name) for name in names))
        for user in users
        for message in history(user=user, traces=True)
    ]


def stored_keys(prefix=""):
    return sorted(stored.key for stored in storage.walk(prefix))


def archived_lines(prefix="chat-archive/"):
    """Read with nothing but gzip and JSON."""
    return [json.loads(line) for key in stored_keys(prefix) for line in gzip.decompress(storage.read(key)).splitlines()]


def places_with(marker):
    """The tables, stored objects, Redis keys and files of the home folder that hold the text."""
    needle = marker.encode()
    return sorted(place for place, content in everything() if needle in content or marker in place)


def everything():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            yield f"table {table}", repr(cursor.fetchall()).encode()
    for key in stored_keys():
        content = storage.read(key)
        yield f"object {key}", gzip.decompress(content) if key.endswith(".gz") else content
    if redis := redis_server.client():
        readers = {b"string": redis.get, b"stream": redis.xrange, b"set": redis.smembers, b"hash": redis.hgetall}
        for key in redis.scan_iter():
            yield f"redis {key.decode()}", repr(readers.get(redis.type(key), redis.dump)(key)).encode()
    for path in settings.CREWKEEP_HOME.rglob("*"):
        yield f"file {path.relative_to(settings.CREWKEEP_HOME)}", path.read_bytes() if path.is_file() else b""
