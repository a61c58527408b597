"""The people, teams and things that facts name, and how those are connected.

Facts are the record, and the entity table is an index of their names. A relation between two names is stored in a fact,
and so shares that fact's source, time and history. Two names are one entity while an active fact says that one is also
called the other, so forgetting that fact undoes the merge.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, QuerySet, TextField, Value

from memory.models import Entity, Fact, Memory
from memory.models.facts import NAME_LENGTH
from memory.search.tokens import normalize
from memory.text import HAN

# The owner of the memory, who is in most facts and so is no entity.
SELF = "I"
SELF_NAMES = frozenset({"i", "me", "myself", "user", "the user", "我", "本人", "用户"})
# The predicate that makes two names one entity.
ALIAS = "is also called"
ALIAS_PREDICATES = frozenset(
    {ALIAS, "also called", "is also known as", "also known as", "alias", "又叫", "也叫", "又名"}
)
MAX_ALIASES = 50
TIMELINE_FACTS = 200

EntityLink = Entity.facts.through


@dataclass(frozen=True)
class Relation:
    subject: str
    predicate: str
    object: str
    subject_type: str = ""
    object_type: str = ""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.subject, self.object) if name != SELF]

    @property
    def is_alias(self) -> bool:
        return name_key(self.predicate) in ALIAS_PREDICATES and len(self.names) == 2

    @property
    def key(self) -> tuple[str, str, str]:
        return name_key(self.subject), name_key(self.predicate), name_key(self.object)

    def sentence(self) -> str:
        gap = "" if HAN.search(self.predicate) else " "
        subject, object = ("我" if name == SELF and not gap else name for name in (self.subject, self.object))
        return gap.join([subject, self.predicate, "me" if object == SELF else object])

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


@dataclass(frozen=True)
class Neighbour:
    # None for the owner of the memory.
    entity: Entity | None
    predicate: str
    is_subject: bool


@dataclass(frozen=True)
class EntityProfile:
    entity: Entity
    # Each other name, with the fact that says so.
    aliases: list[tuple[Entity, Fact]]
    # The newest facts that name it, whether or not they still hold.
    timeline: list[Fact]
    has_more: bool
    neighbours: list[Neighbour]


def name_key(name: str) -> str:
    """The same for a name in any case or width, and in simplified or traditional characters."""
    return " ".join(normalize(name).split())


def relations_of(fact: Fact) -> list[Relation]:
    return [Relation(**stored) for stored in fact.relations]


def join_relations(*facts: Fact) -> list[dict[str, Any]]:
    first: dict[tuple[str, str, str], Relation] = {}
    for fact in facts:
        for relation in relations_of(fact):
            first.setdefault(relation.key, relation)
    return [relation.stored() for relation in first.values()]


def index_names(fact: Fact) -> None:
    """Link a stored fact to its names. Call it inside `writing(memory)`."""
    types = {name_key(name): fact.entity_type for name in fact.entities[:1]}
    for relation in relations_of(fact):
        typed = ((relation.subject, relation.subject_type), (relation.object, relation.object_type))
        types |= {name_key(name): type for name, type in typed if type}
    entities = []
    for name in fact.entities:
        key = name_key(name)
        entity, _ = Entity.objects.get_or_create(
            memory_id=fact.memory_id, folded=key[:NAME_LENGTH], defaults={"name": name}
        )
        if types.get(key) and not entity.type:
            entity.type = types[key]
            entity.save(update_fields=["type"])
        entities.append(entity)
    with dropping_unused_names([fact.pk]):
        fact.named.set(entities)


@contextmanager
def dropping_unused_names(fact_ids: Collection[Any]) -> Iterator[None]:
    """Encloses a change or a deletion of these facts. An entity of theirs goes if no fact names it afterwards."""
    before = set(EntityLink.objects.filter(fact__in=fact_ids).values_list("entity", flat=True))
    yield
    Entity.objects.filter(pk__in=before, facts=None).delete()


def known_names(memory: Memory, text: str) -> list[str]:
    """The memory's entities that this text names. Capitals tell Mark from "mark"."""
    within = Entity.objects.filter(memory=memory).alias(text=Value(name_key(text), TextField()))
    names = within.filter(text__contains=F("folded")).values_list("name", flat=True)
    return [name for name in names if is_named_in(name, text) and (not name.isascii() or name in text)]


def is_named_in(name: str, text: str) -> bool:
    key = name_key(name)
    return bool(key) and re.search(rf"(?<![a-z\d]){re.escape(key)}(?![a-z\d])", name_key(text)) is not None


def with_aliases(entity_ids: Iterable[int], *, at: datetime | None = None) -> dict[int, Fact | None]:
    """These entities and their other names, each with the fact through which it was reached."""
    found: dict[int, Fact | None] = dict.fromkeys(entity_ids)
    level = list(found)
    while level and len(found) < MAX_ALIASES:
        naming = Fact.objects.active(at).filter(named__in=level, is_alias=True).distinct()
        level = []
        for fact in naming.prefetch_related("named"):
            by_key = {entity.folded: entity.pk for entity in fact.named.all()}
            for relation in relations_of(fact):
                pair = {by_key[key] for key in map(name_key, relation.names) if key in by_key}
                if relation.is_alias and pair & found.keys():
                    level += pair - found.keys()
                    found |= dict.fromkeys(pair - found.keys(), fact)
    return found


def with_other_names(entities: Iterable[Entity]) -> list[tuple[Entity, list[Entity]]]:
    """Each of these entities once, under the first of its names, with the others."""
    rows = []
    seen: set[int] = set()
    for entity in entities:
        if entity.pk not in seen:
            names = with_aliases([entity.pk])
            seen.update(names)
            rows.append((entity, list(Entity.objects.filter(pk__in=names.keys() - {entity.pk}))))
    return rows


def entity_profile(entity: Entity, facts: QuerySet[Fact]) -> EntityProfile:
    """What `facts`, those that the reader may see, say about the entity under any of its names."""
    reached = with_aliases([entity.pk])
    shown = set(facts.filter(pk__in=[fact.pk for fact in reached.values() if fact]).values_list("pk", flat=True))
    aliases = []
    for other in Entity.objects.filter(pk__in=reached).order_by("name"):
        fact = reached[other.pk]
        if fact and fact.pk in shown:
            aliases.append((other, fact))
    names = [entity, *(other for other, _ in aliases)]
    links = EntityLink.objects.filter(entity__in=names)
    naming = facts.filter(pk__in=links.values("fact")).order_by("-valid_from", "pk")
    timeline = list(naming[: TIMELINE_FACTS + 1])
    current = naming.filter(pk__in=Fact.objects.active().values("pk"), is_past=False).exclude(relations=[])
    neighbours = _neighbours({each.folded for each in names}, current.prefetch_related("named")[:TIMELINE_FACTS])
    return EntityProfile(entity, aliases, timeline[:TIMELINE_FACTS], len(timeline) > TIMELINE_FACTS, neighbours)


def _neighbours(own_names: set[str], facts: Iterable[Fact]) -> list[Neighbour]:
    found = []
    for fact in facts:
        by_key = {entity.folded: entity for entity in fact.named.all()}
        for relation in relations_of(fact):
            is_subject, is_object = (name_key(name) in own_names for name in (relation.subject, relation.object))
            other = relation.object if is_subject else relation.subject
            if is_subject != is_object and (other == SELF or name_key(other) in by_key):
                found.append(Neighbour(by_key.get(name_key(other)), relation.predicate, is_subject=is_object))
    return list(dict.fromkeys(found))
