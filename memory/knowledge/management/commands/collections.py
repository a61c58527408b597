from argparse import ArgumentParser
from typing import Any

from memory.knowledge import access
from memory.knowledge.listing import CollectionRow, list_collections
from memory.management.actions import add_actions
from memory.management.base import CrewkeepCommand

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
        if options["action"] != "list":
            groups = [access.get_group(name) for name in options["groups"]] if "groups" in options else None
            collection = access.get_collection(options["collection"])
            access.set_readers(collection=collection, groups=groups)
            if groups and not collection.documents.exists():
                self.warn(f"{collection} has no documents yet. Name it in `crewkeep ingest --collection`.")
        return list_collections(user=None)

    def show(self, result: list[CollectionRow]) -> None:
        def readers(row: CollectionRow) -> str:
            return (", ".join(row.groups) or "superusers only") if row.restricted else "everybody"

        self.table(
            ["Collection", "Documents", "Readers"], [(row.collection, row.documents, readers(row)) for row in result]
        )
