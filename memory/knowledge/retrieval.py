"""Searches the clauses in force.

Candidates come from the keywords and from the pieces closest in meaning. Chroma finds those while it matches SQL, and
exact search does otherwise. After ranking, the clauses that the question asks for by number, such as 民法典第3条 or
"Article 33 of the GDPR", are put first.
"""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import PurePath

import numpy as np
from django.utils import timezone
from numpy.typing import NDArray

from memory import provenance
from memory.errors import InvalidInput, TooLarge
from memory.knowledge.access import searched_documents
from memory.knowledge.index import Catalog, SearchScope, current_catalog, key_term, parent_term
from memory.knowledge.models import Clause, Document, Version
from memory.knowledge.numbering import named_clauses
from memory.outages import is_down, mark_down
from memory.search import chroma
from memory.search.embedders import Embedder, EmbedderError, get_embedder
from memory.search.embedders.base import is_latin
from memory.search.ranking import ClauseRanking, Matches, Meaning, best, candidates, match, rank
from memory.search.tokens import is_asking, is_word_pair, is_word_part, tokenize
from memory.search.vectors import Vectors
from memory.text import storable
from memory.users import Reader

MAX_LIMIT = 500
MAX_QUERY_LENGTH = 20_000
# Terms past this many characters add time and no precision.
SEARCHED_LENGTH = 2_000
NEAREST = 40

# For the clauses that a question names by number.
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


@dataclass(frozen=True, eq=False)
class _Named:
    """The clauses that bear one number, and how well the question names the document of each."""

    key: str
    rows: NDArray
    mentions: NDArray


def search(query: str, *, user: Reader, limit: int = 10, as_of: date | None = None) -> list[Hit]:
    """The best clauses that the user may read, among those in force on `as_of` or today."""
    query = _clean(query, limit)
    catalog, day = current_catalog(), as_of or timezone.localdate()
    unsearched = Document.objects.exclude(pk__in=searched_documents(user=user))
    hidden = frozenset(unsearched.order_by().values_list("pk", flat=True))
    unrestricted = catalog.scope(day)
    scope = catalog.scope(day, hidden) if hidden else unrestricted

    matches = match(query, scope.corpus)
    meaning = _meaning_of(query, scope, unrestricted=unrestricted, limit=limit)
    named = _find_named(query, scope, matches)
    found = [candidates(scope.corpus, matches, meaning, limit=limit), *(number.rows for number in named)]
    rows = np.unique(np.concatenate(found))
    if not len(rows):
        return []
    ranking = rank(rows, scope.corpus, catalog.snapshot.clause_versions, matches, meaning)
    scores, leading = _put_first(named, query, ranking, scope)
    hits = _hits(catalog, ranking, scores, leading, limit)
    provenance.seen(provenance.clause(hit.clause_id) for hit in hits)
    return hits


def is_lookup(question: str) -> bool:
    """Whether the question asks for clauses by number, and for little else."""
    return bool(named_clauses(question)) and _word_count(question) <= LOOKUP_WORDS


def _clean(query: str, limit: int) -> str:
    if not query.strip():
        raise InvalidInput("The query is empty. Say what to search for.")
    if len(query) > MAX_QUERY_LENGTH:
        raise TooLarge(f"The query has {len(query):,} characters, and the limit is {MAX_QUERY_LENGTH:,}.")
    if not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"The limit must be from 1 to {MAX_LIMIT}.")
    return storable(query.strip()[:SEARCHED_LENGTH])


def _hits(catalog: Catalog, ranking: ClauseRanking, scores: NDArray, leading: list[int], limit: int) -> list[Hit]:
    snapshot = catalog.snapshot
    places = best(scores, limit).tolist()
    rows = ranking.texts[places]
    ids = snapshot.clause_ids[rows].tolist()
    clauses = {clause.pk: clause for clause in Clause.objects.filter(pk__in=ids).order_by()}
    hits = []
    for place, row, clause in zip(places, rows, map(clauses.get, ids), strict=True):
        if clause is None:
            continue
        version = catalog.versions[snapshot.clause_versions[row]]
        piece, similarity = ranking.best_pieces[place], ranking.similarity[place]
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
                excerpt=clause.text[snapshot.piece_starts[piece] : snapshot.piece_ends[piece]],
                score=round(float(scores[place]), 4),
                coverage=round(float(ranking.coverage[place]), 4),
                similarity=None if np.isnan(similarity) else round(float(similarity), 4),
                named=place in leading,
                ocr=clause.ocr,
            )
        )
    return hits


def _meaning_of(query: str, scope: SearchScope, *, unrestricted: SearchScope, limit: int) -> Meaning | None:
    """None when the search has to go by keywords alone."""
    embedder = get_embedder()
    if embedder is None or not _has_vectors(scope, embedder) or is_down(embedder.name):
        return None
    try:
        return _meaning(query, embedder, scope, unrestricted, limit) if embedder.understands(query) else None
    except EmbedderError as error:
        mark_down(embedder.name, f"Searching by keywords alone. {error}")
        return None


