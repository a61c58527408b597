from typing import Any

from memory.facts.descriptions import Description, describe
from memory.management.commands import remember as plain
from memory.management.owners import read_owner
from pipelines.learning.remembering import remember


class Command(plain.Command):
    """Takes the place of `memory`'s command, which may not ask a model."""
