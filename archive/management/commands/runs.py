from typing import Any

from archive.journals import bring_back, whole_trace
from memory.users import find_user
from pipelines.management.commands import runs
from pipelines.runs import find_run


class Command(runs.Command):
    """The same command, for which a run's journal may be in the archive."""

    def run(self, **options: Any) -> Any:
        if options["action"] in ("show", "export", "retry"):
            run = find_run(options["id"], user=find_user(options["user"]) if options["user"] else None)
            if options["action"] != "retry":
                return whole_trace(run)
            bring_back(run)
        return super().run(**options)
