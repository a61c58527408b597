from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from memory.knowledge import access
from memory.knowledge.models import Collection
from memory.knowledge.prose import normalize_name
from memory.knowledge.versions import CollectionRow, list_collections
from memory.management.base import CrewkeepCommand
from memory.management.options import add_actions
from memory.users import OPERATOR

ACTIONS = {
    "list": "List collections and who may read them.",
    "restrict": "Let only the members of these groups read a collection. Both are made if they are new.",
    "open": "Let everybody read a collection, which is made if it is new.",
}


class Command(CrewkeepCommand):
    help = "Decide who may read which documents."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = add_actions(parser, ACTIONS)
        for name, action in actions.items():
            if name != "list":
                action.add_argument("collection", metavar="COLLECTION")
        actions["restrict"].add_argument("groups", nargs="+", metavar="GROUP")

    def run(self, **options: Any) -> list[CollectionRow]:
        if options["action"] == "restrict":
            self.restrict(options["collection"], options["groups"])
        elif options["action"] == "open":
            self.open(options["collection"])
        return list_collections(user=OPERATOR)

    @transaction.atomic
    def restrict(self, name: str, groups: list[str]) -> None:
        collection = access.get_collection(name, restricted=True)
        access.set_readers(collection=collection, groups=[access.get_group(group) for group in groups])
        if not collection.documents.exists():
            self.warn(f"{collection} has no documents yet. Name it in `crewkeep ingest --collection`.")

    def open(self, name: str) -> None:
        is_new = not Collection.objects.filter(name=normalize_name(name)).exists()
        collection = access.get_collection(name)
        access.set_readers(collection=collection, groups=None)
        if is_new:
            self.warn(f"The collection {collection.name!r} is new, and open to everybody.")

    def show(self, result: list[CollectionRow]) -> None:
        def readers(row: CollectionRow) -> str:
            return (", ".join(row.groups) or "superusers only") if row.restricted else "everybody"

        self.table(
            ["Collection", "Documents", "Readers"], [(row.collection, row.documents, readers(row)) for row in result]
        )
