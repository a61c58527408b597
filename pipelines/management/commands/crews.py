from argparse import ArgumentParser
from typing import Any

from memory.management.base import CrewkeepCommand
from pipelines.runs.crews import list_crews, remove_crew


class Command(CrewkeepCommand):
    help = "List the crews that can be run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--remove",
            metavar="NAME",
            help="Take this crew off the list first. Its runs stay, and its schedules are switched off.",
        )

    def run(self, **options: Any) -> list[dict[str, Any]]:
        if options["remove"]:
            for schedule in remove_crew(name=options["remove"]):
                self.warn(f"The schedule {schedule!r} ran this crew, and is now switched off.")
        return [{"name": crew.name, "inputs": crew.required_inputs, "source": crew.source} for crew in list_crews()]

    def show(self, result: list[dict[str, Any]]) -> None:
        self.table(["Crew", "Inputs", "Source"], [(c["name"], ", ".join(c["inputs"]), c["source"]) for c in result])
