"""How a new statement stands to the stored facts: which it repeats, and which it ends.

Code settles the plain cases and sets the bounds, and a model is asked about the rest. Whatever the model says, a fact
about one person never ends a fact about another, and how things were never ends how they are.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User

from memory.entities import is_named_in
from memory.facts.remembering import close_facts
from memory.models import Fact
from memory.search.embedders import embedding_each_query_once
from memory.search.wording import fingerprint
from pipelines.learning.episodes import is_episode
from pipelines.learning.prompts import ask_for_object, numbered
from pipelines.learning.statements import RELATIVE, Statement, is_same, terms_of
from pipelines.llm import chat

MAX_CANDIDATES = 10
# For a small model: the similarity from which a change is about the same matter, and topics that its prompt teaches.
SAME_MATTER = 0.55
ONE_AT_A_TIME = frozenset({"home", "workplace", "job"})
SLOT = re.compile(r"((?:I|My|The user)\b.*? (?=[A-Z\d])|(?:我|用户)(?:住在|的.+?是))")
FIGURE = re.compile(r"\d|^[零一二两三四五六七八九十百千万]$")
OWNED = re.compile(r"\b(?:my|user's) (?:new )?(\w+)")


@dataclass(frozen=True)
class Verdict:
    repeats: Fact | None = None
    contradicts: tuple[Fact, ...] = ()

    @property
    def relative(self) -> Fact | None:
        """The fact whose place the statement takes. An agent's note has none to give: the user's word outranks it."""
        facts = [self.repeats, *self.contradicts]
        return next((fact for fact in facts if fact and not is_episode(fact.scope)), None)

    def placement(self, about: str) -> dict[str, Any]:
        """The versions of a fact share their scope and key, whatever the model calls them this time."""
        if self.relative is None:
            return {}
        shares_key = self.relative.key and self.relative.about == about
        return {"scope": self.relative.scope} | ({"key": self.relative.key} if shares_key else {})


@embedding_each_query_once()
def judge(
    *,
    user: User,
    text: str,
    about: str = "",
    scope: str | None = None,
    replaced: Sequence[Fact] = (),
    suspected: Sequence[Fact] = (),
    topics: Sequence[str] = (),
) -> Verdict:
    """`replaced` are facts that it is known to end, and `suspected` those to ask about. A scope limits the rest."""
    new = Statement(text, about)
    candidates = [fact for fact in _candidates(user, text) if scope in (None, fact.scope)]
    plain = _plain_verdict(new, candidates)
    if plain.repeats:
        return plain
    ended = [*plain.contradicts, *replaced]
    repeats = None
    if chat.capacity().is_small:
        close = {near.fact for near in close_facts(user=user, text=text, threshold=SAME_MATTER)}
        by_topic = [fact for fact in candidates if _ended_by_topic(new, topics, fact, is_close=fact in close)]
        ended = ended or by_topic[:1]
    else:
        doubtful = [near.fact for near in close_facts(user=user, text=text) if near.fact in candidates]
        doubtful += [] if ended else [fact for fact in candidates if _reverses(new, Statement(fact.text))]
        asked = _ask(new, [fact for fact in dict.fromkeys([*suspected, *doubtful]) if fact not in ended])
        ended, repeats = [*ended, *asked.contradicts], asked.repeats
    return Verdict(repeats, tuple(fact for fact in dict.fromkeys(ended) if may_end(new, fact)))


def plain_verdict(*, user: User, text: str) -> Verdict:
    """What can be told without a model."""
    return _plain_verdict(Statement(text), _candidates(user, text))


def may_end(new: Statement, fact: Fact) -> bool:
    old = Statement(fact.text, fact.about)
    if new.is_past and not _reverses(new, old):
        return False
    if new.about.casefold() == old.about.casefold():
        return True
    relatives = [each for each in (new, old) if RELATIVE.match(each.text)]
    if relatives:
        # Anna may be "my sister".
        return len(relatives) == 1 and bool(new.about and old.about)
    if is_named_in(new.about, old.text) or is_named_in(old.about, new.text):
        return True
    # "Lena manages Apollo" may end "Tom manages Apollo". Only "Lena took over Apollo" may end "I manage Apollo".
    shares_a_name = any(is_named_in(name, new.text) for name in (*old.names, *fact.entities))
    is_of_others = bool(old.about) and not new.is_personal
    return shares_a_name and (is_of_others or new.is_change)


def may_be_same(first: str, second: str) -> bool:
    """Whatever a model says, two statements differ if their figures, their sign, their time or their subject do."""

    def marks(statement: Statement) -> tuple[Any, ...]:
        figures = set(filter(FIGURE.search, statement.terms))
        return figures, bool(statement.denied), statement.is_past, statement.about.casefold()

    return marks(Statement(first)) == marks(Statement(second))


def _candidates(user: User, text: str) -> list[Fact]:
    """The closest, however far, and the latest: a correction is often worded quite unlike the fact that it ends."""
    same = user.facts.active().filter(fingerprint=fingerprint(text))
    close = close_facts(user=user, text=text, threshold=0, limit=MAX_CANDIDATES)
    latest = user.facts.active().order_by("-stated_at")[:MAX_CANDIDATES]
    return list(dict.fromkeys([*same, *(near.fact for near in close), *latest]))


def _plain_verdict(new: Statement, candidates: Iterable[Fact]) -> Verdict:
    """The same words repeat a fact, and the same words under a denial end it: "I stopped eating meat"."""
    facts = [fact for fact in candidates if not is_episode(fact.scope)]
    for fact in facts:
        if is_same(new.text, fact.text):
            return Verdict(repeats=fact)
    denied = [fact for fact in facts if _is_plain_denial(new, Statement(fact.text))]
    return Verdict(contradicts=tuple(fact for fact in denied if may_end(new, fact)))


def _is_plain_denial(new: Statement, old: Statement) -> bool:
    is_of_same_person = new.is_personal == old.is_personal and new.about == old.about
    return is_of_same_person and new.ordered_terms == old.ordered_terms and _reverses(new, old)


def _reverses(new: Statement, old: Statement) -> bool:
    """Whether one of the two denies something that the other names."""
    if bool(new.denied) == bool(old.denied):
        return False
    return new.denied <= old.terms if new.denied else old.denied <= new.terms


def _ended_by_topic(new: Statement, topics: Sequence[str], fact: Fact, *, is_close: bool) -> bool:
    """A small model says yes to any contradiction, but can name a topic. The user's words must then show a change."""
    old = Statement(fact.text)
    matter, old_matter = terms_of(" ".join(topics)), terms_of(" ".join(fact.categories))
    is_same_matter = matter & (old_matter | old.terms) or old_matter & new.terms or _repeats_most_of(new, old)
    is_of_another = new.denied and not new.denied & old.terms
    is_new_value = new.is_change and not is_of_another and bool(is_same_matter or is_close)
    is_denied = new.is_correction and _reverses(new, old)
    has_one_value = bool(ONE_AT_A_TIME & {*topics, *fact.categories})
    is_replaced = is_new_value or is_denied or _fills_same_slot(new, old, has_one_value)
    return is_replaced and not fact.is_past and may_end(new, fact)


