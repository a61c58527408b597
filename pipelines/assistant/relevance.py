"""The clauses for a question, and which of them are close enough to be about it. No chat model is asked.

A follow-up is searched for together with the question before it. A clause is close if it shares enough words with the
question, or is alike enough by the embedder, on a scale that is measured with sample questions.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from itertools import pairwise

import numpy as np
from django.conf import settings
from django.contrib.auth.models import User

from memory.knowledge.models import Version
from memory.knowledge.numbering import clause_key, named_clauses, wording
from memory.knowledge.retrieval import Hit, is_lookup, search
from memory.search.embedders import Embedder, get_embedder
from memory.search.tokens import is_asking, is_word_pair, is_word_part, tokenize
from memory.text import is_chinese
from pipelines.evidence import Evidence, Row, gather_evidence, row_of_hit
from pipelines.execution import Execution

# Overlap is the share of the question that a clause holds, times the root of the number of words that they share.
# One word in common is often chance, and a long question never has most of its words in one clause.
MIN_OVERLAP = 0.45
# Without spaces, many of a question's terms straddle two words and occur nowhere.
MIN_OVERLAP_UNSPACED = 0.33
MIN_SPELLED_OUT = 0.6
CHINESE_GRAMMAR = re.compile(
    "怎么办|怎么样|怎[么样]|为?什么|如何|多少|多久|多长时间|是否|能否|可以|请问|哪[些里个]?"
    "|[的了吗呢吧啊我你他她它是有在要能会几被把给就都还也和与或谁]"
)
# Likeness is 0 for a rule on another subject, and 1 for one that answers the question. Below this, a clause is
# not close, however many words it shares.
UNLIKE = 0.25
# Two things add to likeness: the words in common, and the best hits being from one document, as chance hits are not.
OVERLAP_WEIGHT = 0.4
AGREEMENT_WEIGHT = 0.4
AGREEING_HITS = 6
ENOUGH = 1.53
# A clause that has nearly all of a question's telling words is about it, whatever the embedder says.
MOST_WORDS = 0.8
# The share of the best hit's score that another hit needs. It needs the second if the best hit has all its shared words
# and more.
MIN_SCORE_SHARE = 0.7
MIN_LESSER_SCORE_SHARE = 0.85
# Every model has its own scale of cosines, which these pairs measure.
ANSWERED = {
    "When do I have to pay my rent?": "The tenant pays on the first day of each month, by bank transfer.",
    "How long do we keep invoices?": "Accounting records must be kept for six years after an audit.",
    "Who signs off what I want to buy?": "A manager approves each purchase order before it is sent.",
    "Can I return a faulty kettle?": "Customers may have a defective product repaired, replaced or refunded.",
    "Where can my guests leave their cars?": "Visitors park in the marked bays behind the building.",
    "My son missed his exam because he was ill. Can he take it again?": "Students who were sick may resit in August.",
    "Do I need a licence to fish in the river?": "Anglers over 13 must hold a rod licence for fresh water.",
    "What happens if I bring a library book back late?": "A fine is charged for each day that a loan is overdue.",
}
ANSWERED_IN_CHINESE = {
    "房租什么时候交？": "承租人应当于每月一日通过银行转账支付租金。",
    "发票要留多久？": "会计凭证应当在审计结束后保存六年。",
    "买东西要谁签字？": "采购订单发出前应当经部门负责人批准。",
    "水壶坏了能退吗？": "商品存在质量问题的，消费者可以要求修理、更换或者退货。",
    "客人的车停哪里？": "来访车辆应当停放在大楼后侧的指定车位。",
    "孩子生病没参加考试，还能再考吗？": "因病缺考的学生可以在八月参加补考。",
    "在河里钓鱼要办证吗？": "年满十三周岁的垂钓者应当持有淡水垂钓许可。",
    "图书馆的书还晚了会怎样？": "逾期未归还的，按日收取滞纳金。",
}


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


def search_for_question(
    execution: Execution, question: str, earlier: Sequence[str], day: date | None
) -> list[Evidence]:
    def find() -> list[Row]:
        limit = settings.CREWKEEP_ANSWER_CLAUSES
        found = find_clauses(user=execution.user, question=question, earlier=earlier, limit=limit, as_of=day)
        return [row_of_hit(match.hit) | {"is_close": match.is_close, "coverage": match.hit.coverage} for match in found]

    return gather_evidence(execution, {"question": question, "earlier": earlier, "as_of": day}, find)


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
        judge = _is_looked_up if is_lookup(query) else is_close
        judged = [judge(query, hit, hits) for hit in hits[:JUDGED]]
    if topic or is_lookup(query):
        # The ranking knows more than the test of closeness, so whatever it puts above a close clause counts as close.
        last = max((rank for rank, verdict in enumerate(judged, start=1) if verdict), default=0)
        return [Match(hit, rank <= last) for rank, hit in enumerate(hits, start=1)]
    return [Match(hit, any(judged) and not _is_outdone(query, hit, hits[0])) for hit in hits]


def is_follow_up(question: str) -> bool:
    if CONTINUES.search(question):
        return True
    is_short = len(subject_words(question)) <= (MAX_OWN_PAIRS if is_chinese(question) else MAX_OWN_WORDS)
    has_cue = bool(POINTS_BACK.search(question) or FRAGMENT.search(question))
    return is_short and has_cue and not named_clauses(question)


def subject_words(text: str) -> set[str]:
    """Stems, and pairs of characters in scripts without spaces. A single character says too little."""
    terms = set(tokenize(text))
    return {term for term in terms if len(term) > 1 and not is_word_pair(term) and not is_asking(term)}


def is_close(question: str, hit: Hit, among: Sequence[Hit]) -> bool:
    """Whether the clause is about the question. A search always has a best hit, however poor."""
    if hit.named:
        return True
    shared, likeness = _shared_words(question, hit), _likeness(question, hit)
    overlap = hit.coverage * math.sqrt(len(shared))
    is_unspaced = any(map(is_word_part, shared))
    has_the_words = overlap >= (MIN_OVERLAP_UNSPACED if is_unspaced else MIN_OVERLAP)
    has_the_words = has_the_words or _spelled_out(question, hit) >= MIN_SPELLED_OUT
    if likeness is None:
        return has_the_words
    if likeness < UNLIKE:
        return False
    if has_the_words and (is_unspaced or hit.coverage >= MOST_WORDS):
        return True
    return likeness + OVERLAP_WEIGHT * overlap + AGREEMENT_WEIGHT * _agreement(among) >= ENOUGH


def _is_outdone(question: str, hit: Hit, best: Hit) -> bool:
    """True of "Sick leave" for a question on annual leave, when "Annual leave" has all that it has and more."""
    share = hit.score / best.score if best.score > 0 else 1
    is_lesser = _shared_words(question, hit) < _shared_words(question, best)
    return not hit.named and share < (MIN_LESSER_SCORE_SHARE if is_lesser else MIN_SCORE_SHARE)


def _is_looked_up(question: str, hit: Hit, among: Sequence[Hit]) -> bool:
    """For a question that only names clauses. Every other clause of that document shares its words too."""
    keys = named_clauses(question)
    if documents := {each.document for each in among if each.named}:
        number = f"{clause_key(hit.clause)}."
        return hit.document in documents and any(number.startswith(f"{key}.") for key in keys)
    # The number may be that of an outside law, which the documents mention.
    return not set(keys).isdisjoint(named_clauses(wording(hit.clause, hit.text)))


def _shared_words(question: str, hit: Hit) -> set[str]:
    return subject_words(question) & subject_words("\n".join([*hit.path, hit.text]))


def _spelled_out(question: str, hit: Hit) -> float:
    """The share of a Chinese question's subject that the clause has, perhaps spelt out, as 年假 is in 年休假.

    A brief question is mostly grammar, which leaves too little of it for the overlap.
    """
    words = re.findall(r"[^\W\d]+", CHINESE_GRAMMAR.sub(" ", question)) if is_chinese(question) else []
    text = "\n".join([hit.title, *hit.path, hit.excerpt])
    pairs = {pair for word in words if not word.isascii() for pair in pairwise(word)}
    found = {character for pair in pairs if re.search(r"\w?".join(pair), text) for character in pair}
    return len(found) / (len(set("".join(words))) or 1)


def _agreement(hits: Sequence[Hit]) -> float:
    """The share of the best hits that are from the first one's document. A short document is not held to more."""
    best = hits[:AGREEING_HITS]
    size = Version.objects.filter(clauses=best[0].clause_id).values_list("clause_count", flat=True).first() or 1
    return sum(hit.document == best[0].document for hit in best) / min(len(best), size)


