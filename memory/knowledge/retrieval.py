"""Searches the clauses in force."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from django.utils import timezone
from numpy.typing import NDArray

from memory import provenance
from memory.errors import InvalidInput, TooLarge
from memory.knowledge import embedding
from memory.knowledge.access import searched_documents
from memory.knowledge.index.catalog import Catalog, current_catalog
from memory.knowledge.index.nearest import meaning_of
from memory.knowledge.models import Clause, Document
from memory.knowledge.named import find_named, put_first
from memory.search import fusion, keywords
from memory.search.ranking import Ranking, candidates, rank
from memory.text import storable
from memory.users import Reader

MAX_LIMIT = 500
MAX_QUERY_LENGTH = 20_000
# Terms past this many characters add time and no precision.
SEARCHED_LENGTH = 2_000


@dataclass(frozen=True)
class Hit:
    clause_id: int
    document: str
    title: str
    version: int
    clause: str
    path: tuple[str, ...]
    page: int | None
    text: str
    excerpt: str  # The piece of the text that matches best.
    score: float  # Orders the hits of one search, and means nothing across searches.
    coverage: float  # The share of the query's terms in the clause, from 0 to 1. Rare terms count for more.
    similarity: float | None  # The cosine of the closest piece, when vectors were used.
    named: bool  # The query asks for this clause by its number.
    ocr: bool = False  # Some of the text was recognised in a picture.


def search(query: str, *, user: Reader, limit: int = 10, as_of: date | None = None) -> list[Hit]:
    """The best clauses that the user may read, among those in force on `as_of` or today."""
    query = _clean(query, limit)
    catalog, day = current_catalog(), as_of or timezone.localdate()
    unsearched = Document.objects.exclude(pk__in=searched_documents(user=user))
    hidden = frozenset(unsearched.order_by().values_list("pk", flat=True))
    unrestricted = catalog.scope(day)
    scope = catalog.scope(day, hidden) if hidden else unrestricted

    matches = keywords.match(query, scope.corpus)
    meaning = meaning_of(query, scope, unrestricted=unrestricted, limit=limit)
    named = find_named(query, scope, matches)
    found = [candidates(scope.corpus, matches, meaning, limit=limit), *(number.rows for number in named)]
    rows = np.unique(np.concatenate(found))
    if not len(rows):
        return []
    ranking = rank(rows, scope.corpus, catalog.snapshot.clause_versions, matches, meaning)
    scores, leading = put_first(named, query, ranking, scope)
    hits = _hits(catalog, ranking, scores, leading, limit)
    provenance.seen(provenance.clause(hit.clause_id) for hit in hits)
    return hits


def _clean(query: str, limit: int) -> str:
    if not query.strip():
        raise InvalidInput("The query is empty. Say what to search for.")
    if len(query) > MAX_QUERY_LENGTH:
        raise TooLarge(f"The query has {len(query):,} characters, and the limit is {MAX_QUERY_LENGTH:,}.")
    if not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"The limit must be from 1 to {MAX_LIMIT}.")
    return storable(query.strip()[:SEARCHED_LENGTH])


def _hits(catalog: Catalog, ranking: Ranking, scores: NDArray, leading: list[int], limit: int) -> list[Hit]:
    places = fusion.best(scores, limit).tolist()
    rows = ranking.texts[places]
    ids = catalog.snapshot.clause_ids[rows].tolist()
    clauses = {clause.pk: clause for clause in Clause.objects.filter(pk__in=ids).order_by()}
    hits = []
    for place, row, clause in zip(places, rows, map(clauses.get, ids), strict=True):
        if clause is None:
            continue
        version, similarity = catalog.versions[catalog.snapshot.clause_versions[row]], ranking.similarity[place]
        hits.append(
            Hit(
                clause_id=clause.pk,
                document=version.document.name,
                title=version.title,
                version=version.number,
                clause=clause.label,
                path=tuple(clause.path),
                page=clause.page,
                text=clause.text,
                excerpt=embedding.pieces(clause.label, clause.text)[ranking.best_pieces[place]],
                score=round(float(scores[place]), 4),
                coverage=round(float(ranking.coverage[place]), 4),
                similarity=None if np.isnan(similarity) else round(float(similarity), 4),
                named=place in leading,
                ocr=clause.ocr,
            )
        )
    return hits
