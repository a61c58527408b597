"""Puts first the clauses that a question asks for by number, such as 民法典第3条 or "Article 33 of the GDPR"."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from memory.knowledge.index.catalog import Scope
from memory.knowledge.index.snapshot import key_term, parent_term
from memory.knowledge.models import Clause, Version
from memory.knowledge.parsing.references import named_clauses
from memory.search import fusion
from memory.search.keywords import Matches
from memory.search.ranking import Ranking
from memory.search.tokens import is_asking, is_word_pair, is_word_part, tokenize

MAX_NUMBERS = 10
CANDIDATES = 30
STEP = 0.3
# A question with no more words than this is a look-up. A longer one has a subject of its own.
LOOKUP_WORDS = 8
TERMS_IN_A_WORD = 6  # Where words are indexed in parts, about this many terms say as much as an English word.
# Rules and sections are cited so often that, in a long question, such a number may only give the subject.
# Up to this many clauses that cite it can then go ahead of it. None goes ahead of an article.
MOST_AHEAD = 2
ARTICLE = re.compile(r"[条條]|(?:ข้อ(?:ที่)?|มาตรา)\s*\(?\d|(?<![a-z])art(?:icle)?s?(?![a-z])", re.IGNORECASE)
# People leave the country, the date and the edition out of a document's name.
UNSPOKEN = re.compile(r"中华人民共和国|中華人民共和國|\b(?:v|ver|rev)?\d+\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Named:
    """The clauses that bear one number, and how well the question names the document of each."""

    key: str
    rows: NDArray
    mentions: NDArray


def is_lookup(question: str) -> bool:
    """Whether the question asks for clauses by number, and for little else."""
    return bool(named_clauses(question)) and _word_count(question) <= LOOKUP_WORDS


def find_named(question: str, scope: Scope, matches: Matches) -> list[Named]:
    keys = named_clauses(question)[:MAX_NUMBERS]
    if not keys:
        return []
    asked = _name_terms(question)
    versions = zip(scope.catalog.versions, scope.chosen, strict=True)
    mentions = np.array([_mention(asked, version) if chosen else 0 for version, chosen in versions])

    def bearing(key: str, term: str) -> Named:
        rows = np.unique(scope.corpus.owners[scope.corpus.find([term])[1]])
        mentioned = mentions[scope.catalog.snapshot.clause_versions[rows]]
        kept = np.lexsort((-matches.by_text.scores[rows], -mentioned))[:CANDIDATES]
        return Named(key, rows[kept], mentioned[kept])

    # A document without numbers, such as "Sick leave", may share the question's words but cannot be the one it means.
    numbered = max(bearing("1", term).mentions.max(initial=0) for term in (key_term("1"), parent_term("1")))
    found = []
    for key in keys:
        # Where Article 5 is only a heading over 5.1 and 5.2, they stand in for it.
        choices = bearing(key, key_term(key)), bearing(key, parent_term(key))
        best = max(choices, key=lambda named: named.mentions.max(initial=-1))
        # Article 500 of a law that has no such article is not article 500 of some other law.
        if len(best.rows) and (best.mentions.max() >= 1 or numbered < 1):
            found.append(best)
    return found


def put_first(named: list[Named], question: str, ranking: Ranking, scope: Scope) -> tuple[NDArray, list[int]]:
    """The scores with one clause for each number lifted to the top, and the places of those clauses."""
    scores, leading = ranking.scores.copy(), []
    is_brief = is_lookup(question)
    for number in named:
        places = ranking.texts.searchsorted(number.rows)
        leading.append(int(places[np.lexsort((-ranking.scores[places], -number.mentions.round(1)))[0]]))
        scores[places] += STEP * is_brief
    may_be_passed = named and not is_brief and not ARTICLE.search(question)
    ahead = _citing(named, leading, ranking, scope) if may_be_passed else []
    order = list(dict.fromkeys([*ahead, *leading]))
    scores[order] = scores.max() + STEP * np.arange(len(order), 0, -1)
    return scores, leading


def _citing(named: list[Named], leading: list[int], ranking: Ranking, scope: Scope) -> list[int]:
    """A question about the records to keep under Rule 4.1 is answered by the clause on records that cites it."""
    best = fusion.best(ranking.scores, MOST_AHEAD)
    better = best[ranking.scores[best] > ranking.scores[leading].max()].tolist()
    ids = scope.catalog.snapshot.clause_ids[ranking.texts[better]].tolist()
    texts = dict(Clause.objects.filter(pk__in=ids).values_list("pk", "text"))
    keys = {number.key for number in named}
    return [place for place, pk in zip(better, ids, strict=True) if keys & set(named_clauses(texts.get(pk, "")))]


def _word_count(question: str) -> float:
    terms = {term for term in tokenize(question) if not (is_word_pair(term) or is_asking(term))}
    return sum(1 / TERMS_IN_A_WORD if is_word_part(term) else 1 for term in terms)


def _mention(asked: frozenset[str], version: Version) -> float:
    """A whole name beats part of one, and a longer whole name beats a shorter one inside it."""
    names = (_name_terms(name) for name in (version.title, PurePath(version.document.name).stem))
    return max((len(name & asked) ** 3 / len(name) ** 2 for name in names if name), default=0)


@lru_cache(maxsize=10_000)
def _name_terms(name: str) -> frozenset[str]:
    terms = tokenize(UNSPOKEN.sub(" ", name.replace("_", " ")))
    return frozenset(term for term in terms if len(term) > 1 or not is_word_part(term))
