"""Options that several commands share: subcommands, --user and --team, and --batch."""

import time
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from django.contrib.auth.models import User
from django.core.management.base import CommandParser, OutputWrapper

from memory.errors import InvalidInput, NotFound
from memory.jsonl import JsonLine, read_lines
from memory.management.base import to_json
from memory.models import Memory
from memory.models.facts import clean_team
from memory.users import DEFAULT_USER, find_user, get_user

# Given a question and the rest of its line, with the keys in lower case.
Find = Callable[[str, dict[str, Any]], Sequence[object]]


class Owner(TypedDict):
    user: User | None
    team: str


def add_actions(parser: ArgumentParser, descriptions: dict[str, str]) -> dict[str, ArgumentParser]:
    """One subcommand for each description. `--json` is accepted after it as well as before."""
    choices = parser.add_subparsers(dest="action", required=True)
    actions = {name: choices.add_parser(name, help=text, description=text) for name, text in descriptions.items()}
    for action in actions.values():
        action.add_argument("--json", action="store_true", default=SUPPRESS, help="Print one JSON value.")
    return actions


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
    if not (create or Memory.objects.filter(user=None, team=clean_team(team)).exists()):
        raise NotFound(f"The crew {team!r} has no team memory. Check the spelling.")
    return Owner(user=None, team=team)


def answer_questions(path: str, find: Find, *, output: OutputWrapper) -> None:
    """The --batch option of `search` and `recall`: read JSON Lines of questions, and write a line of results for each.

    A bad line still gets its line of output, so that results stay beside their questions.
    """
    errors, lines = [], list(read_lines(path))
    if not lines:
        raise InvalidInput(f"{path} is empty, so there are no questions to answer.")
    for line in lines:
        started = time.perf_counter()
        try:
            answer: dict[str, Any] = {"results": _answer(line, find)}
        except InvalidInput as error:
            answer = {"results": [], "error": str(error)}
            errors.append(str(error))
        output.write(to_json(answer | {"ms": round(1000 * (time.perf_counter() - started), 2)}))
    if errors:
        raise InvalidInput(f"Questions not answered: {len(errors):,}. {errors[0]}")


def _answer(line: JsonLine, find: Find) -> Sequence[object]:
    row = {name.strip().lower(): value for name, value in line.parse().items()}
    question = row.pop("question", None)
    if not isinstance(question, str):
        raise InvalidInput(f'Line {line.number} has no "question" text.')
    try:
        return find(question, row)
    except InvalidInput as error:
        raise InvalidInput(f"Line {line.number}: {error}") from None
