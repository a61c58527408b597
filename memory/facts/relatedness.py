"""Finds groups of facts that are about the same thing, for a model to condense."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from django.contrib.auth.models import User

from memory.models import Fact
from memory.recall.cache import cache
from memory.recall.recollections import Kind
from memory.recall.shelf import Shelf
from memory.search.fusion import best
from memory.search.tokens import tokenize

RELATED_COSINE = 0.6
RELATED_COVERAGE = 0.25
SMALLEST_GROUP, LARGEST_GROUP = 3, 8
# Each group costs a model call, and each seed a search, so one pass does this much for a user. The newest come first.
MAX_GROUPS, MAX_SEEDS = 20, 1000


def related_groups(user: User, facts: Sequence[Fact]) -> list[list[Fact]]:
    """Groups of one scope and type, each oldest first. No fact is in two."""
    if len(facts) < SMALLEST_GROUP:
        return []
    with cache.shelf(user_id=user.pk) as shelf:
        positions = shelf.positions[Kind.FACT]
        by_row = {positions[fact.pk]: fact for fact in facts if fact.pk in positions}
        return [sorted(group, key=lambda fact: fact.valid_from) for group in islice(_groups(shelf, by_row), MAX_GROUPS)]


def _groups(shelf: Shelf, facts: dict[int, Fact]) -> Iterator[list[Fact]]:
    families: dict[tuple[str, str], int] = {}
    family = np.full(len(shelf), -1)
    for row, fact in facts.items():
        family[row] = families.setdefault((fact.scope, fact.type), len(families))
    for seed in sorted(facts, key=lambda row: facts[row].stated_at, reverse=True)[:MAX_SEEDS]:
        if family[seed] < 0:
            continue
        cosines = shelf.similarities(shelf.vector(seed))
        coverage = shelf.keywords.coverage(tokenize(facts[seed].text))
        closeness = np.where(np.isnan(cosines), coverage / RELATED_COVERAGE, cosines / RELATED_COSINE)
        rows = best(closeness * (closeness >= 1) * (family == family[seed]), LARGEST_GROUP)
        if len(rows) >= SMALLEST_GROUP:
            family[rows] = -1
            yield [facts[row] for row in rows]
