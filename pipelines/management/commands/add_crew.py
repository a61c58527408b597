from argparse import ArgumentParser
from typing import Any

from memory.management.base import CrewkeepCommand
from pipelines.runs.crews import add_crew


class Command(CrewkeepCommand):
    help = "Register a CrewAI crew under a name, or replace the one of that name."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "source",
            help="A CrewAI JSON project's folder, FILE.py:ATTR or MODULE:ATTR. "
            "ATTR is a @CrewBase class or a function that returns a Crew.",
        )

    def run(self, **options: Any) -> dict[str, Any]:
        added = add_crew(name=options["name"], source=options["source"])
        return {
            "name": added.crew.name,
            "source": added.crew.source,
            "inputs": added.crew.required_inputs,
            "tasks": added.tasks,
            "warnings": added.warnings,
        }

    def show(self, result: dict[str, Any]) -> None:
        for warning in result["warnings"]:
            self.warn(warning)
        self.say(f"Added {result['name']}, with the tasks {', '.join(result['tasks'])}. Run it with:")
        self.say(f"  crewkeep run {result['name']}" + "".join(f" --input {name}=..." for name in result["inputs"]))
