"""Whether a user really said what a model claims they said.

A statement is supported when every word of it that carries meaning is the user's, and it keeps their yes or no.
Models reword harmlessly more often than they invent, but no rule can tell the two apart. So a loose rewording is not
trusted and not lost either: the user's own sentence is kept in its place.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from memory.chats.extracts import sentences
from memory.search.tokens import is_word_pair, normalize, tokenize

MAX_QUOTE_CHARS = 300

CLAUSE_END = re.compile(r"[,;，；、](?!\d)|\b(?:and|but|because|so|although|while|whereas)\b|但是?|而且|因为|所以")
NEGATION = re.compile(
    r"\b(?:no longer|not|no|never|cannot|neither|nor|\w+n['’]t|dislikes?|hates?)\b"
    r"|不再|不(?![错过仅但少])|没有?|从未|讨厌"
)
# What turns "I" into a statement about the user, and says nothing else.
FRAMING = re.compile(
    r"\b(?:user|named?|called|currently|now|also|just|really|anymore|please|remember|likes?|loves?|prefers?|enjoys?"
    r"|both|plus|as well|i['’](?:m|ve|d|ll))\b"
    r"|以及|并且|用户|本人|名字|姓名|目前|现在|已经|喜欢|偏好|一[名个位]|[我他她们的是了在有叫为于很也请和与]"
)
# A supposition, or a question about oneself, states nothing.
SUPPOSITION = re.compile(r"^\W*(?:if|what if|suppose|supposing|imagine|assuming)\b|如果|假如|假设|要是|万一")
DOUBT = re.compile(
    r"^\W*(?:(?:am|do|did|have|was|are|were) (?:i|we)|(?:is|are|was|does|did) (?:my|our))\b|是不是|是否|吗"
)
QUESTION = re.compile(
    r"\?$|^\W*(?:who|what|when|where|which|why|how|can|could|should|will|would|do|does|is|are)\b"
    r"|哪|什么|怎么|多少|谁|[吗呢]$"
)
FIGURE = re.compile(r"\d|^[零一二两三四五六七八九十百千万]$")
HAN_PAIR = re.compile("[\u3400-\u9fff]{2}")


@dataclass(frozen=True)
class Clause:
    terms: frozenset[str]
    is_negative: bool
    sentence: str


def supported_text(statement: str, *, said: str, asked: str = "") -> str | None:
    """The text to keep: the statement, the user's own sentence, or None.

    `asked` is what the user was replying to. Its questions may name the subject, as when "4417" answers "What is your
    locker number?", but never supply a figure.
    """
    evidence = _stated(said)
    own = {term for clause in evidence for term in clause.terms}
    claims = _clauses(statement)
    claimed = {term for claim in claims for term in claim.terms}
    lent = {term for question in sentences(asked) if _is_question(question) for term in _terms(question)}
    missing = claimed - own
    if not claimed & own or any(FIGURE.search(term) for term in missing):
        return None
    if not all(_agrees(claim, evidence) for claim in claims):
        return None
    if not missing or (missing <= lent and (claimed & own) - lent):
        return statement
    return _own_sentence(claimed, evidence)


def may_be_same(first: str, second: str) -> bool:
    """Whatever a model says, two statements differ if their figures do, or if only one of them is negative."""

    def marks(text: str) -> tuple[bool, set[str]]:
        return bool(NEGATION.search(normalize(text))), _figures(text)

    return marks(first) == marks(second)


def says_the_same(statement: str, sources: Sequence[str]) -> bool:
    """Whether one statement can stand for several: it adds nothing to them, and drops nothing from any."""
    return supported_text(statement, said="\n".join(sources)) == statement and all(
        _terms(source) <= _terms(statement) for source in sources
    )


def _figures(text: str) -> set[str]:
    return {term for term in _terms(text) if FIGURE.search(term)}


def _stated(text: str) -> list[Clause]:
    return [clause for sentence in sentences(text) for clause in _clauses(sentence, only_stated=True)]


def _clauses(sentence: str, *, only_stated: bool = False) -> list[Clause]:
    clauses = []
    for text in CLAUSE_END.split(normalize(sentence)):
        if only_stated and (SUPPOSITION.search(text) or DOUBT.search(text)):
            break  # The rest of the sentence hangs on it.
        if terms := _terms(text):
            clauses.append(Clause(terms, bool(NEGATION.search(text)), sentence))
    return clauses


def _terms(text: str) -> frozenset[str]:
    terms = tokenize(FRAMING.sub(" ", NEGATION.sub(" ", normalize(text))))
    return frozenset(term for term in terms if not is_word_pair(term) and not HAN_PAIR.fullmatch(term))


def _agrees(claim: Clause, evidence: list[Clause]) -> bool:
    """Whether the user's closest words have the same sign. "Not" changes little in a sentence but its meaning."""
    closest = max(len(claim.terms & clause.terms) for clause in evidence)
    return any(
        clause.is_negative == claim.is_negative for clause in evidence if len(claim.terms & clause.terms) == closest
    )


def _own_sentence(claimed: set[str], evidence: list[Clause]) -> str | None:
    closest = max(evidence, key=lambda clause: len(claimed & clause.terms))
    is_same_matter = 2 * len(claimed & closest.terms) >= min(len(claimed), len(closest.terms))
    is_quotable = len(closest.sentence) <= MAX_QUOTE_CHARS and not _is_question(closest.sentence)
    return closest.sentence if is_same_matter and is_quotable else None


def _is_question(sentence: str) -> bool:
    return bool(QUESTION.search(normalize(sentence)))
