"""Who may read what. `user=None` is the operator, who like a superuser reads everything."""

from collections.abc import Iterable

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from memory.errors import NotFound
from memory.knowledge.models import Clause, Collection, Document, Version
from memory.knowledge.models.documents import VersionQuerySet
from memory.knowledge.names import clean_name, normalize_name

MAX_GROUP_NAME_LENGTH = 150


def visible_collections(*, user: User | None) -> QuerySet[Collection]:
    if _reads_everything(user):
        return Collection.objects.all()
    grants = Collection.groups.through.objects.filter(collection=OuterRef("pk"))
    is_open = Q(is_restricted=False) & ~Exists(grants)
    if not (user and user.is_active):
        return Collection.objects.filter(is_open)
    return Collection.objects.filter(is_open | Exists(grants.filter(group__user=user)))


def visible_documents(*, user: User | None) -> QuerySet[Document]:
    return Document.objects.filter(collection__in=visible_collections(user=user))


def visible_versions(*, user: User | None) -> VersionQuerySet:
    return Version.objects.filter(document__collection__in=visible_collections(user=user))


def visible_clauses(*, user: User | None) -> QuerySet[Clause]:
    """Those of every version, so that an old citation still opens."""
    return Clause.objects.filter(version__document__collection__in=visible_collections(user=user))


def hidden_document_ids(*, user: User | None) -> frozenset[int]:
    if _reads_everything(user):
        return frozenset()
    hidden = Document.objects.exclude(collection__in=visible_collections(user=user))
    return frozenset(hidden.order_by().values_list("pk", flat=True))


def find_document(*, name: str, user: User | None) -> Document:
    try:
        return visible_documents(user=user).get(name=normalize_name(name))
    except Document.DoesNotExist:
        raise NotFound(f"There is no document named {name!r}. `crewkeep documents list` shows their names.") from None


def get_collection(name: str) -> Collection:
    """The collection of that name, made on first use and open to everybody."""
    return Collection.objects.get_or_create(name=clean_name(name, of="collection"))[0]


def find_collection(name: str) -> Collection:
    try:
        return Collection.objects.get(name=normalize_name(name))
    except Collection.DoesNotExist:
        raise NotFound(f"There is no collection named {name!r}. `crewkeep collections` makes and lists them.") from None


def get_group(name: str) -> Group:
    return Group.objects.get_or_create(name=clean_name(name, of="group", longest=MAX_GROUP_NAME_LENGTH))[0]


def find_group(name: str) -> Group:
    try:
        return Group.objects.get(name=normalize_name(name))
    except Group.DoesNotExist:
        raise NotFound(f"There is no group named {name!r}. `crewkeep groups list` shows their names.") from None


@transaction.atomic
def set_readers(*, collection: Collection, groups: Iterable[Group] | None) -> None:
    """Limit the collection to the members of these groups, or with None open it to everybody."""
    collection.groups.set(groups or [])
    collection.is_restricted = groups is not None
    collection.save(update_fields=["is_restricted"])


def move_document(*, document: Document, collection: Collection) -> None:
    document.collection = collection
    document.save(update_fields=["collection"])


def _reads_everything(user: User | None) -> bool:
    return user is None or (user.is_active and user.is_superuser)
