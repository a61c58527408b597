"""How two named things stand to each other. A relation lives in a fact, and so shares its source, time and history."""

from dataclasses import asdict, dataclass
from typing import Any

from memory.models import Fact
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


def relations_of(fact: Fact) -> list[Relation]:
    return [Relation(**stored) for stored in fact.relations]


def join_relations(*facts: Fact) -> list[dict[str, Any]]:
    first: dict[tuple[str, str, str], Relation] = {}
    for fact in facts:
        for relation in relations_of(fact):
            first.setdefault(relation.key, relation)
    return [relation.stored() for relation in first.values()]


def name_key(name: str) -> str:
    """The same for a name in any case or width, and in simplified or traditional characters."""
    return " ".join(normalize(name).split())
