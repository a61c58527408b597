"""Follows entities from the best facts of a recall to the facts that are a step or two away.

"Who manages the project that I work on?" matches "I work on Apollo". The answer, "Tom manages Apollo", may match it
less than a dozen other facts do, but it names the same entity.
"""

from collections import defaultdict
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

from memory.facts.entities import Link, with_aliases
from memory.models import Fact
from memory.recall.filters import Filters, labels_of
from memory.recall.ranking import DIGITS, Ranked
from memory.recall.recollections import Kind, ScoreParts
from memory.search.tokens import is_word_pair, tokenize

STEPS = 2
# How many of the best facts are followed at each step, and how well all but the very best must match.
SEEDS = 5
MIN_CONFIDENCE = 0.25
# An entity may be in thousands of facts. The latest are read.
MAX_CANDIDATES = 200
MAX_ADDED = 4
# A fact's share of the score of the one that led to it: for the link alone, and if it also holds a term of the query.
LINK, LINK_AND_TERM = 0.6, 0.95
NO_PARTS = ScoreParts(**{part.name: 0.0 for part in fields(ScoreParts)})


def follow_relations(
    ranked: list[Ranked], *, query: str, as_of: datetime | None, filters: Filters, limit: int
) -> list[Ranked]:
    """The ranking with the connected facts raised or added."""
    facts = [hit for hit in ranked if hit.kind is Kind.FACT]
    seeds = facts[:1] + [hit for hit in facts[1:] if hit.confidence >= MIN_CONFIDENCE]
    if not seeds:
        return ranked
    hits = {(hit.kind, hit.pk): hit for hit in ranked}
    for _ in range(STEPS):
        raised: list[Ranked] = []
        for pk, score, seed in _one_step(seeds[:SEEDS], query, as_of, filters):
            hit = hits.get((Kind.FACT, pk)) or Ranked(Kind.FACT, pk, 0.0, seed.confidence * LINK, NO_PARTS)
            if score > hit.score and len(raised) < MAX_ADDED:
                parts = replace(hit.parts, relation=round(hit.parts.relation + score - hit.score, DIGITS))
                hits[Kind.FACT, pk] = replace(hit, score=score, parts=parts)
                raised.append(hits[Kind.FACT, pk])
        seeds = raised
    return sorted(hits.values(), key=lambda hit: -hit.score)[:limit]


def _one_step(
    seeds: list[Ranked], query: str, as_of: datetime | None, filters: Filters
) -> list[tuple[Any, float, Ranked]]:
    """Each fact that shares an entity with a seed, with its score and that seed. The best come first."""
    leads = _leads(seeds, as_of)
    if not leads:
        return []
    links = Link.objects.filter(entity__in=leads, fact__in=Fact.objects.active(as_of).filter(named__in=leads))
    asked = _terms(query)
    found = []
    for link in links.select_related("fact", "entity").order_by("-fact__stated_at")[:MAX_CANDIDATES]:
        fact = link.fact
        seed = next((seed for seed in leads[link.entity_id] if seed.pk != fact.pk), None)
        if seed and not fact.is_alias and _passes(fact, filters):
            answered = asked & (_terms(fact.text) - _terms(link.entity.name))
            found.append((fact.pk, round(seed.score * (LINK_AND_TERM if answered else LINK), DIGITS), seed))
    return sorted(found, key=lambda each: -each[1])


def _leads(seeds: list[Ranked], as_of: datetime | None) -> dict[int, list[Ranked]]:
    """For each entity that the seeds name, under each of its names, those seeds in their order."""
    named: dict[object, list[int]] = defaultdict(list)
    for fact, entity in Link.objects.filter(fact__in=[seed.pk for seed in seeds]).values_list("fact", "entity"):
        named[fact].append(entity)
    leads = defaultdict(list)
    for seed in seeds:
        for entity in with_aliases(named[seed.pk], at=as_of):
            leads[entity].append(seed)
    return leads


def _passes(fact: Fact, filters: Filters) -> bool:
    labels = labels_of(scope=fact.scope, type=fact.type, categories=fact.categories, entities=fact.entities)
    is_too_early = filters.since and fact.stated_at < filters.since
    is_too_late = filters.until and fact.valid_from >= filters.until
    is_excluded = f"scope:{filters.exclude_scope}" in labels
    return filters.labels() <= labels and not (is_too_early or is_too_late or is_excluded)


def _terms(text: str) -> set[str]:
    return {term for term in tokenize(text) if not is_word_pair(term) and len(term) > 1}
