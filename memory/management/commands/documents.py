from argparse import ArgumentParser
from typing import Any

from memory.knowledge import access, versions
from memory.knowledge.changes import compare
from memory.knowledge.models import Clause, Document
from memory.knowledge.versions import VersionRow, list_documents, list_versions
from memory.management.base import CrewkeepCommand
from memory.management.options import add_actions
from memory.times import parse_day
from memory.users import OPERATOR, find_user

ACTIONS = {
    "list": "List documents, each with its version in force.",
    "versions": "List a document's versions.",
    "diff": "Show what changed between two versions, clause by clause.",
    "date": "Correct the day on which a version takes effect.",
    "rollback": "Withdraw a version for every date, so that the one before it serves again.",
    "retire": "End a document. Searches as of earlier dates still find it.",
    "restore": "Undo a retirement or, given a version, its rollback.",
    "move": "Put a document in another collection.",
}


class Command(CrewkeepCommand):
    help = "Look at policy documents and their versions, and decide which are in force."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = add_actions(parser, ACTIONS)
        for name, action in actions.items():
            if name != "list":
                action.add_argument("document", metavar="DOCUMENT")
        actions["list"].add_argument("--collection", default="")
        actions["list"].add_argument("--user", help="List only what this user may read.")
        actions["diff"].add_argument("--from", dest="old", type=int, metavar="VERSION", help="Default: the one before.")
        actions["diff"].add_argument("--to", dest="new", type=int, metavar="VERSION", help="Default: the one in force.")
        actions["date"].add_argument("number", type=int, metavar="VERSION")
        actions["date"].add_argument("effective", type=parse_day, metavar="DATE")
        actions["rollback"].add_argument("number", nargs="?", type=int, metavar="VERSION", help="Default: in force.")
        actions["restore"].add_argument("number", nargs="?", type=int, metavar="VERSION")
        actions["retire"].add_argument("--effective", type=parse_day, metavar="DATE", help="Default: today.")
        actions["move"].add_argument("collection", metavar="COLLECTION")

    def run(self, **options: Any) -> list[VersionRow] | dict[str, Any]:
        if options["action"] == "list":
            user = OPERATOR if options["user"] is None else find_user(options["user"])
            return list_documents(user=user, collection=options["collection"])
        document = access.find_document(name=options["document"], user=OPERATOR)
        match options["action"]:
            case "diff":
                return diff(document, options["old"], options["new"])
            case "date":
                version = versions.find_version(document=document, number=options["number"])
                versions.change_date(version=version, effective_on=options["effective"])
            case "rollback":
                versions.roll_back(document=document, number=options["number"])
            case "retire":
                versions.retire(document=document, on=options["effective"])
            case "restore" if options["number"] is None:
                versions.restore_document(document=document)
            case "restore":
                versions.restore_version(version=versions.find_version(document=document, number=options["number"]))
            case "move":
                collection = access.find_collection(name=options["collection"], user=OPERATOR)
                access.move_document(document=document, collection=collection, user=OPERATOR)
        return list_versions(document=document, user=OPERATOR)

    def show(self, result: list[VersionRow] | dict[str, Any]) -> None:
        if isinstance(result, dict):
            self.show_diff(result)
        elif result:
            self.table(
                ["Document", "Collection", "Version", "State", "Effective", "Retired", "Clauses"],
                [
                    (row.document, row.collection, row.version, row.state, row.effective, row.retired_on, row.clauses)
                    for row in result
                ],
            )
        else:
            self.say("There are no documents. Load some with `crewkeep ingest PATH`.")

    def show_diff(self, result: dict[str, Any]) -> None:
        self.say(f"{result['document']}, version {result['from']} to {result['to']}. Changes: {len(result['changes'])}")
        for change in result["changes"]:
            sides = [(sign, change[side]) for sign, side in (("-", "old"), ("+", "new")) if change[side]]
            labels = " -> ".join(dict.fromkeys(clause["clause"] for _, clause in sides))
            self.say(f"\n{labels}: {change['change']}", style="bold")
            for sign, clause in sides if change["change"] != "renumbered" else []:
                for line in clause["text"].splitlines():
                    self.say(f"{sign} {line}", style="red" if sign == "-" else "green")


def diff(document: Document, old_number: int | None, new_number: int | None) -> dict[str, Any]:
    def side(clause: Clause | None) -> dict[str, Any] | None:
        return {"clause": clause.label, "path": clause.path, "text": clause.text} if clause else None

    old, new = versions.find_pair(document=document, old=old_number, new=new_number)
    changes = [{"change": each.kind, "old": side(each.old), "new": side(each.new)} for each in compare(old, new)]
    return {"document": document.name, "from": old.number, "to": new.number, "changes": changes}
