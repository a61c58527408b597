"""The --user and --team options of the commands that work on one memory."""

from typing import Any, TypedDict

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from memory.errors import InvalidInput, NotFound
from memory.facts.banks import clean_team
from memory.models import Bank
from memory.users import DEFAULT_USER, find_user, get_user


class Owner(TypedDict):
    user: User | None
    team: str


def add_owner_arguments(parser: CommandParser) -> None:
    parser.add_argument("--user", help=f"Whose memory (default: {DEFAULT_USER}).")
    parser.add_argument("--team", metavar="CREW", help="The team memory that this crew's users share, instead.")


def read_owner(options: dict[str, Any], *, create: bool) -> Owner:
    name, team = options["user"], options["team"]
    if team is None:
        name = DEFAULT_USER if name is None else name
        return Owner(user=get_user(name) if create or name == DEFAULT_USER else find_user(name), team="")
    if name is not None:
        raise InvalidInput("Give --user or --team, not both.")
    if not (create or Bank.objects.filter(user=None, team=clean_team(team)).exists()):
        raise NotFound(f"The crew {team!r} has no team memory. Check the spelling.")
    return Owner(user=None, team=team)
