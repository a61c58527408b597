"""Reads the ranked rows from SQL. The cache only proposes ids: SQL has the last word on what exists, and whose it is.

Owners are checked here rather than in the queries, where SQLite would prefer the user's index to the primary key
and walk all of a heavy user's rows.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from django.contrib.auth.models import User

from memory import provenance
from memory.models import Fact, Message, Summary
from memory.models.chats import message_sources
from memory.recall.ranking import Ranked
from memory.recall.recollections import SUMMARY_PREFIX, Kind, Recollection

# Each row's primary key, and its fields for a Recollection with its names as `sources`.
Found = Iterator[tuple[Any, dict[str, Any]]]


def read_hits(ranked: Sequence[Ranked], *, user: User, team: str) -> list[Recollection]:
    pks = {kind: [hit.pk for hit in ranked if hit.kind is kind] for kind in Kind}
    readers = {
        Kind.FACT: _facts(pks[Kind.FACT], user, team),
        Kind.MESSAGE: _messages(pks[Kind.MESSAGE], user),
        Kind.SUMMARY: _summaries(pks[Kind.SUMMARY], user),
    }
    found = {kind: dict(reader) for kind, reader in readers.items() if pks[kind]}
    sources = [fields.pop("sources") for rows in found.values() for fields in rows.values()]
    provenance.seen(chain.from_iterable(sources))
    return [
        Recollection(kind=hit.kind, score=hit.score, confidence=hit.confidence, parts=hit.parts, **fields)
        for hit in ranked
        if (fields := found[hit.kind].get(hit.pk))
    ]


def _facts(pks: list[Any], user: User, team: str) -> Found:
    columns = ("text", "valid_from", "source_id", "scope", "key", "type", "categories", "importance")
    for row in Fact.objects.filter(pk__in=pks).values("id", "user", "bank__team", *columns):
        owner = row.pop("user"), row.pop("bank__team")
        if owner in ((user.pk, ""), (None, team)):
            fields = {
                "id": str(row["id"]),
                "created_at": row.pop("valid_from"),
                "source_id": row["source_id"] or None,
                "categories": tuple(row["categories"]),
                "is_team": owner[0] is None,
                "sources": [provenance.fact(row["id"])],
            }
            yield row["id"], row | fields


def _messages(pks: list[Any], user: User) -> Found:
    columns = ("event_id", "content", "created_at", "source_id", "conversation__session", "name", "role", "run_id")
    for row in Message.objects.filter(pk__in=pks).values_list("pk", "user", "is_withheld", *columns, named=True):
        if row.user == user.pk and not row.is_withheld:
            fields = {
                "id": str(row.event_id),
                "source_id": row.source_id or None,
                "text": row.content,
                "created_at": row.created_at,
                "session": row.conversation__session,
                "speaker": row.name or row.role,
                "role": row.role,
                "sources": message_sources(row.event_id, role=row.role, run_id=row.run_id),
            }
            yield row.pk, fields


def _summaries(pks: list[Any], user: User) -> Found:
    columns = ("pk", "user", "text", "created_at", "conversation", "conversation__session")
    for pk, owner, text, created_at, conversation, session in Summary.objects.filter(pk__in=pks).values_list(*columns):
        if owner == user.pk:
            fields = {"id": f"{SUMMARY_PREFIX}{pk}", "text": text, "created_at": created_at, "session": session}
            yield pk, fields | {"sources": [provenance.summary(conversation, created_at)]}
