"""Finds facts that are alike: those that say nearly the same as a text, and groups about one thing."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from django.contrib.auth.models import User

from memory.models import Fact
from memory.recall.cache import cache
from memory.recall.index import Filters, MemoryIndex, eligible
from memory.recall.queries import clean_query, read_query, terms_of
from memory.recall.recollections import Kind
from memory.search.ranking import best
from memory.search.wording import overlap

# One changed word costs a short sentence more of its words than of its cosine, so the threshold is lower for words.
OVERLAP_PER_COSINE = 0.6
CANDIDATES = 30
RELATED_COSINE = 0.6
RELATED_COVERAGE = 0.25
SMALLEST_GROUP, LARGEST_GROUP = 3, 8
# Each group costs a model call, and each seed a search, so one pass does this much for a user. The newest come first.
MAX_GROUPS, MAX_SEEDS = 20, 1000


def nearest_facts(*, user: User, text: str, threshold: float, limit: int) -> list[tuple[Fact, float]]:
    query = read_query(clean_query(text))
    with cache.index(user_id=user.pk) as index:
        allowed = eligible(index, kinds=[Kind.FACT], as_of=None, filters=Filters())
        cosines = index.similarities(query.vector)
        by_meaning = best(np.where(allowed & (cosines >= threshold), cosines, 0), limit)
        by_words = best(index.keywords.scores(query.terms) * (allowed & np.isnan(cosines)), CANDIDATES)
        candidates = {index.address(row).id: float(cosines[row]) for row in (*by_meaning, *by_words)}
    close = []
    for fact in Fact.objects.filter(pk__in=candidates).active():
        if not np.isnan(candidates[fact.pk]):
            close.append((fact, candidates[fact.pk]))
            continue
        share = overlap(text, fact.text)
        if share >= threshold * OVERLAP_PER_COSINE:
            close.append((fact, share))
    return sorted(close, key=lambda pair: -pair[1])[:limit]


def related_groups(user: User, facts: Sequence[Fact]) -> list[list[Fact]]:
    """Groups of one scope and type, each oldest first. No fact is in two."""
    if len(facts) < SMALLEST_GROUP:
        return []
    with cache.index(user_id=user.pk) as index:
        positions = index.find(Kind.FACT, [fact.pk for fact in facts])
        by_row = {positions[fact.pk]: fact for fact in facts if fact.pk in positions}
        return [sorted(group, key=lambda fact: fact.valid_from) for group in islice(_groups(index, by_row), MAX_GROUPS)]


def _groups(index: MemoryIndex, facts: dict[int, Fact]) -> Iterator[list[Fact]]:
    families: dict[tuple[str, str], int] = {}
    family = np.full(len(index), -1)
    for row, fact in facts.items():
        family[row] = families.setdefault((fact.scope, fact.type), len(families))
    for seed in sorted(facts, key=lambda row: facts[row].stated_at, reverse=True)[:MAX_SEEDS]:
        if family[seed] < 0:
            continue
        cosines = index.similarities(index.vector(seed))
        coverage = index.keywords.coverage(terms_of(facts[seed].text))
        closeness = np.where(np.isnan(cosines), coverage / RELATED_COVERAGE, cosines / RELATED_COSINE)
        rows = best(closeness * (closeness >= 1) * (family == family[seed]), LARGEST_GROUP)
        if len(rows) >= SMALLEST_GROUP:
            family[rows] = -1
            yield [facts[row] for row in rows]
