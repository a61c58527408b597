"""Reads the ranked rows from SQL. The cache only proposes ids: SQL has the last word on what exists, and whose it is.

Owners are checked here rather than in the queries, where SQLite would prefer the user's index to the primary key
and walk all of a heavy user's rows.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib.auth.models import User

from memory.models import Fact, Message, Summary
from memory.recall.ranking import Ranked
from memory.recall.recollections import SUMMARY_PREFIX, Kind, Recollection

# Each row's primary key, and its fields for a Recollection.
Found = Iterator[tuple[Any, dict[str, Any]]]


def read_hits(ranked: Sequence[Ranked], *, user: User, team: str) -> list[Recollection]:
    pks = {kind: [hit.pk for hit in ranked if hit.kind is kind] for kind in Kind}
    readers = {
        Kind.FACT: _facts(pks[Kind.FACT], user, team),
        Kind.MESSAGE: _messages(pks[Kind.MESSAGE], user),
        Kind.SUMMARY: _summaries(pks[Kind.SUMMARY], user),
    }
    found = {kind: dict(reader) for kind, reader in readers.items() if pks[kind]}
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
            }
            yield row["id"], row | fields


def _messages(pks: list[Any], user: User) -> Found:
    columns = ("pk", "user", "event_id", "content", "created_at", "source_id", "conversation__session", "name", "role")
    rows = Message.objects.filter(pk__in=pks).values_list(*columns)
    for pk, owner, event_id, content, created_at, source_id, session, name, role in rows:
        if owner == user.pk:
            said = {"text": content, "created_at": created_at, "session": session, "speaker": name or role}
            yield pk, {"id": str(event_id), "source_id": source_id or None, **said}


def _summaries(pks: list[Any], user: User) -> Found:
    rows = Summary.objects.filter(pk__in=pks).values_list("pk", "user", "text", "created_at", "conversation__session")
    for pk, owner, text, created_at, session in rows:
        if owner == user.pk:
            yield pk, {"id": f"{SUMMARY_PREFIX}{pk}", "text": text, "created_at": created_at, "session": session}
