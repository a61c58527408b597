"""The clauses for a question, which may lean on the questions before it. No model is asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from django.contrib.auth.models import User

from memory.knowledge.named import is_lookup
from memory.knowledge.parsing.references import named_clauses
from memory.knowledge.retrieval import Hit, search
from memory.text import is_chinese
from pipelines.assistant.closeness import is_close, is_looked_up, is_outdone, shared_words, subject_words

# "And for part-timers?", "那兼职员工呢？"
CONTINUES = re.compile(
    r"^\W*(?:(?:ok(?:ay)?|thanks)\W+)?(?:and|but|or|also|same|then|(?:what|how) (?:about|if))\b"
    r"|^\W*(?:那|还有|如果是|要是|换成)",
    re.IGNORECASE,
)
# "Does it carry over?", "Why?". These and the fragments also occur in questions that stand alone.
POINTS_BACK = re.compile(
    r"\b(?:it|that|this|these|those|they|them)\b|它|这[个种些样]|上述|^\W*(?:why|为什么)\W*$", re.IGNORECASE
)
# "For interns?", "实习生呢？"
FRAGMENT = re.compile(r"^\W*for\b|呢\W*$", re.IGNORECASE)
# A question with more words of its own than this names its subject itself. Chinese has about two pairs to a word.
MAX_OWN_WORDS = 3
MAX_OWN_PAIRS = 8
CANDIDATES = 50
# What the follow-up adds must outweigh the longer question before it, or the old answer would come back.
OWN_WEIGHT = 0.7
# Whether the documents cover a question is decided by this many of the best clauses.
JUDGED = 3


@dataclass(frozen=True)
class Match:
    hit: Hit
    is_close: bool


def find_clauses(
    *, user: User, question: str, earlier: Sequence[str], limit: int, as_of: date | None = None
) -> list[Match]:
    """Best first. `earlier` has the conversation's last questions, oldest first."""
    topic = _topic(earlier) if is_follow_up(question) else ""
    query = f"{question}\n{topic}".strip()
    find = partial(search, user=user, as_of=as_of)
    if topic:
        alone = find(question, limit=CANDIDATES)
        hits = _merged(find(query, limit=CANDIDATES), alone)[:limit]
        judged = [is_close(query, hit, hits) and _bears_on_follow_up(question, hit, alone) for hit in hits[:JUDGED]]
    else:
        hits = find(query, limit=limit)
        judge = is_looked_up if is_lookup(query) else is_close
        judged = [judge(query, hit, hits) for hit in hits[:JUDGED]]
    if topic or is_lookup(query):
        # The ranking knows more than the test of closeness, so whatever it puts above a close clause counts as close.
        last = max((rank for rank, verdict in enumerate(judged, start=1) if verdict), default=0)
        return [Match(hit, rank <= last) for rank, hit in enumerate(hits, start=1)]
    return [Match(hit, any(judged) and not is_outdone(query, hit, hits[0])) for hit in hits]


def is_follow_up(question: str) -> bool:
    if CONTINUES.search(question):
        return True
    is_short = len(subject_words(question)) <= (MAX_OWN_PAIRS if is_chinese(question) else MAX_OWN_WORDS)
    has_cue = bool(POINTS_BACK.search(question) or FRAGMENT.search(question))
    return is_short and has_cue and not named_clauses(question)


def _topic(earlier: Sequence[str]) -> str:
    """The last question that stood on its own."""
    return next((question for question in reversed(earlier) if not is_follow_up(question)), " ".join(earlier))


def _bears_on_follow_up(question: str, hit: Hit, alone: list[Hit]) -> bool:
    """The earlier question makes its own clauses look close, even if the follow-up turns to another subject."""
    if POINTS_BACK.search(question) or not subject_words(question) or shared_words(question, hit):
        return True
    return any(is_close(question, own, alone) for own in alone if own.clause_id == hit.clause_id)


def _merged(together: list[Hit], alone: list[Hit]) -> list[Hit]:
    """The hits for a follow-up with its topic, and those for the follow-up alone."""
    alone = [hit for hit in alone if hit.coverage or hit.named]
    scores = {hit.clause_id: hit.score / together[0].score for hit in together}
    for hit in alone:
        scores[hit.clause_id] = scores.get(hit.clause_id, 0) + OWN_WEIGHT * hit.score / alone[0].score
    hits = {hit.clause_id: hit for hit in (*alone, *together)}
    return sorted(hits.values(), key=lambda hit: -scores[hit.clause_id])
