"""Who may read what, and the names under which documents and collections are found.

Every answer comes from `visible_collections`, which asks the database as the query runs. A `User` that was loaded an
hour ago therefore has the rights of now, and whatever is neither the operator nor an active user reads nothing.
"""

import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce, NullIf

from memory.errors import Conflict, InvalidInput, NotFound
from memory.knowledge.models import Clause, Collection, Document, IndexState, Ingestion, RestrictedName, Version
from memory.knowledge.models.documents import MAX_NAME_LENGTH, VersionQuerySet
from memory.knowledge.prose import normalize_name
from memory.users import DEMO_USER, OPERATOR, Reader

MAX_GROUP_NAME_LENGTH = 150
LONG_NAME = 9
# An upload may replace the text of a document that is there, so adding is not enough.
UPLOAD_PERMISSIONS = ("knowledge.add_document", "knowledge.change_document")


def visible_collections(*, user: Reader) -> QuerySet[Collection]:
    if user is OPERATOR:
        return Collection.objects.all()
    account = _account(user)
    grants = Collection.groups.through.objects.filter(collection=OuterRef("pk"))
    is_open = Q(is_restricted=False) & ~Exists(grants)
    is_entitled = Exists(account.filter(Q(is_superuser=True) | Q(groups__collections=OuterRef("pk"))))
    return Collection.objects.filter((is_open & Exists(account)) | is_entitled)


def hidden_collections(*, user: Reader) -> QuerySet[Collection]:
    return Collection.objects.exclude(pk__in=visible_collections(user=user))


def visible_documents(*, user: Reader) -> QuerySet[Document]:
    return Document.objects.filter(collection__in=visible_collections(user=user))


def visible_versions(*, user: Reader) -> VersionQuerySet:
    return Version.objects.filter(document__collection__in=visible_collections(user=user))


def visible_clauses(*, user: Reader) -> QuerySet[Clause]:
    """Those of every version, so that an old citation still opens."""
    return Clause.objects.filter(version__document__collection__in=visible_collections(user=user))


def searched_documents(*, user: Reader) -> QuerySet[Document]:
    """Those that may answer this reader. The demo's made-up ones give way as soon as there is a real one."""
    documents = visible_documents(user=user)
    if _is_the_demo(user) or not Document.objects.filter(is_demo=False).exists():
        return documents
    return documents.filter(is_demo=False)


def _is_the_demo(user: Reader) -> bool:
    # An account with a password belongs to a person, whatever its name.
    return isinstance(user, User) and user.username == DEMO_USER and not user.has_usable_password()


def visible_uploads(*, user: Reader) -> QuerySet[Ingestion]:
    """An upload shows names from its file, so it is listed only if it is known to concern nothing hidden."""
    account = _account(user)
    if user is OPERATOR or account.filter(is_superuser=True).exists():
        return Ingestion.objects.all()
    hidden = Document.objects.filter(collection__in=hidden_collections(user=user))
    loaded = Ingestion.documents.through.objects.filter(ingestion=OuterRef("pk"))
    uploads = Ingestion.objects.alias(
        document_name=Coalesce(NullIf("name", Value("")), "filename"),
        collection_name=Coalesce(NullIf("collection", Value("")), Value(Collection.DEFAULT)),
    ).exclude(Exists(loaded.filter(document__in=hidden)))
    # Until an upload has loaded something, it is judged by where it was sent.
    to_document = Q(collection="", document_name__in=visible_documents(user=user).values("name"))
    to_collection = Q(collection_name__in=visible_collections(user=user).values("name"))
    # A file of ready clauses names its own documents, which may be anywhere.
    may_go_elsewhere = Q(document_name__in=hidden.values("name")) | Q(filename__iendswith=".jsonl")
    return uploads.filter(Exists(loaded) | Q(user__in=account) | ((to_document | to_collection) & ~may_go_elsewhere))


def may_upload(user: Reader) -> bool:
    if user is OPERATOR:
        return True
    account = _account(user).first()
    return account is not None and account.has_perms(UPLOAD_PERMISSIONS)


def _account(user: Reader) -> QuerySet[User]:
    return User.objects.filter(pk=user.pk, is_active=True) if isinstance(user, User) else User.objects.none()


def find_document(*, name: str, user: Reader) -> Document:
    try:
        return visible_documents(user=user).get(name=normalize_name(name))
    except Document.DoesNotExist:
        raise NotFound(f"There is no document named {name!r}. `crewkeep documents list` shows their names.") from None


def find_collection(*, name: str, user: Reader) -> Collection:
    try:
        return visible_collections(user=user).get(name=normalize_name(name))
    except Collection.DoesNotExist:
        raise NotFound(f"There is no collection named {name!r}. `crewkeep collections` makes and lists them.") from None


