"""Which facts go when some are deleted, and what becomes of those that they were linked to.

1. A fact takes with it the versions that it replaced and the duplicates that were merged into it.
2. It never takes a later version, a fact that it was merged into, or any other that still holds.
3. A condensed fact repeats its sources, so it goes with any of them, and the others stand alone again.
4. A fact that goes only because its messages do takes nothing with it, and its duplicates stand alone again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from uuid import UUID

from django.utils import timezone

from memory.entities import dropping_unused_names, relations_of
from memory.facts.consolidation import change
from memory.models import Fact, Memory, Retirement
from memory.models.facts import writing
from memory.search.wording import words


def with_history(facts: Iterable[Fact], chosen: Collection[UUID]) -> set[UUID]:
    """The chosen facts and those that they replaced. `facts` are all of one memory's, oldest first."""
    now = timezone.now()
    replaced = defaultdict(list)
    latest: dict[UUID, UUID] = {}
    active = set()
    for fact in facts:
        replaced[fact.superseded_by_id].append(fact.pk)
        replaced[fact.merged_into_id].append(fact.pk)
        if fact.lineage in latest:
            replaced[fact.pk].append(latest[fact.lineage])
        latest[fact.lineage] = fact.pk
        if fact.holds_at(now):
            active.add(fact.pk)

    found, waiting = set(chosen), list(chosen)
    while waiting:
        history = set(replaced[waiting.pop()]) - found - active
        found |= history
        waiting += history
    return found


def condensed_into(fact: Fact) -> UUID | None:
    return fact.merged_into_id if fact.retired_as == Retirement.CONDENSED else None


def delete_facts(ids: Collection[UUID | str]) -> None:
    """Delete a batch of one memory's facts in one transaction. Those that have gone already are passed over."""
    # No query here names the memory, or SQLite would walk all of its facts by that index.
    first = Fact.objects.filter(pk__in=ids).only("memory").first()
    if first is None:
        return
    memory = first.memory
    with writing(memory):
        doomed = list(Fact.objects.filter(pk__in=ids))
        doomed += _dissolve_condensed(memory, doomed)
        pks = {fact.pk for fact in doomed}
        for fact in doomed:
            if fact.retired_as == Retirement.MERGED and fact.merged_into_id not in pks:
                _take_labels_back(memory, fact)
        holding = [fact for fact in doomed if fact.valid_until is None and not fact.retired_at]
        for duplicate in Fact.objects.filter(merged_into__in=holding).exclude(pk__in=pks):
            change(memory, duplicate, retired_at=None, retired_as="", merged_into=None)
        # A fact that was only due to be replaced goes on holding.
        reprieved = list(Fact.objects.filter(superseded_by__in=pks).active().exclude(pk__in=pks))
        with dropping_unused_names(pks):
            Fact.objects.filter(pk__in=pks).delete()
        for fact in reprieved:
            after = Fact.objects.filter(lineage=fact.lineage, valid_from__gt=fact.valid_from).oldest_first().first()
            change(memory, fact, valid_until=after and after.valid_from, superseded_by=after)


def _dissolve_condensed(memory: Memory, doomed: list[Fact]) -> list[Fact]:
    """Return the facts that were condensed from these, and bring back the other sources of any that still holds."""
    condensed: list[Fact] = []
    level = doomed
    while level:
        ids = {condensed_into(fact) for fact in level} - {None}
        level = list(Fact.objects.filter(pk__in=ids))
        condensed += level
    holding = [fact for fact in condensed if fact.valid_until is None]
    for source in Fact.objects.filter(merged_into__in=holding, retired_as=Retirement.CONDENSED):
        change(memory, source, retired_at=None, retired_as="", merged_into=None)
    return condensed


def _take_labels_back(memory: Memory, duplicate: Fact) -> None:
    """A merge gave the survivor the duplicate's labels. Those that only the duplicate's text explains go with it."""
    survivor = Fact.objects.filter(pk=duplicate.merged_into_id).first() if duplicate.merged_into_id else None
    if survivor is None:
        return
    particular = set(words(duplicate.text)) - set(words(survivor.text))
    lent = {label for label in (*duplicate.categories, *duplicate.entities) if particular.intersection(words(label))}
    lent_relations = [each for each in relations_of(duplicate) if particular.intersection(words(" ".join(each.key)))]
    if lent or lent_relations:
        change(
            memory,
            survivor,
            categories=[label for label in survivor.categories if label not in lent],
            entities=[name for name in survivor.entities if name not in lent],
            relations=[each.stored() for each in relations_of(survivor) if each not in lent_relations],
        )
