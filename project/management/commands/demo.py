import shutil
import sys
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from memory.errors import CrewkeepError
from memory.jobs import wait_for
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document
from memory.knowledge.versions import retire
from memory.users import get_user
from pipelines import chat
from pipelines.assistant.answers import Exchange, get_exchange
from pipelines.assistant.asking import ask
from pipelines.assistant.management.base import AnswerCommand

HANDBOOKS = Path(__file__).parents[2] / "demo"
# The demo keeps to a user, a collection and document names of its own, so it can be run beside real data.
NAME = "demo"
QUESTIONS = {
    "staff-handbook.md": "How many days of annual leave do I get?",
    "员工手册.md": "去上海出差，住宿费标准是多少？",
}
NEXT_STEPS = """\
  crewkeep ask "And for part-timers?" --user demo --session demo-1    a follow-up
  crewkeep ask "Can I work from home?" --report                       an answer with a stored report
  crewkeep ingest PATH                                                load your own documents
  crewkeep serve                                                      the chat page and the admin"""


class Command(AnswerCommand):
    help = "Load an English and a Chinese staff handbook, and answer a question from each."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--remove", action="store_true", help="Take the handbooks out of search instead.")

    def run(self, **options: Any) -> list[Exchange] | None:
        if options["remove"]:
            for document in Document.objects.filter(name__in=[f"{NAME}-{name}" for name in QUESTIONS], retired_on=None):
                retire(document=document)
            self.say("The demo's handbooks are no longer searched.")
            return None
        for filename in QUESTIONS:
            content = (HANDBOOKS / filename).read_bytes()
            [outcome] = ingest(content=content, filename=filename, name=f"{NAME}-{filename}", collection=NAME)
            if outcome.error:
                raise CrewkeepError(outcome.error)
            self.say(f"Loaded {outcome.document}: {outcome.clauses} clauses.", style="dim")
        user = get_user(NAME)
        runs = (
            wait_for(ask(user=user, question=question, session=f"{NAME}-{number}"), here=True)
            for number, question in enumerate(QUESTIONS.values(), start=1)
        )
        return [get_exchange(user=user, run_id=run.pk) for run in runs]

    def show(self, result: list[Exchange]) -> None:
        if self.failure(result):
            return
        for exchange in result:
            self.say(f"\n> {exchange.question}\n", style="bold cyan")
            self.show_answer(exchange)
        self.say("\nTry next:", style="bold")
        self.say(NEXT_STEPS)
        if not shutil.which("crewkeep"):
            self.say(f"\n`crewkeep` is not on your PATH. In its place, type {sys.argv[0]}")
        if not chat.is_configured():
            self.say(
                "\nFor written answers, set CREWKEEP_LLM_MODEL, and CREWKEEP_LLM_BASE_URL or CREWKEEP_LLM_API_KEY."
            )
        self.say("\nThe handbooks are made up. Before real use, take them out of search: crewkeep demo --remove")

    def failure(self, result: list[Exchange] | None) -> str | None:
        return next((exchange.error for exchange in result or () if exchange.error), None)
