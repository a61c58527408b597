"""Checks what a caller states and puts it into the one form that is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from memory.entities import SELF, SELF_NAMES, Relation, name_key
from memory.errors import InvalidInput, TooLarge
from memory.models import Fact, FactType
from memory.models.facts import clean_scope, clean_short_text, clean_type
from memory.search.wording import fingerprint, words
from memory.secrets import refuse_secret
from memory.text import fold, storable

MAX_LABELS = 20


def encode(
    text: str,
    *,
    key: str = "",
    scope: str = "/",
    type: str = FactType.PROFILE,
    categories: Iterable[str] = (),
    entities: Iterable[str] = (),
    entity_type: str = "",
    relations: Iterable[Relation | Mapping[str, str]] = (),
    about: str = "",
    is_past: bool = False,
    quote: str = "",
    importance: float = 0.5,
    pinned: bool = False,
    at: datetime | None = None,
    expires_at: datetime | None = None,
) -> Fact:
    """An unsaved fact that belongs to nobody yet. Without a text, it says its first relation."""
    related = [clean_relation(each if isinstance(each, Relation) else Relation(**each)) for each in relations]
    if related and not text:
        text = related[0].sentence()
    text = _clean_text(text)
    entities = join_labels(_clean_labels(entities, "entity"), *(relation.names for relation in related), limit=None)
    at = at or timezone.now()
    if not 0 <= importance <= 1:
        raise InvalidInput(f"Importance must be between 0 and 1, not {importance}.")
    if expires_at and expires_at <= at:
        raise InvalidInput(f"The fact would expire at {expires_at.isoformat()}, before it holds at {at.isoformat()}.")
    fact = Fact(
        text=text,
        fingerprint=fingerprint(text),
        key=fold(clean_short_text(key, "A key")),
        scope=clean_scope(scope),
        type=clean_type(type),
        categories=_clean_labels(map(fold, categories), "category"),
        entities=_clean_labels(entities, "entity"),
        entity_type=_clean_entity_type(entity_type),
        relations=[relation.stored() for relation in related],
        about=clean_short_text(about, "Who a fact is about"),
        is_past=is_past,
        quote=storable(quote)[: settings.CREWKEEP_MAX_FACT_CHARS],
        importance=importance,
        pinned=pinned,
        valid_from=at,
        stated_at=at,
        expires_at=expires_at,
    )
    # With its key in front, because "wifi_password" makes a secret of "hunter2".
    refuse_secret(text, f"{fact.key}: {text}", fact.quote, *fact.categories, *fact.entities)
    refuse_secret(*(relation.sentence() for relation in related))
    return fact


def clean_relation(relation: Relation) -> Relation:
    parts = [clean_short_text(part, "Each part of a relation") for part in astuple(relation)[:3]]
    if not all(map(words, parts)):
        raise InvalidInput('A relation needs a subject, a predicate and an object, such as "Tom" "manages" "Apollo".')
    subject, predicate, object = parts
    subject, object = (SELF if name_key(name) in SELF_NAMES else name for name in (subject, object))
    if name_key(subject) == name_key(object):
        raise InvalidInput("A relation is between two different names.")
    return Relation(subject, predicate, object, *map(_clean_entity_type, astuple(relation)[3:]))


def join_labels(*lists: Iterable[str], limit: int | None = MAX_LABELS) -> list[str]:
    first_spellings: dict[str, str] = {}
    for labels in lists:
        for label in labels:
            first_spellings.setdefault(fold(label), label)
    return list(first_spellings.values())[:limit]


def is_kept_type(entity_type: str) -> bool:
    return fold(entity_type) in map(fold, settings.CREWKEEP_ENTITY_TYPES)


def _clean_text(text: str) -> str:
    text = storable(text).replace("\r\n", "\n").strip()
    if len(text) > settings.CREWKEEP_MAX_FACT_CHARS:
        raise TooLarge(
            f"A fact can have at most {settings.CREWKEEP_MAX_FACT_CHARS} characters, and this has {len(text)}. "
            "Split it, or raise CREWKEEP_MAX_FACT_CHARS."
        )
    if not words(text):
        raise InvalidInput("There is nothing to remember: the text is empty.")
    return text


def _clean_labels(labels: Iterable[str], what: str) -> list[str]:
    cleaned = [clean_short_text(label, f"Each {what}") for label in labels]
    names = [name for name in cleaned if name]
    if len(names) > MAX_LABELS:
        raise TooLarge(f"A fact can have at most {MAX_LABELS} {what} labels.")
    return join_labels(names)


def _clean_entity_type(name: str) -> str:
    name = fold(name)
    if name and not is_kept_type(name):
        allowed = ", ".join(settings.CREWKEEP_ENTITY_TYPES)
        raise InvalidInput(f"Entities of type {name!r} are not kept. CREWKEEP_ENTITY_TYPES allows {allowed}.")
    return name
