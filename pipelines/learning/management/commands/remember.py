from typing import Any

from django.core.management.base import CommandParser

from memory.facts.descriptions import Description, describe
from memory.management.commands import remember as plain
from memory.users import DEFAULT_USER, get_user
from pipelines.learning.remembering import remember


class Command(plain.Command):
    """Takes the place of `memory`'s command, which may not ask a model."""

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        self.defaults = {name: parser.get_default(name) for name in plain.DETAILS}
        # What is left out is the model's to choose, so it must be told from a value that equals the default.
        parser.set_defaults(**dict.fromkeys(plain.DETAILS))

    def run(self, *, text: str, supersedes: list[str], **options: Any) -> Description:
        given = {name: options[name] for name in plain.DETAILS if options[name] is not None}
        # Team memory is the operator's alone, and one who names what a fact replaces needs no judge.
        if options["team"] is not None or supersedes:
            return super().run(text=text, supersedes=supersedes, **(options | self.defaults | given))
        user = get_user(DEFAULT_USER if options["user"] is None else options["user"])
        return describe(remember(user=user, text=text, **given))
