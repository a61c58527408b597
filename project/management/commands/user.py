import sys
from getpass import getpass
from typing import Any

from django.core.management.base import CommandParser

from memory.errors import InvalidInput
from memory.management.base import CrewkeepCommand
from project.accounts import ROLES, role_of, set_up_person


class Command(CrewkeepCommand):
    help = "Give a person a login, an e-mail address or a role. It works for a user who was created on first use, too."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--email", help="Where reminders are sent.")
        parser.add_argument("--password", action="store_true", help="Ask for a password, or read it from a pipe.")
        parser.add_argument("--role", choices=ROLES, help="Staff and superusers can open the admin.")

    def run(self, *, name: str, email: str | None, password: bool, role: str | None, **options: Any) -> dict[str, Any]:
        user = set_up_person(name=name, email=email, password=ask_password() if password else None, role=role)
        return {"user": user.username, "email": user.email, "role": role_of(user), "login": user.has_usable_password()}

    def show(self, result: dict[str, Any]) -> None:
        login = "yes" if result["login"] else "no: add --password"
        self.table(["User", "E-mail", "Role", "Can log in"], [(result["user"], result["email"], result["role"], login)])


def ask_password() -> str:
    password = getpass("Password: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    if not password:
        raise InvalidInput("The password is empty.")
    if sys.stdin.isatty() and getpass("Again: ") != password:
        raise InvalidInput("The two passwords differ. Nothing was changed.")
    return password
