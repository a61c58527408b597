import json
from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from memory.chats.conversations import get_conversation
from memory.errors import InvalidInput
from memory.jobs import wait_for
from memory.jobs.job import Status, has_workers, leave_for_server
from memory.users import DEFAULT_USER, get_user
from pipelines.management.runs import OutcomeCommand, add_limit_arguments, read_text
from pipelines.runs.submission import submit, submit_each
from pipelines.runs.traces import Outcome, outcome_of


class Command(OutcomeCommand):
    help = "Run a crew, and wait until it ends or needs approval."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="A crew that `crewkeep crews` lists.")
        parser.add_argument("--user", default=DEFAULT_USER)
        parser.add_argument("--input", action="append", default=[], metavar="K=V", help="An input. May be repeated.")
        parser.add_argument(
            "--inputs-file",
            metavar="FILE",
            help="A JSON object of inputs, or a list of them for one run each. --input overrides it.",
        )
        parser.add_argument("--key", default="", help="An idempotency key. Using it again joins the same run.")
        parser.add_argument("--session", default="", help="The conversation that the run belongs to.")
        parser.add_argument(
            "--then",
            action="append",
            default=[],
            metavar="CREW",
            help="Run this crew next, with the output as the input previous_output. May be repeated.",
        )
        parser.add_argument("--detach", action="store_true", help="Queue the run and return at once.")
        add_limit_arguments(parser)

    def run(self, **options: Any) -> Outcome | list[Outcome]:
        inputs, given = read_inputs(options["inputs_file"]), dict(map(split_input, options["input"]))
        user, session = get_user(options["user"]), options["session"]
        # A refused run leaves no empty conversation behind.
        with transaction.atomic():
            request = {
                "crew": options["name"],
                "user": user,
                "conversation": get_conversation(user=user, session=session) if session else None,
                "key": options["key"],
                "max_tokens": options["max_tokens"],
                "deadline_seconds": options["deadline"],
                "follow_ups": options["then"],
            }
            if isinstance(inputs, list):
                runs = submit_each(inputs=[each | given for each in inputs], **request)
            else:
                runs = [submit(inputs=inputs | given, **request)]
        for run in runs:
            if not options["detach"]:
                wait_for(run)
            elif not has_workers():
                leave_for_server(run)
        return list(map(outcome_of, runs)) if isinstance(inputs, list) else outcome_of(runs[0])

    def show(self, result: Outcome | list[Outcome]) -> None:
        for outcome in result if isinstance(result, list) else [result]:
            self.show_outcome(outcome)

    def failure(self, result: Outcome | list[Outcome]) -> str | None:
        if isinstance(result, list):
            reasons = {number: self.failure(outcome) for number, outcome in enumerate(result, 1)}
            return "\n".join(f"Item {number}: {reason}" for number, reason in reasons.items() if reason) or None
        if result.status == Status.CANCELLED:
            return f"The run was cancelled. `crewkeep runs retry {result.run}` goes on with it."
        return super().failure(result)


def split_input(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise InvalidInput(f"An input is written NAME=VALUE, and {text[:50]!r} is not.")
    return name.strip(), value


def read_inputs(path: str | None) -> Any:
    try:
        inputs = json.loads(read_text(path)) if path else {}
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not JSON: {error}.") from None
    if not all(isinstance(each, dict) for each in (inputs if isinstance(inputs, list) else [inputs])):
        raise InvalidInput(f"{path} must hold one JSON object of names and values, or a list of them.")
    return inputs
