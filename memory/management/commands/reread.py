from typing import Any

from memory.knowledge.indexing import reread_here
from memory.knowledge.rereading import stale_versions
from memory.management.base import CrewkeepCommand
from memory.management.progress import embedding_progress


class Command(CrewkeepCommand):
    help = "Read again the documents that an earlier release stored. Versions, dates and citations stay as they are."

    def run(self, **options: Any) -> dict[str, Any]:
        with embedding_progress(self.error_console) as progress:
            progress.add_task("Reading", total=None)
            job = reread_here()
        failed = [
            {"document": version.document.name, "version": version.number, "error": version.reread_error}
            for version in stale_versions().select_related("document").order_by("pk")
        ]
        return {"reread": job.reread, "failed": failed}

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Versions read again: {result['reread']:,}.")

    def failure(self, result: dict[str, Any]) -> str | None:
        line = "{document}, version {version}, keeps its earlier clauses. {error}"
        return "\n".join(line.format(**row) for row in result["failed"]) or None
