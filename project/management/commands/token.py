from typing import Any

from django.core.management.base import CommandParser

from memory.errors import NotFound
from memory.management.base import CrewkeepCommand
from memory.text import storable
from memory.users import find_user, get_user
from project.accounts import PREFIX_LENGTH, issue_token, revoke_tokens
from project.models import Token


class Command(CrewkeepCommand):
    help = "Issue a token for the HTTP API, or revoke one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--user", required=True, help="The user whose data the token reaches.")
        parser.add_argument("--service", action="store_true", help="Let it act for any named user who is not staff.")
        parser.add_argument(
            "--for-staff",
            action="store_true",
            help="Let a service token also act for staff, and use each user's permissions.",
        )
        parser.add_argument("--name", default="", help="What the token is for.")
        parser.add_argument("--revoke", metavar="TOKEN", help="Revoke this token. Its prefix in the admin is enough.")

    def run(self, *, user: str, service: bool, name: str, revoke: str | None, **options: Any) -> dict[str, object]:
        if revoke is None:
            secret = issue_token(user=get_user(user), service=service, for_staff=options["for_staff"], name=name)
            return {"token": secret}
        prefix = storable(revoke).strip()[:PREFIX_LENGTH]
        revoked = revoke_tokens(Token.objects.filter(user=find_user(user), prefix=prefix))
        if not revoked:
            raise NotFound(f"{user} has no valid token that starts with {prefix}.")
        return {"revoked": revoked}

    def show(self, result: dict[str, object]) -> None:
        if "token" in result:
            self.say(str(result["token"]))
            self.warn("Keep it now: only its hash is stored. Send it as `Authorization: Bearer TOKEN`.")
        else:
            self.say("Revoked.")
