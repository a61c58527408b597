"""Finds the facts that say nearly the same as a text."""

import numpy as np
from django.contrib.auth.models import User

from memory.facts.wording import overlap
from memory.models import Fact
from memory.recall.cache import cache
from memory.recall.filters import Filters, eligible
from memory.recall.queries import clean_query, read_query
from memory.recall.recollections import Kind
from memory.search.fusion import best

# One changed word costs a short sentence more of its words than of its cosine, so the threshold is lower for words.
OVERLAP_PER_COSINE = 0.6
CANDIDATES = 30


def nearest_facts(*, user: User, text: str, threshold: float, limit: int) -> list[tuple[Fact, float]]:
    query = read_query(clean_query(text))
    with cache.shelf(user_id=user.pk) as shelf:
        allowed = eligible(shelf, kinds=[Kind.FACT], as_of=None, filters=Filters())
        cosines = shelf.similarities(query.vector)
        by_meaning = best(np.where(allowed & (cosines >= threshold), cosines, 0), limit)
        by_words = best(shelf.keywords.scores(query.terms) * (allowed & np.isnan(cosines)), CANDIDATES)
        candidates = {shelf.pks[row]: float(cosines[row]) for row in (*by_meaning, *by_words)}
    close = []
    for fact in Fact.objects.filter(pk__in=candidates).active():
        if not np.isnan(candidates[fact.pk]):
            close.append((fact, candidates[fact.pk]))
        elif (share := overlap(text, fact.text)) >= threshold * OVERLAP_PER_COSINE:
            close.append((fact, share))
    return sorted(close, key=lambda pair: -pair[1])[:limit]
