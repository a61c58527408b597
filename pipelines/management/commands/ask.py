import shlex
from contextlib import nullcontext
from typing import Any

from django.core.management.base import CommandParser

from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.knowledge.models import Document
from memory.users import DEFAULT_USER, get_user
from pipelines.assistant.answers import Exchange, get_exchange
from pipelines.assistant.intents import Deliverable
from pipelines.assistant.questions import ask
from pipelines.assistant.rendering import FORMATS
from pipelines.management.answers import AnswerCommand, showing_sentences


class Command(AnswerCommand):
    help = "Answer a question from the policy documents, with checked citations."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("question")
        parser.add_argument("--user", default=DEFAULT_USER)
        parser.add_argument("--session", default="", help="A conversation's name. Use it again to ask a follow-up.")
        parser.add_argument("--report", action="store_true", help="Also store a report, in Markdown.")
        parser.add_argument(
            "--report-format", type=str.lower, choices=FORMATS, help="Store the report in this format instead."
        )
        parser.add_argument(
            "--report-kind", choices=list(map(str, Deliverable)), help="Write this report on the question's subject."
        )
        parser.add_argument("--as-of", metavar="DATE", help="Answer from the versions that were in force on this day.")
        parser.add_argument("--key", default="", help="An idempotency key. Using it again joins the same run.")

    def run(self, *, question: str, session: str, key: str, **options: Any) -> Exchange:
        user = get_user(options["user"])
        report = options["report_format"] or ("md" if options["report"] else "")
        wishes = {"report": report, "report_kind": options["report_kind"] or "", "as_of": options["as_of"]}
        run = ask(user=user, question=question, session=session, key=key, **wishes)
        if not Document.objects.exists():
            self.warn("No documents are loaded yet. Load yours with `crewkeep ingest PATH`.")
        is_watched = self.console.is_terminal and not options["json"]
        with showing_sentences(run, self.console) if is_watched else nullcontext():
            wait_for(run)
        return get_exchange(user=user, run_id=run.pk)

    def show(self, result: Exchange) -> None:
        if result.status != Status.SUCCEEDED:
            return
        self.show_answer(result)
        self.say()
        user = ["--user", self.options["user"]] if self.options["user"] != DEFAULT_USER else []
        if result.report:
            self.say(f"Report: {shlex.join(['crewkeep', 'artifacts', 'get', result.report, *user])}", style="dim")
        self.say(f"Run {result.run}. For a follow-up, add --session {shlex.quote(result.session or '')}", style="dim")

    def failure(self, result: Exchange) -> str | None:
        if result.status == Status.SUCCEEDED:
            return None
        return f"{result.error or 'The run was cancelled.'}\nTo go on with it: crewkeep runs retry {result.run}"
