from argparse import ArgumentParser
from typing import Any

from memory.management.base import CrewkeepCommand
from memory.text import printable
from pipelines.engine.registration import add_crew


class Command(CrewkeepCommand):
    help = "Register a CrewAI crew or Flow under a name, or replace the one of that name."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "source",
            help="A CrewAI project's folder, a script, FILE.py:ATTR or MODULE:ATTR. "
            "ATTR is a crew or a Flow, the class of one, or a function whose parameters are the inputs.",
        )
        parser.add_argument(
            "--approvers", metavar="GROUP", help="The group that decides its approvals, in place of the run's own user."
        )
        parser.add_argument(
            "--statement",
            dest="statements",
            action="append",
            metavar="INPUT",
            help="An input in which the user speaks, and from which facts are learned, as they are from message, "
            "question and query. Repeatable.",
        )

    def run(self, **options: Any) -> dict[str, Any]:
        added = add_crew(
            name=options["name"],
            source=options["source"],
            approvers=options["approvers"],
            statements=options["statements"],
            progress=self.report,
        )
        return {
            "name": added.crew.name,
            "source": added.crew.source,
            "inputs": added.crew.required_inputs,
            "optional_inputs": added.found.optional_inputs,
            "tasks": added.found.tasks,
            "models": added.found.models,
            "packages": added.crew.packages,
            "approvers": added.crew.approvers.name if added.crew.approvers else None,
            "statements": added.crew.statement_inputs,
            "warnings": added.warnings,
        }

    def report(self, progress: str) -> None:
        self.error_console.print(printable(progress), style="dim", soft_wrap=True)

    def show(self, result: dict[str, Any]) -> None:
        for warning in result["warnings"]:
            self.warn(warning)
        if result["models"]:
            self.table(["Agent", "Model"], [(each.agent, each.model) for each in result["models"]])
        if result["optional_inputs"]:
            self.say(f"Inputs that have the project's own values by default: {', '.join(result['optional_inputs'])}.")
        if result["approvers"]:
            self.say(f"The group {result['approvers']} decides its approvals.")
        tasks = f", with the tasks {', '.join(result['tasks'])}" if result["tasks"] else ""
        self.say(f"Added {result['name']}{tasks}. Run it with:")
        self.say(f"  crewkeep run {result['name']}" + "".join(f" --input {name}=..." for name in result["inputs"]))
