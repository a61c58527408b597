"""Checks what a caller states and puts it into the one form that is stored."""

import unicodedata
from collections.abc import Iterable
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from memory.errors import InvalidInput, TooLarge
from memory.facts.secrets import find_secret
from memory.facts.wording import fingerprint, words
from memory.models import Fact, FactType
from memory.models.facts import NAME_LENGTH
from memory.text import storable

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
    importance: float = 0.5,
    pinned: bool = False,
    at: datetime | None = None,
    expires_at: datetime | None = None,
) -> Fact:
    """An unsaved fact that belongs to nobody yet."""
    text = _clean_text(text)
    at = at or timezone.now()
    if not 0 <= importance <= 1:
        raise InvalidInput(f"Importance must be between 0 and 1, not {importance}.")
    if expires_at and expires_at <= at:
        raise InvalidInput(f"The fact would expire at {expires_at.isoformat()}, before it holds at {at.isoformat()}.")
    fact = Fact(
        text=text,
        fingerprint=fingerprint(text),
        key=fold(_clean_name(key, "A key")),
        scope=clean_scope(scope),
        type=clean_type(type),
        categories=_clean_labels(map(fold, categories), "category"),
        entities=_clean_labels(entities, "entity"),
        entity_type=_clean_entity_type(entity_type),
        importance=importance,
        pinned=pinned,
        valid_from=at,
        stated_at=at,
        expires_at=expires_at,
    )
    # With its key in front, because "wifi_password" makes a secret of "hunter2".
    refuse_secret(text, f"{fact.key}: {text}", *fact.categories, *fact.entities)
    return fact


def refuse_secret(*texts: str) -> None:
    for text in texts:
        if secret := find_secret(text):
            raise InvalidInput(f"This looks like {secret}, and secrets are not remembered. Leave the secret out.")


def clean_scope(scope: str) -> str:
    segments = [segment.strip() for segment in storable(scope).split("/") if segment.strip()]
    if {".", ".."} & set(segments):
        raise InvalidInput("A scope is a path such as /projects/apollo, without . or .. in it.")
    return _clean_name("/" + "/".join(segments), "A scope")


def enclosing_scopes(scope: str) -> list[str]:
    """For /a/b these are /, /a and /a/b: scopes match by whole segments, so /user/1 never holds /user/12."""
    segments = scope.rstrip("/").split("/")
    return ["/".join(segments[:end]) or "/" for end in range(1, len(segments) + 1)]


def clean_type(name: str) -> str:
    name = fold(name).replace(" ", "_").replace("-", "_")
    if name not in FactType.values:
        raise InvalidInput(f"There is no type of fact named {name!r}. Use one of {', '.join(FactType.values)}.")
    return name


def fold(label: str) -> str:
    """The form in which keys, categories and entities are compared."""
    return " ".join(unicodedata.normalize("NFKC", storable(label)).casefold().split())


def join_labels(*lists: Iterable[str]) -> list[str]:
    first_spellings: dict[str, str] = {}
    for labels in lists:
        for label in labels:
            first_spellings.setdefault(fold(label), label)
    return list(first_spellings.values())[:MAX_LABELS]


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


def _clean_name(name: str, what: str) -> str:
    name = " ".join(storable(name).split())
    if max(len(name), len(fold(name))) > NAME_LENGTH:
        raise TooLarge(f"{what} can have at most {NAME_LENGTH} characters.")
    return name


def _clean_labels(labels: Iterable[str], what: str) -> list[str]:
    names = [name for label in labels if (name := _clean_name(label, f"Each {what}"))]
    if len(names) > MAX_LABELS:
        raise TooLarge(f"A fact can have at most {MAX_LABELS} {what} labels.")
    return join_labels(names)


def _clean_entity_type(name: str) -> str:
    name = fold(name)
    if name and name not in map(fold, settings.CREWKEEP_ENTITY_TYPES):
        allowed = ", ".join(settings.CREWKEEP_ENTITY_TYPES)
        raise InvalidInput(f"Entities of type {name!r} are not kept. CREWKEEP_ENTITY_TYPES allows {allowed}.")
    return name
