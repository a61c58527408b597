"""Ties what a model proposes to the user's own words.

The model only points at a statement. Its wording is kept if code can see that it is that statement in the third
person, and otherwise the user's own words are. So a model can be neither too clever nor wrong: "I gave up coffee" is
stored as such, whether it was proposed as "no longer drinks coffee" or as "drinks coffee".
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Any

from django.conf import settings

from memory.chats.summaries import sentences
from memory.entities import SELF, Relation, is_named_in
from memory.errors import InvalidInput
from memory.facts.encoding import MAX_LABELS, clean_relation, is_kept_type
from memory.models import Fact, FactType
from memory.models.facts import NAME_LENGTH
from memory.search.wording import words
from memory.secrets import find_secret
from memory.text import fold
from pipelines.learning.dates import with_dates
from pipelines.learning.prompts import Proposal, read_relation
from pipelines.learning.statements import ME, QUESTION, Statement, is_same, statements_in, terms_of

MAX_REPLY_WORDS = 4
OPEN_QUESTION = re.compile(r"^(?!.*\bor\b)(?:what|which|where|who|how)\b|什么|哪|多少|谁", re.IGNORECASE)


class Reason(Enum):
    INVALID = "it is empty or too long"
    SECRET = "it looks like a secret"
    ENTITY_TYPE = "entities of that type are not kept"
    RECALLED = "it is known already, and the user did not say it again"
    UNSUPPORTED = "the user did not say it"
    ENTITY = "the user did not name that entity"
    RELATION = "the user did not state that relation"
    MALFORMED_RELATION = "a relation needs a subject, a predicate and an object"


class Ungrounded(InvalidInput):
    """A refused proposal. The message never quotes it, or the refused text would be stored after all."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(f"Not remembered, because {reason.value}.")
        self.reason = reason


@dataclass(frozen=True)
class Grounded:
    text: str
    statement: Statement
    # The fields for `remember`.
    details: dict[str, Any]
    # Whether the model is believed on what this replaces: it has the user's words, or those show a change of their own.
    is_believed: bool
    # Why some of its entities and relations were left out.
    refusals: list[Reason]


def ground(proposal: Proposal, *, said: str, said_on: date, asked: str = "", recalled: Sequence[Fact] = ()) -> Grounded:
    """What may be kept of a proposal. `said` is the user's message, and `asked` what it replied to."""
    if not proposal.text:
        raise Ungrounded(Reason.INVALID)
    if find_secret(f"{proposal.key or ''}: {proposal.text}"):
        raise Ungrounded(Reason.SECRET)
    reply = _bare_reply(proposal.text, said=said, asked=asked)
    statement = reply or find_statement(proposal.text, said=said, quote=proposal.quote or "")
    is_verified = statement is not None and is_same(proposal.text, statement.text)
    # A known fact counts again only if the user said it again. Otherwise memory would keep confirming itself.
    is_echo = not is_verified and any(is_same(fact.text, proposal.text) for fact in recalled)
    if is_echo and not (reply or (statement and statement.is_correction)):
        raise Ungrounded(Reason.RECALLED)
    if statement is None:
        raise Ungrounded(Reason.UNSUPPORTED)
    text = with_dates(proposal.text if is_verified else statement.text, said_on=said_on)
    if len(text) > settings.CREWKEEP_MAX_FACT_CHARS:
        raise Ungrounded(Reason.INVALID)
    if find_secret(statement.text):
        raise Ungrounded(Reason.SECRET)

    names, refusals = _names(proposal, statement, text)
    details = proposal.details() | names | _reading(proposal, statement)
    is_own_change = statement.is_correction and not (reply or statement.text.startswith(("My ", "我的")))
    return Grounded(text, statement, details, is_verified or is_own_change, refusals)


def find_statement(wording: str, *, said: str, quote: str = "") -> Statement | None:
    """The user's statement that a wording comes from. A correction counts even if they share no word."""
    claim, quote = Statement(wording), quote.rstrip(".。")
    statements = statements_in(said)
    readings = (reading for statement in statements for reading in (statement, *statement.parts()))
    for reading in readings:
        if is_same(reading.text, claim.text):
            return reading

    def closeness(statement: Statement) -> tuple[bool, int, bool]:
        is_quoted = bool(quote) and (quote in statement.text or statement.text.rstrip(".。") in quote)
        shared = len(claim.terms & statement.terms)
        # One word in common with a request, such as "Summarise the Acme contract", shows nothing.
        is_telling = shared > 1 or statement.is_personal or statement.about or statement.is_correction
        return is_quoted, shared if is_telling else 0, statement.is_correction

    closest = max(statements, key=closeness, default=None)
    return closest if closest and any(closeness(closest)) else None


