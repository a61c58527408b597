from dataclasses import asdict
from typing import Any

from archive.pruning import Pruned, prune
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = (
        "Delete old recall logs and jobs, expired sessions, temporary and stray files and retired Chroma collections."
    )

    def run(self, **options: Any) -> Pruned:
        return prune()

    def show(self, result: Pruned) -> None:
        self.table(
            ["What", "Deleted"], [(name.replace("_", " "), f"{count:,}") for name, count in asdict(result).items()]
        )
