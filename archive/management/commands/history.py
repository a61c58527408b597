from argparse import ArgumentParser
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.utils.timezone import localtime

from archive.cold.history import history
from memory.errors import NotFound
from memory.management.base import CrewkeepCommand
from memory.models.chats import clean_label
from memory.times import parse_day
from memory.users import find_user


@dataclass(frozen=True)
class HistoryLine:
    id: UUID
    session: str
    source_id: str
    role: str
    name: str
    created_at: datetime
    content: str


class Command(CrewkeepCommand):
    help = "Show a user's messages, oldest first, archived ones included."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", required=True)
        parser.add_argument("--session", default="", help="Only this conversation.")
        parser.add_argument("--date", type=parse_day, help="Only this day.")
        parser.add_argument("--traces", action="store_true", help="Include the agents' working steps.")

    def run(self, **options: Any) -> list[HistoryLine]:
        try:
            user = find_user(options["user"])
        except NotFound as error:
            # A person is created on first use, so one who is unknown or erased has simply said nothing.
            self.warn(str(error))
            return []
        session = clean_label(options["session"], "session")
        messages = history(user=user, session=session, day=options["date"], traces=options["traces"])
        return [
            HistoryLine(
                each.event_id,
                each.conversation.session,
                each.source_id,
                each.role,
                each.name,
                each.created_at,
                each.content,
            )
            for each in messages
        ]

    def show(self, result: list[HistoryLine]) -> None:
        session = None
        for line in result:
            if line.session != session:
                session = line.session
                self.say(f"Session {session}", style="bold")
            self.say(f"{localtime(line.created_at):%Y-%m-%d %H:%M}  {line.name or line.role}: {line.content}")
        if not result:
            self.say("No messages.")
