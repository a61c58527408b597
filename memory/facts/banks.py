"""The lock on a memory. Every write takes it, so writes apply one at a time and revisions commit in order."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from memory.errors import InvalidInput, NotFound
from memory.facts.entities import index_names
from memory.facts.relations import relations_of
from memory.models import Bank, Fact
from memory.models.facts import NAME_LENGTH
from memory.text import storable


def get_bank(*, user: User | None = None, team: str = "") -> Bank:
    """The memory of a user or of a crew's team, made on first use."""
    team = clean_team(team)
    if (user is None) == (not team):
        raise InvalidInput("Name either a user or a team.")
    if len(team) > NAME_LENGTH:
        raise InvalidInput(f"A team's name can have at most {NAME_LENGTH} characters.")
    return Bank.objects.get_or_create(user=user, team=team)[0]


def clean_team(name: str) -> str:
    return storable(name).strip()


def find_fact(bank: Bank, fact_id: UUID | str) -> Fact:
    try:
        return bank.facts.get(pk=fact_id)
    except (Fact.DoesNotExist, ValidationError):
        raise NotFound(f"There is no fact with the id {str(fact_id)[:60]!r} in the memory of {bank}.") from None


@contextmanager
def writing(bank: Bank) -> Iterator[None]:
    """A transaction that owns the bank. Rows stamped with `bank.revision` inside it reach every process's index."""
    with transaction.atomic():
        try:
            bank.refresh_from_db(fields=["revision"], from_queryset=Bank.objects.select_for_update(no_key=True))
        except Bank.DoesNotExist:
            raise NotFound("This memory has been erased.") from None
        # Following the clock means that a number which was rolled back is not handed out again.
        bank.revision = max(bank.revision + 1, time.time_ns() // 1000)
        bank.save(update_fields=["revision"])
        yield


def add(bank: Bank, fact: Fact) -> None:
    """Store a new fact, inside `writing(bank)`."""
    fact.bank, fact.user_id, fact.revision = bank, bank.user_id, bank.revision
    fact.save(force_insert=True)
    if fact.entities:
        index_names(fact)


def change(bank: Bank, fact: Fact, **fields: object) -> None:
    """Set fields of a stored fact, inside `writing(bank)`."""
    if "relations" in fields:
        fact.relations = fields["relations"]
        fields["is_alias"] = any(relation.is_alias for relation in relations_of(fact))
    is_renamed = fields.get("entities", fact.entities) != fact.entities
    for name, value in fields.items():
        setattr(fact, name, value)
    fact.revision = bank.revision
    fact.save(update_fields=[*fields, "revision"])
    if is_renamed:
        index_names(fact)
