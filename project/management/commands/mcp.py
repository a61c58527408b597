from typing import Any

from django.core.management.base import CommandParser

from memory.database import require_migrated
from memory.management.base import CrewkeepCommand
from memory.users import get_user
from project.mcp.stdio import serve


class Command(CrewkeepCommand):
    help = "Serve policy answers, crews and memory to an MCP client, over standard input and output."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--user", required=True, help="Whose memory, and whose right to read documents.")

    def run(self, *, user: str, **options: Any) -> None:
        require_migrated()
        serve(get_user(user).username)