def is_in_users_words(text: str, *, said: str) -> bool:
    """Whether the text holds no word that the user did not state."""
    stated = {term for statement in statements_in(said) for term in terms_of(statement.text)}
    return bool(terms_of(text)) and terms_of(text) <= stated


def _bare_reply(wording: str, *, said: str, asked: str) -> Statement | None:
    """A word or two in reply, such as "4417" or "No", means something only beside its question.

    An open question may lend its words to the fact. One that suggests an answer is kept with the reply.
    """
    question = next((line for line in reversed(sentences(asked)) if QUESTION.search(line)), "")
    reply, claimed, lent = Statement(said.strip()), terms_of(wording), terms_of(question)
    if len(words(said)) > MAX_REPLY_WORDS or reply.is_personal or QUESTION.search(said) or not claimed & lent:
        return None
    own = terms_of(said)
    is_filled_in = OPEN_QUESTION.search(question) and own and own <= claimed <= own | lent
    return Statement(wording if is_filled_in else f"{question} {reply.text}", span=reply.text)


def _reading(proposal: Proposal, statement: Statement) -> dict[str, Any]:
    """The fact's quote, whom it is about, whether it is past, and its key.

    A key replaces the fact that holds it. So a fact about somebody else gets a key of its own, and a past one none.
    """
    claimed = proposal.about or ""
    is_named = claimed and not ME.fullmatch(claimed.removeprefix("the ")) and is_named_in(claimed, statement.text)
    about = statement.about or (claimed if is_named else "")
    is_past = statement.is_past or (bool(proposal.past) and not statement.is_correction)
    key = None if is_past else proposal.key
    if key and about and fold(about) not in key:
        key = f"{fold(about)}:{key}"
    return {"quote": statement.span or statement.text, "about": about, "is_past": is_past, "key": key or ""}


def _names(proposal: Proposal, statement: Statement, text: str) -> tuple[dict[str, Any], list[Reason]]:
    if proposal.entity_type and not is_kept_type(proposal.entity_type):
        # Such a fact is nothing but its entity.
        if proposal.type == FactType.ENTITY:
            raise Ungrounded(Reason.ENTITY_TYPE)
        return {"entity_type": ""}, [Reason.ENTITY_TYPE]
    names = [each.get("name") if isinstance(each, dict) else each for each in proposal.entities[:MAX_LABELS]]
    entities = [name for name in names if isinstance(name, str) and _is_name(name, text)]
    refusals = [Reason.ENTITY] * (len(names) - len(entities))
    relations = []
    for value in proposal.relations[:MAX_LABELS]:
        try:
            relations.append(_relation(value, statement))
        except Ungrounded as refusal:
            refusals.append(refusal.reason)
    return {"entities": entities, "relations": relations}, refusals


def _relation(value: Any, statement: Statement) -> Relation:
    relation = read_relation(value)
    if relation is None:
        raise Ungrounded(Reason.MALFORMED_RELATION)
    if not all(is_kept_type(type) for type in (relation.subject_type, relation.object_type) if type):
        raise Ungrounded(Reason.ENTITY_TYPE)
    try:
        relation = clean_relation(relation)
    except InvalidInput:
        raise Ungrounded(Reason.MALFORMED_RELATION) from None
    if not all(is_named_in(name, statement.text) for name in relation.names):
        raise Ungrounded(Reason.ENTITY)
    is_of_user = SELF not in (relation.subject, relation.object) or (statement.is_personal and not statement.about)
    claim = Statement(f"{relation.subject} {relation.predicate} {relation.object}")
    if statement.is_past or not is_of_user or not any(_begins_with(each, claim) for each in statement.clauses()):
        raise Ungrounded(Reason.RELATION)
    return relation


def _begins_with(clause: Statement, claim: Statement) -> bool:
    """With the same sign and in the same voice: only the order of the words tells who manages whom."""
    is_same_voice = ("by" in words(clause.text)) <= ("by" in words(claim.text))
    start = clause.ordered_terms[: len(claim.ordered_terms)]
    return start == claim.ordered_terms and bool(clause.denied) == bool(claim.denied) and is_same_voice


def _is_name(name: str, text: str) -> bool:
    return len(name) <= NAME_LENGTH and not ME.fullmatch(name) and is_named_in(name, text)
