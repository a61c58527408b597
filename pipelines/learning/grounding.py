"""Ties what a model proposes to the user's own words.

The model only points at a statement. Its wording is kept if code can see that it is that statement in the third
person, and otherwise the user's own words are. So a model can be neither too clever nor wrong: "I gave up coffee" is
stored as such, whether it was proposed as "no longer drinks coffee" or as "drinks coffee".
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from typing import Any

from django.conf import settings

from memory.chats.extracts import sentences
from memory.errors import InvalidInput
from memory.facts.encoding import MAX_LABELS, clean_relation, fold
from memory.facts.entities import is_named_in
from memory.facts.relations import SELF, Relation
from memory.facts.secrets import find_secret
from memory.models import Fact
from memory.models.facts import NAME_LENGTH
from pipelines.learning.dates import with_dates
from pipelines.learning.proposals import Proposal, read_relation
from pipelines.learning.statements import ME, QUESTION, Statement, follows, is_same, statements_in, terms_of

FIGURE = re.compile(r"\d|^[零一二两三四五六七八九十百千万]$")


class Reason(Enum):
    INVALID = "it is empty or too long"
    SECRET = "it looks like a secret"
    ENTITY_TYPE = "entities of that type are not kept"
    RECALLED = "it is known already, and the user did not say it again"
    UNSUPPORTED = "the user did not say it"
    ENTITY = "the user did not name that entity"
    RELATION = "the user did not state that relation"
    MALFORMED_RELATION = "a relation needs a subject, a predicate and an object"


class Refused(InvalidInput):
    """It quotes nothing, because what was refused must not be kept in the reason either."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(f"Not remembered, because {reason.value}.")
        self.reason = reason


@dataclass(frozen=True)
class Grounded:
    text: str
    statement: Statement
    # The fields for `remember`.
    details: dict[str, Any]
    # Whether the model may be believed on what it replaces. One that gets a figure wrong has misread the message.
    is_understood: bool
    # Why some of its entities and relations were left out.
    refusals: list[Reason] = field(default_factory=list)


def ground(proposal: Proposal, *, said: str, said_on: date, asked: str = "", recalled: Sequence[Fact] = ()) -> Grounded:
    """What may be kept of a proposal. `said` is the user's message, and `asked` what it replied to."""
    if not proposal.text:
        raise Refused(Reason.INVALID)
    if find_secret(f"{proposal.key or ''}: {proposal.text}"):
        raise Refused(Reason.SECRET)
    statement = find_statement(proposal.text, said=said, quote=proposal.quote or "")
    is_verified = statement is not None and _is_verified(proposal.text, statement, asked)
    # A known fact counts again only if the user said it again. Otherwise memory would keep confirming itself.
    is_echo = not is_verified and any(is_same(fact.text, proposal.text) for fact in recalled)
    if is_echo and not (statement and statement.is_correction):
        raise Refused(Reason.RECALLED)
    if statement is None:
        raise Refused(Reason.UNSUPPORTED)
    text = with_dates(proposal.text if is_verified else statement.text, said_on=said_on)
    if len(text) > settings.CREWKEEP_MAX_FACT_CHARS:
        raise Refused(Reason.INVALID)
    if find_secret(statement.text):
        raise Refused(Reason.SECRET)

    figures = {term for term in terms_of(proposal.text) if FIGURE.search(term)}
    is_understood = figures <= terms_of(text)
    names, refusals = _names(proposal, statement, text)
    details = proposal.details() | names | _reading(proposal, statement, is_understood=is_understood)
    return Grounded(text, statement, details, is_understood, refusals)


def find_statement(wording: str, *, said: str, quote: str = "") -> Statement | None:
    """The user's statement that a wording comes from. A correction counts even if they share no word."""
    claimed = Statement(wording).terms

    def closeness(statement: Statement) -> tuple[bool, bool, int, bool]:
        is_quoted = bool(quote) and (quote.rstrip(".。") in statement.text or statement.text in quote)
        corrects = statement.is_correction and statement.is_personal
        return statement.says(wording), is_quoted, len(claimed & statement.terms), corrects

    closest = max(statements_in(said), key=closeness, default=None)
    return closest if closest and any(closeness(closest)) else None


