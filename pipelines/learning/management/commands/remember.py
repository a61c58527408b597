from memory.management.commands import remember as plain
from pipelines.learning.remembering import remember


class Command(plain.Command):
    """Takes the place of `memory`'s command, which may not ask a model."""

    remember = staticmethod(remember)