def _meaning(query: str, embedder: Embedder, scope: SearchScope, unrestricted: SearchScope, limit: int) -> Meaning:
    snapshot, script = scope.catalog.snapshot, is_latin(query)
    vector = embedder.embed_query(query)
    if vector.shape != snapshot.vectors.shape[1:]:
        raise EmbedderError(f"{embedder.name} now names another model than before. Run `crewkeep reindex`.")
    glosses = embedder.glosses(query) if len(scope.rows_by_script[not script]) else ""
    wanted = min(max(limit, NEAREST), len(scope.vector_rows))
    rows = _ask_chroma(vector, scope, unrestricted, wanted)
    found = [_closest(vector, scope, scope.vector_rows, wanted) if rows is None else rows]
    if all(map(len, scope.rows_by_script.values())):
        # Texts in the query's own language would crowd out the others, however well those answer it.
        found.append(_closest(vector, scope, scope.rows_by_script[not script], NEAREST))
    return Meaning(
        nearest=np.concatenate([_pieces_of(each, vector, scope, limit=2 * max(limit, NEAREST)) for each in found]),
        vector=vector,
        centres=np.stack([scope.centres[script], scope.centres[not script]]),
        vectors_of=scope.vectors_of,
        is_foreign=lambda pieces: snapshot.piece_is_latin[pieces] != script,
        cosine_across_scripts=embedder.cosine_across_scripts,
        glossed=match(glosses, scope.corpus).by_text.scores if glosses else None,
    )


def _closest(vector: Vectors, scope: SearchScope, rows: NDArray, wanted: int) -> NDArray:
    vectors = scope.catalog.snapshot.vectors
    cosines = vectors[rows] @ vector if 8 * len(rows) < len(vectors) else (vectors @ vector)[rows]
    # Adding 2 keeps every cosine positive, which `best` asks for.
    return rows[best(cosines + 2, wanted)]


def _pieces_of(rows: NDArray, vector: Vectors, scope: SearchScope, *, limit: int) -> NDArray:
    """Boilerplate may repeat in any number of clauses, all with one vector."""
    pieces = np.flatnonzero(np.isin(scope.piece_vectors, rows, kind="table"))
    return pieces[np.argsort(-(scope.vectors_of(pieces) @ vector), kind="stable")[:limit]]


def _has_vectors(scope: SearchScope, embedder: Embedder) -> bool:
    if not scope.is_embedded and not is_down("vectors"):
        mark_down("vectors", f"Searching by keywords alone until `crewkeep reindex` has run with {embedder.name}.")
    return scope.is_embedded and len(scope.vector_rows) > 0


def _ask_chroma(vector: Vectors, scope: SearchScope, unrestricted: SearchScope, wanted: int) -> NDArray | None:
    live = scope.catalog.chroma
    if not (live and chroma.is_configured()) or live.fingerprint != unrestricted.fingerprint or is_down(live.name):
        return None
    # A filter in Chroma is slower than exact search, so a reader with limits asks for more and drops what is hidden.
    try:
        rows = scope.rows_of(chroma.nearest(live.name, vector, wanted if scope is unrestricted else 2 * wanted))
    except chroma.ChromaError as error:
        mark_down(live.name, f"Searching without Chroma. {error}")
        return None
    return rows[:wanted] if len(rows) >= wanted else None


def _find_named(question: str, scope: SearchScope, matches: Matches) -> list[_Named]:
    keys = named_clauses(question)[:MAX_NUMBERS]
    if not keys:
        return []
    asked = _name_terms(question)
    versions = zip(scope.catalog.versions, scope.chosen, strict=True)
    mentions = np.array([_mention(asked, version) if is_searched else 0 for version, is_searched in versions])

    def bearing(key: str, term: str) -> _Named:
        rows = np.unique(scope.corpus.owners[scope.corpus.find([term])[1]])
        mentioned = mentions[scope.catalog.snapshot.clause_versions[rows]]
        kept = np.lexsort((-matches.by_text.scores[rows], -mentioned))[:CANDIDATES]
        return _Named(key, rows[kept], mentioned[kept])

    # A document without numbers, such as "Sick leave", may share the question's words but cannot be the one it means.
    numbered = max(bearing("1", term).mentions.max(initial=0) for term in (key_term("1"), parent_term("1")))
    found = []
    for key in keys:
        # Where Article 5 is only a heading over 5.1 and 5.2, they stand in for it.
        choices = bearing(key, key_term(key)), bearing(key, parent_term(key))
        chosen = max(choices, key=lambda named: named.mentions.max(initial=-1))
        # Article 500 of a law that has no such article is not article 500 of some other law.
        if len(chosen.rows) and (chosen.mentions.max() >= 1 or numbered < 1):
            found.append(chosen)
    return found


def _put_first(
    named: list[_Named], question: str, ranking: ClauseRanking, scope: SearchScope
) -> tuple[NDArray, list[int]]:
    """The scores with one clause for each number lifted to the top, and the places of those clauses."""
    scores, leading = ranking.scores.copy(), []
    is_brief = is_lookup(question)
    for number in named:
        places = ranking.texts.searchsorted(number.rows)
        by_mention_and_score = np.lexsort((-ranking.scores[places], -number.mentions.round(1)))
        leading.append(int(places[by_mention_and_score[0]]))
        scores[places] += STEP * is_brief
    may_be_passed = named and not is_brief and not ARTICLE.search(question)
    ahead = _citing(named, leading, ranking, scope) if may_be_passed else []
    order = list(dict.fromkeys([*ahead, *leading]))
    scores[order] = scores.max() + STEP * np.arange(len(order), 0, -1)
    return scores, leading


def _citing(named: list[_Named], leading: list[int], ranking: ClauseRanking, scope: SearchScope) -> list[int]:
    """A question about the records to keep under Rule 4.1 is answered by the clause on records that cites it."""
    ahead = best(ranking.scores, MOST_AHEAD)
    better = ahead[ranking.scores[ahead] > ranking.scores[leading].max()].tolist()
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