@transaction.atomic
def get_collection(name: str, *, restricted: bool = False) -> Collection:
    """The collection of that name. It is made on first use, open to everybody unless `restricted`."""
    name = clean_name(name, of="collection")
    if collection := Collection.objects.filter(name=name).first():
        return collection
    IndexState.touch()  # Its lock keeps two names that look alike from being taken at once.
    collection = Collection(name=name, is_restricted=restricted)
    check_name(collection, user=OPERATOR)
    collection.save()
    if restricted:
        set_readers(collection=collection, groups=[])
    return collection


def check_name(collection: Collection, *, user: Reader) -> None:
    """Refuse a new or changed name under which files that were meant for another collection would arrive."""
    for other in Collection.objects.exclude(pk=collection.pk):
        if _look_alike(other.name, collection.name):
            is_visible = visible_collections(user=user).filter(pk=other.pk).exists()
            which = f"the collection {other.name!r}" if is_visible else "another collection's name"
            raise Conflict(
                f"{collection.name!r} differs only by case or spacing from {which}. "
                "Give that name exactly, or one that is clearly different."
            )
    _check_not_taken_for_restricted(collection)


def check_destination(*, name: str, user: Reader) -> None:
    """Refuse to put documents under this name, unless its readers are surely the ones that were meant."""
    collection = Collection.objects.filter(name=name).first()
    if collection is None:
        check_name(Collection(name=name), user=user)
        _check_no_slip_for_restricted(name)
    elif visible_collections(user=user).filter(pk=collection.pk).exists():
        _check_not_taken_for_restricted(collection)
    else:
        raise Conflict(f"You may not read the collection {name!r}. Choose another, or ask to join one of its groups.")


def _check_not_taken_for_restricted(collection: Collection) -> None:
    if not collection.is_restricted and _restricted_names_like(collection.name):
        raise Conflict(
            f"A restricted collection has or had a name like {collection.name!r}, and this one would be open to "
            "everybody. Choose another name, or restrict it first with `crewkeep collections restrict`."
        )


def _check_no_slip_for_restricted(name: str) -> None:
    if any(_may_be_mistyped(name, meant=each) for each in RestrictedName.objects.values_list("name", flat=True)):
        raise Conflict(
            f"There is no collection {name!r}, but a restricted one has or had nearly that name. Check the spelling. "
            "If it is meant to be new, make it first with `crewkeep collections open` or `restrict`."
        )


def _restricted_names_like(name: str) -> list[str]:
    return [each for each in RestrictedName.objects.values_list("name", flat=True) if _look_alike(each, name)]


@transaction.atomic
def set_readers(*, collection: Collection, groups: Iterable[Group] | None) -> None:
    """Limit the collection to the members of these groups, or with None open it to everybody."""
    collection.groups.set(groups or [])
    collection.is_restricted = groups is not None
    collection.save(update_fields=["is_restricted"])
    if collection.is_restricted:
        RestrictedName.objects.get_or_create(name=collection.name)
    else:
        names = RestrictedName.objects.filter(name__in=_restricted_names_like(collection.name))
        names.exclude(name__in=Collection.objects.filter(is_restricted=True).values("name")).delete()


def move_document(*, document: Document, collection: Collection, user: Reader) -> None:
    """Moving changes who reads a document, so it takes someone who reads both collections."""
    check_destination(name=collection.name, user=user)
    if not visible_documents(user=user).filter(pk=document.pk).update(collection=collection):
        raise NotFound("There is no such document.")
    document.collection = collection


def get_group(name: str) -> Group:
    return Group.objects.get_or_create(name=clean_name(name, of="group", longest=MAX_GROUP_NAME_LENGTH))[0]


def find_group(name: str) -> Group:
    try:
        return Group.objects.get(name=normalize_name(name))
    except Group.DoesNotExist:
        raise NotFound(f"There is no group named {name!r}. `crewkeep groups list` shows their names.") from None


def clean_name(name: str, *, of: str, longest: int = MAX_NAME_LENGTH) -> str:
    name = normalize_name(name)
    if not 0 < len(name) <= longest or any(unicodedata.category(character) == "Cc" for character in name):
        raise InvalidInput(f"The name of a {of} must have 1 to {longest} characters, all on one line.")
    return name


def _look_alike(name: str, other: str) -> bool:
    """Whether two names differ only by case, width, spacing or characters that are not drawn."""
    return _folded(name) == _folded(other)


def _may_be_mistyped(name: str, *, meant: str) -> bool:
    """Whether one character is wrong, missing, extra or out of place, or two in a long name."""
    name, meant = _folded(name), _folded(meant)
    length = max(len(name), len(meant))
    shared = sum(block.size for block in SequenceMatcher(a=name, b=meant, autojunk=False).get_matching_blocks())
    # Any two names of two letters, such as HR and PR, are nearly the same.
    return shared >= 2 and length - shared <= (2 if length >= LONG_NAME else 1)


def _folded(name: str) -> str:
    drawn = "".join(character for character in name if unicodedata.category(character) != "Cf")
    # Folding the case can undo the normal form, so that is applied again.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", drawn).casefold())
    return "".join(folded.split())