def is_in_users_words(text: str, *, said: str) -> bool:
    """Whether the text holds no word that the user did not state."""
    stated = {term for statement in statements_in(said) for term in terms_of(statement.text)}
    return bool(terms_of(text)) and terms_of(text) <= stated


def _is_verified(wording: str, statement: Statement, asked: str) -> bool:
    """A bare reply, such as "4417" to "What is your locker number?", may borrow the question's words, but no figure."""
    if statement.says(wording):
        return True
    lent = {term for line in sentences(asked) if QUESTION.search(line) for term in terms_of(line)}
    lent = {term for term in lent if not FIGURE.search(term)}
    own, claimed = terms_of(statement.text), terms_of(wording)
    is_bare = not (statement.is_personal or statement.about or statement.denied or Statement(wording).denied)
    return is_bare and bool(own - lent) and own < claimed <= own | lent


def _reading(proposal: Proposal, statement: Statement, *, is_understood: bool) -> dict[str, Any]:
    """A key replaces its holder, so somebody else's fact has a key of its own, and the past has none."""
    claimed = proposal.about or ""
    is_named = claimed and not ME.fullmatch(claimed.removeprefix("the ")) and is_named_in(claimed, statement.text)
    about = statement.about or (claimed if is_named else "")
    is_past = statement.is_past or (bool(proposal.past) and not statement.is_correction)
    key = proposal.key if is_understood and not is_past else None
    if key and about and fold(about) not in key:
        key = f"{fold(about)}:{key}"
    return {"quote": statement.text, "about": about, "is_past": is_past, "key": key or ""}


def _names(proposal: Proposal, statement: Statement, text: str) -> tuple[dict[str, Any], list[Reason]]:
    if proposal.entity_type and not _is_kept_type(proposal.entity_type):
        raise Refused(Reason.ENTITY_TYPE)
    names = [each.get("name") if isinstance(each, dict) else each for each in proposal.entities]
    entities = [name for name in names if isinstance(name, str) and _is_name(name, text)][:MAX_LABELS]
    refusals = [Reason.ENTITY] * (len(proposal.entities) - len(entities))
    fields: dict[str, Any] = {"entities": entities, "relations": []}
    for value in proposal.relations[:MAX_LABELS]:
        try:
            fields["relations"].append(_relation(value, Statement(text) if statement.says(text) else statement))
        except Refused as refusal:
            refusals.append(refusal.reason)
    return fields, refusals


def _relation(value: Any, statement: Statement) -> Relation:
    """Its three parts must stand in the statement in their order, and no denial among them."""
    relation = read_relation(value)
    if relation is None:
        raise Refused(Reason.MALFORMED_RELATION)
    if not all(_is_kept_type(type) for type in (relation.subject_type, relation.object_type) if type):
        raise Refused(Reason.ENTITY_TYPE)
    try:
        relation = clean_relation(relation)
    except InvalidInput:
        raise Refused(Reason.MALFORMED_RELATION) from None
    if not all(is_named_in(name, statement.text) for name in relation.names):
        raise Refused(Reason.ENTITY)
    claim = Statement(f"{relation.subject} {relation.predicate} {relation.object}")
    is_of_user = SELF not in (relation.subject, relation.object) or (statement.is_personal and not statement.about)
    is_stated = follows(claim.text, statement.text) and claim.denied == statement.denied and not statement.is_past
    if not (is_of_user and is_stated):
        raise Refused(Reason.RELATION)
    return relation


def _is_name(name: str, text: str) -> bool:
    return len(name) <= NAME_LENGTH and not ME.fullmatch(name) and is_named_in(name, text)


def _is_kept_type(name: str) -> bool:
    return fold(name) in map(fold, settings.CREWKEEP_ENTITY_TYPES)
