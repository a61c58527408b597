"""A query in the forms that ranking needs: its terms, its vector, and the people that it names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from memory.errors import InvalidInput, TooLarge
from memory.recall.terms import terms_of
from memory.resting import is_resting, rest
from memory.search.embedders import EmbedderError, get_embedder
from memory.search.vectors import Vectors
from memory.text import is_chinese, storable

MAX_QUERY_LENGTH = 20_000


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    terms: list[str]
    vector: Vectors | None
    # The speakers that it names, in the order in which it does.
    speakers: list[str]


def clean_query(text: str) -> str:
    text = storable(text).strip()
    if not text:
        raise InvalidInput("The query is empty. Say what to recall.")
    if len(text) > MAX_QUERY_LENGTH:
        raise TooLarge(f"A query can have at most {MAX_QUERY_LENGTH} characters, and this has {len(text)}.")
    return text


def read_query(text: str, *, speakers: Iterable[str] = ()) -> Query:
    """People do not say their own name, so a question about "Ann's dog" is searched as one about "my dog"."""
    namings = sorted((naming.start(), speaker, naming.re) for speaker in speakers if (naming := _naming(speaker, text)))
    in_first_person = without_names = text
    for _, _, name in namings:
        in_first_person = name.sub(_first_person, in_first_person)
        without_names = name.sub(" ", without_names)
    return Query(text, terms_of(without_names), _embed(in_first_person), [speaker for _, speaker, _ in namings])


def _naming(speaker: str, text: str) -> re.Match[str] | None:
    first_name = speaker.partition(" ")[0]
    if len(first_name) < 2 or first_name.lower() not in text.lower():
        return None
    # Capitals tell Mark from "mark", unless the asker uses none.
    flags = re.ASCII | (re.IGNORECASE if text.islower() else 0)
    return re.search(rf"(?<!\w)(?:{re.escape(speaker)}|{re.escape(first_name)})(['’]s)?(?!\w)", text, flags)


def _first_person(naming: re.Match[str]) -> str:
    if is_chinese(naming.string):
        return "我"
    return "my" if naming[1] else "I"


def _embed(text: str) -> Vectors | None:
    embedder = get_embedder()
    if embedder is None or is_resting(embedder.name):
        return None
    try:
        return embedder.embed_query(text) if embedder.understands(text) else None
    except EmbedderError as error:
        rest(embedder.name, f"Recalling by keywords alone. {error}")
        return None
