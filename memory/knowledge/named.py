"""Finds the clauses that a question asks for by number, such as 民法典第3条 or "Article 33 of the GDPR"."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from memory.knowledge.index.catalog import Scope
from memory.knowledge.index.snapshot import key_term, parent_term
from memory.knowledge.models import Version
from memory.knowledge.parsing.references import named_clauses
from memory.search.keywords import Matches
from memory.search.tokens import is_word_part, tokenize

MAX_NUMBERS = 10
CANDIDATES = 30
# People leave the country, the date and the edition out of a document's name.
UNSPOKEN = re.compile(r"中华人民共和国|中華人民共和國|\b(?:v|ver|rev)?\d+\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Named:
    """The clauses that bear one number, and how well the question names the document of each."""

    rows: NDArray
    mentions: NDArray


def find_named(question: str, scope: Scope, matches: Matches) -> list[Named]:
    keys = named_clauses(question)[:MAX_NUMBERS]
    if not keys:
        return []
    asked = _name_terms(question)
    versions = zip(scope.catalog.versions, scope.chosen, strict=True)
    mentions = np.array([_mention(asked, version) if chosen else 0 for version, chosen in versions])
    found = []
    for key in keys:
        # Where Article 5 is only a heading over 5.1 and 5.2, they stand in for it.
        choices = (_bearing(term, scope, matches, mentions) for term in (key_term(key), parent_term(key)))
        best = max(choices, key=lambda named: named.mentions.max(initial=-1))
        # Article 500 of a law that has no such article is not article 500 of some other law.
        if len(best.rows) and (best.mentions.max() or mentions.max() < 1):
            found.append(best)
    return found


def _bearing(term: str, scope: Scope, matches: Matches, mentions: NDArray) -> Named:
    _, pieces, _ = scope.corpus.find([term])
    rows = np.unique(scope.corpus.owners[pieces])
    mentioned = mentions[scope.catalog.snapshot.clause_versions[rows]]
    kept = np.lexsort((-matches.text_scores[rows], -mentioned))[:CANDIDATES]
    return Named(rows[kept], mentioned[kept])


def _mention(asked: frozenset[str], version: Version) -> float:
    """A whole name beats part of one, and a longer whole name beats a shorter one inside it."""
    names = (_name_terms(name) for name in (version.title, PurePath(version.document.name).stem))
    return max((len(name & asked) ** 3 / len(name) ** 2 for name in names if name), default=0)


@lru_cache(maxsize=10_000)
def _name_terms(name: str) -> frozenset[str]:
    terms = tokenize(UNSPOKEN.sub(" ", name.replace("_", " ")))
    return frozenset(term for term in terms if len(term) > 1 or not is_word_part(term))