def _likeness(question: str, hit: Hit) -> float | None:
    if hit.similarity is None:
        return None
    embedder = get_embedder()
    if embedder is None:
        return None
    unrelated, answering = _scale(embedder, in_chinese=is_chinese(question))
    return (hit.similarity - unrelated) / max(answering - unrelated, 0.01)


@cache
def _scale(embedder: Embedder, *, in_chinese: bool) -> tuple[float, float]:
    """The usual cosine of a question with a rule on another subject, and with the rule that answers it."""
    pairs = ANSWERED_IN_CHINESE if in_chinese else ANSWERED
    questions = np.array([embedder.embed_query(question) for question in pairs])
    cosines = questions @ embedder.embed_documents(list(pairs.values())).T
    answers = np.eye(len(pairs), dtype=bool)
    return float(cosines[~answers].mean()), float(cosines[answers].mean())


def _topic(earlier: Sequence[str]) -> str:
    """The last question that stood on its own."""
    return next((question for question in reversed(earlier) if not is_follow_up(question)), " ".join(earlier))


def _bears_on_follow_up(question: str, hit: Hit, alone: list[Hit]) -> bool:
    """The earlier question makes its own clauses look close, even if the follow-up turns to another subject."""
    if POINTS_BACK.search(question) or not subject_words(question) or _shared_words(question, hit):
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
