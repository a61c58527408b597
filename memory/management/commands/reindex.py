from typing import Any

from django.core.management.base import CommandParser

from memory.knowledge.indexing import reindex_here
from memory.management.base import CrewkeepCommand
from memory.management.progress import embedding_progress


class Command(CrewkeepCommand):
    help = (
        "Embed the clauses and memories that lack a vector, and bring the indexes into step. Search goes on meanwhile."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--full", action="store_true", help="Also build the indexes anew, then switch to them.")

    def run(self, **options: Any) -> dict[str, int]:
        with embedding_progress(self.error_console) as progress:
            progress.add_task("Reindexing", total=None)
            job = reindex_here(full=options["full"])
        return {"embedded": job.embedded, "memories": job.memories}

    def show(self, result: dict[str, int]) -> None:
        self.say(
            "The indexes are in step. Pieces embedded: {embedded:,}. Memories embedded: {memories:,}.".format(**result)
        )
