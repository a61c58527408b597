"""Ties what a model proposes to the user's own words.

The model only points at a statement. Its wording is kept if code can see that it is that statement in the third
person, and otherwise the user's own words are. So a model can be neither too clever nor wrong: "I gave up coffee" is
stored as such, whether it was proposed as "no longer drinks coffee" or as "drinks coffee".
"""

import calendar
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from typing import Any

from dateutil.relativedelta import relativedelta
from django.conf import settings

from memory.chats.summaries import sentences
from memory.entities import SELF, Relation, is_named_in
from memory.errors import InvalidInput
from memory.facts.encoding import MAX_LABELS, clean_relation, is_kept_type
from memory.models import Fact, FactType
from memory.models.facts import NAME_LENGTH
from memory.search.tokens import simplified
from memory.search.wording import words
from memory.secrets import find_secret
from memory.text import fold
from pipelines.learning.prompts import Proposal, read_relation
from pipelines.learning.statements import ME, QUESTION, Statement, is_same, statements_in, terms_of

# MERGED pipelines.learning.grounding: Resolves "tomorrow" and 下周 against the day on which they were said, so that a fact means the same later.


DAYS = {"day after tomorrow": 2, "day before yesterday": -2, "tomorrow": 1, "yesterday": -1, "today": 0, "tonight": 0}
DAYS |= {"大后天": 3, "后天": 2, "前天": -2, "明天": 1, "昨天": -1, "今天": 0}
STEPS = {"next": 1, "last": -1, "this": 0, "下": 1, "明": 1, "上": -1, "去": -1, "这": 0, "本": 0, "今": 0}
UNITS = {"天": "day", "周": "week", "星期": "week", "月": "month", "年": "year"}
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
COUNTS = dict(zip(["a", "two", "three", "four", "five", "six"], range(1, 7), strict=True))
COUNTS |= dict(zip("一两三四五六七八九十", range(1, 11), strict=True))

_COUNT = rf"\d{{1,3}}|{'|'.join(COUNTS)}"
NAMED = re.compile(rf"(?<![a-z])(?:{'|'.join(DAYS)})(?![a-z])")
STEPPED = re.compile(
    rf"(?<!the )\b(next|last|this) (week|month|year|{'|'.join(WEEKDAYS)})\b"
    r"|(?<![上下])([上下这本])个?(?:(周|星期)([一二三四五六日天])?|(月))|(?<![过失])([明去今])(年)"
)
COUNTED = re.compile(
    rf"\bin ({_COUNT}) (day|week|month|year)s?\b|\b({_COUNT}) (day|week|month|year)s? (ago)\b"
    rf"|(?<![\d十])({_COUNT})个?(天|周|星期|(?<=个)月|年)以?([前后])"
)


@dataclass(frozen=True)
class Resolved:
    # Where its words end in the text.
    end: int
    first: date
    last: date
    label: str


def with_dates(text: str, *, said_on: date) -> str:
    """The text with the date after each relative one: "I fly tomorrow (2027-01-01)"."""
    for each in sorted(_resolve(text, said_on), key=lambda each: -each.end):
        text = f"{text[: each.end]} ({each.label}){text[each.end :]}"
    return text


def names_day(text: str, day: date, *, said_on: date) -> bool:
    """Whether the text speaks of this day, or of its month or year. A period also names the day after it."""
    if any(each.first <= day <= each.last + timedelta(days=1) for each in _resolve(text, said_on)):
        return True
    months = f"{calendar.month_name[day.month]}|{calendar.month_abbr[day.month]}|{WEEKDAYS[day.weekday()]}"
    is_near = abs((day - said_on).days) <= 366
    in_words = is_near and re.search(rf"\b(?:{months})\b|(?<!\d){day.month}月", text, re.IGNORECASE)
    return bool(in_words or re.search(rf"(?<!\d){day.year}(?!\d)", text))


def _resolve(text: str, today: date) -> Iterator[Resolved]:
    # Both keep each character in its place.
    written, text = text, "".join(character.lower()[0] for character in simplified(text))
    for match in NAMED.finditer(text):
        # A capital inside a sentence makes a name, as in "USA Today".
        if re.fullmatch(r"\w [A-Z]", written[max(match.start() - 2, 0) : match.start() + 1]):
            continue
        yield _period(match.end(), today + timedelta(days=DAYS[match[0]]), "day")
    for match in STEPPED.finditer(text):
        word, unit, *weekday = filter(None, match.groups())
        if unit in WEEKDAYS:
            yield _english_weekday(match.end(), today, STEPS[word], WEEKDAYS.index(unit))
        elif weekday:
            days = min("一二三四五六日天".index(weekday[0]), 6) - today.weekday()
            yield _period(match.end(), today + timedelta(weeks=STEPS[word], days=days), "day")
        else:
            unit = UNITS.get(unit, unit)
            yield _period(match.end(), _shifted(today, STEPS[word], unit), unit)
    for match in COUNTED.finditer(text):
        count, unit, *direction = filter(None, match.groups())
        # "I read it in two days" and "three years after I joined" count from no particular day.
        if not direction and not re.search(r"\b(?:will|am|is|starts?|leaves?|ends?|moves?)\b|'ll|'m", text):
            continue
        steps = (COUNTS.get(count) or int(count)) * (-1 if direction in (["ago"], ["前"]) else 1)
        unit = UNITS.get(unit, unit)
        yield _period(match.end(), _shifted(today, steps, unit), "day" if unit == "week" else unit)


def _english_weekday(end: int, today: date, step: int, weekday: int) -> Resolved:
    """To some, "next Friday" is the coming one, and to others that of next week. Where those differ, both are given."""
    by_week = today + timedelta(weeks=step, days=weekday - today.weekday())
    sign = step or 1
    nearest = today + timedelta(days=sign * ((sign * (weekday - today.weekday())) % 7 or 7 * abs(step)))
    days = sorted({by_week, nearest})
    return Resolved(end, days[0], days[-1], " or ".join(map(str, days)))


def _shifted(day: date, steps: int, unit: str) -> date:
    return day + relativedelta(**{f"{unit}s": steps})  # type: ignore[arg-type]


def _period(end: int, day: date, unit: str) -> Resolved:
    monday = day - timedelta(days=day.weekday())
    first = {"day": day, "week": monday, "month": day.replace(day=1), "year": day.replace(month=1, day=1)}[unit]
    last = _shifted(first, 1, unit) - timedelta(days=1)
    labels = {"day": f"{first}", "week": f"{first} – {last}", "month": f"{first:%Y-%m}", "year": f"{first.year}"}
    return Resolved(end, first, last, labels[unit])


# MERGED pipelines.learning.grounding: Ties what a model proposes to the user's own words.
#
# The model only points at a statement. Its wording is kept if code can see that it is that statement in the third
# person, and otherwise the user's own words are. So a model can be neither too clever nor wrong: "I gave up coffee" is
# stored as such, whether it was proposed as "no longer drinks coffee" or as "drinks coffee".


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
    if same := next((reading for reading in readings if is_same(reading.text, claim.text)), None):
        return same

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
    """A key replaces its holder, so somebody else's fact has a key of its own, and the past has none."""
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
