"""Reads the ranked rows. An index only proposes ids: SQL and the archive say what exists, and whose it is.

Owners are checked here rather than in the queries, where SQLite would prefer the user's index to the primary key
and walk all of a heavy user's rows.
"""

from collections.abc import Iterator, Sequence
from typing import Any, cast
from uuid import UUID

from django.contrib.auth.models import User

from memory import provenance
from memory.models import Fact, Message, Summary
from memory.models.chats import message_sources
from memory.recall.archived import STORAGE, get_archive
from memory.recall.index import Address
from memory.recall.ranking import Ranked
from memory.recall.recollections import SUMMARY_PREFIX, Kind, Recollection
from memory.resting import rest
from memory.storage import StorageError

# Each row's address, and its fields for a Recollection with its names as `sources`.
Found = Iterator[tuple[Address, dict[str, Any]]]


def read_hits(ranked: Sequence[Ranked], *, user: User, team: str) -> dict[Address, Recollection]:
    """Those that can be read, in the same order."""
    found: dict[Address, dict[str, Any]] = {}
    addresses = [hit.address for hit in ranked]
    for kind, read in {Kind.FACT: _facts, Kind.MESSAGE: _messages, Kind.SUMMARY: _summaries}.items():
        if ids := [address.id for address in addresses if address.kind is kind and not address.segment]:
            found.update(read(ids, user, team))
    if archived := [address for address in addresses if address.segment]:
        found.update(_archived(archived, user))
    provenance.seen([source for fields in found.values() for source in fields.pop("sources")])
    return {
        hit.address: Recollection(
            kind=hit.kind,
            score=hit.score,
            confidence=hit.confidence,
            parts=hit.parts,
            outdated=hit.outdated,
            **found[hit.address],
        )
        for hit in ranked
        if hit.address in found
    }


def _facts(ids: list[Any], user: User, team: str) -> Found:
    columns = ("text", "valid_from", "source_id", "scope", "key", "type", "categories", "importance")
    for row in Fact.objects.filter(pk__in=ids).values("id", "user", "bank__team", *columns):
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
            yield Address(Kind.FACT, row["id"], 0), row | fields


def _messages(ids: list[Any], user: User, team: str) -> Found:
    columns = ("event_id", "content", "created_at", "source_id", "conversation__session", "name", "role", "run_id")
    for row in Message.objects.filter(event_id__in=ids).values_list("user", "is_withheld", *columns, named=True):
        if row.user == user.pk and not row.is_withheld:
            yield Address(Kind.MESSAGE, row.event_id, 0), _message(row, session=row.conversation__session)


def _archived(addresses: list[Address], user: User) -> Found:
    segments, ids = {each.segment for each in addresses}, {cast(UUID, each.id) for each in addresses}
    try:
        for segment, placed in get_archive().messages(user.pk, segments, only=ids):
            for _, message in placed:
                address = Address(Kind.MESSAGE, message.event_id, segment)
                yield address, _message(message, session=message.conversation.session)
    except StorageError as error:
        rest(STORAGE, f"Recalling without archived messages. {error}")


def _message(row: Any, *, session: str) -> dict[str, Any]:
    return {
        "id": str(row.event_id),
        "source_id": row.source_id or None,
        "text": row.content,
        "created_at": row.created_at,
        "session": session,
        "speaker": row.name or row.role,
        "role": row.role,
        "sources": message_sources(row.event_id, role=row.role, run_id=row.run_id),
    }


def _summaries(ids: list[Any], user: User, team: str) -> Found:
    columns = ("pk", "user", "text", "created_at", "conversation", "conversation__session")
    for pk, owner, text, created_at, conversation, session in Summary.objects.filter(pk__in=ids).values_list(*columns):
        if owner == user.pk:
            fields = {"id": f"{SUMMARY_PREFIX}{pk}", "text": text, "created_at": created_at, "session": session}
            yield Address(Kind.SUMMARY, pk, 0), fields | {"sources": [provenance.summary(conversation, created_at)]}
