from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone
from django.utils.text import Truncator

from memory.errors import InvalidInput
from memory.knowledge.access import find_document
from memory.knowledge.versions import find_version
from memory.management.base import CrewkeepCommand
from memory.users import OPERATOR
from pipelines.assistant import outdated
from pipelines.assistant.outdated import Outdated, outdated_answers


class Command(CrewkeepCommand):
    help = "List the earlier answers that cited a clause which has changed since."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("document", nargs="?", help="Look at this document only.")
        parser.add_argument(
            "--against", type=int, metavar="VERSION", help="Compare with this version, not with the one in force."
        )
        parser.add_argument("--tell", action="store_true", help="Tell those who asked, once, in their conversation.")

    def run(self, *, document: str | None, against: int | None, tell: bool, **options: Any) -> list[Outdated]:
        if not document:
            if against is not None or tell:
                raise InvalidInput(f"{'--tell' if tell else '--against'} needs the name of the document.")
            return outdated_answers()
        found = find_document(name=document, user=OPERATOR)
        version = None if against is None else find_version(document=found, number=against)
        answers = outdated_answers(document=found, against=version)
        if tell:
            if version and version not in found.versions.in_force(max(version.effective_on, timezone.localdate())):
                raise InvalidInput(f"Version {version.number} neither is nor will be in force, so nobody was told.")
            sent = outdated.tell(answers, document=found, on=version.effective_on if version else None)
            self.warn(f"Notices sent: {sent:,}.")
        return answers

    def show(self, result: list[Outdated]) -> None:
        if result:
            self.table(["Asked", "User", "Question", "Cited", "Change", "Now", "Run"], map(as_row, result))
        else:
            self.say("No answer cites a clause that has changed.")


def as_row(row: Outdated) -> list[object]:
    cited = f"{row.document} v{row.version} {row.clause}"
    now = f"v{row.new_version} {row.new_clause}" if row.new_clause else ""
    question = Truncator(row.question).chars(60)
    return [timezone.localdate(row.asked_at), row.user, question, cited, row.change, now, row.run]
