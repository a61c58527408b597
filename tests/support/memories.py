"""Shorthand for the tests of facts and recall."""

from memory.chats.conversations import add_message, get_conversation
from memory.recall import recall
from memory.recall.index import Filters
from memory.times import parse_time

JANUARY, FEBRUARY, MARCH, APRIL, MAY, JUNE = (parse_time(f"2024-{month}-10") for month in range(1, 7))


def say(user, content, *, session="main", role="user", **details):
    conversation = get_conversation(user=user, session=session)
    return add_message(conversation=conversation, role=role, content=content, **details)


def recalled(user, query, *, as_of=None, kinds=None, team="", limit=10, **filters):
    hits = recall(user=user, query=query, as_of=as_of, kinds=kinds, team=team, limit=limit, filters=Filters(**filters))
    return [hit.text for hit in hits]


def active(user, at=None):
    return sorted(user.facts.active(at).values_list("text", flat=True))