def _repeats_most_of(new: Statement, old: Statement) -> bool:
    """As "Lena took over Apollo from Tom" does of "Tom manages Apollo". "My manager" alone is enough."""
    owned = set(OWNED.findall(new.text.lower())) & set(OWNED.findall(old.text.lower()))
    return bool(owned) or 2 * len(new.terms & old.terms) > len(old.terms)


def _fills_same_slot(new: Statement, old: Statement, has_one_value: bool) -> bool:
    """The same words lead to another name or figure, as in "My locker is 5520" and "I live in York"."""
    ours, theirs = SLOT.match(new.text), SLOT.match(old.text)
    if not (ours and theirs and is_same(ours[1], theirs[1])) or new.about:
        return False
    return has_one_value or ours[1].endswith((" is ", "是"))


def _ask(new: Statement, facts: list[Fact]) -> Verdict:
    if not facts:
        return Verdict()
    reply = ask_for_object("judge", having={"same", "contradicts"}, text=new.text, facts=facts)
    same = numbered(facts, reply.get("same"))
    # To call a denial the same as what it denies is to say that both are about one matter.
    denied = [fact for fact in same if _reverses(new, Statement(fact.text))]
    contradicts = [*numbered(facts, reply.get("contradicts")), *denied]
    repeats = [
        fact
        for fact in same
        if fact not in contradicts and not is_episode(fact.scope) and may_be_same(new.text, fact.text)
    ]
    return Verdict(repeats=next(iter(repeats), None), contradicts=tuple(contradicts))
