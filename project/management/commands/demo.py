import shutil
import sys
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from memory.errors import Conflict, CrewkeepError
from memory.jobs import wait_for
from memory.knowledge.access import check_destination
from memory.knowledge.drafts import UploadOutcome
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document
from memory.knowledge.versions import restore_document, retire
from memory.users import DEMO_USER, OPERATOR, get_user
from pipelines.assistant.answers import Exchange, get_exchange
from pipelines.assistant.questions import ask
from pipelines.llm import chat
from pipelines.management.answers import AnswerCommand

HANDBOOKS = Path(__file__).parents[2] / "demo"
# The demo keeps to a user, a collection and document names of its own, so it can be run beside real data.
NAME = "demo"
QUESTIONS = {
    "staff-handbook.md": "How many days of annual leave do I get?",
    "员工手册.md": "去上海出差，住宿费标准是多少？",
}
NEXT_STEPS = """\
  crewkeep ask "And for part-timers?" --user demo --session demo-1    a follow-up
  crewkeep ask "Can I work from home?" --user demo --report           an answer with a stored report
  crewkeep ingest PATH                                                load your own documents
  crewkeep serve                                                      the chat page and the admin"""


class Command(AnswerCommand):
    help = "Load an English and a Chinese staff handbook, and answer a question from each."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--remove", action="store_true", help="Take the handbooks out of search instead.")

    def run(self, **options: Any) -> list[Exchange] | None:
        if options["remove"]:
            for document in Document.objects.filter(is_demo=True):
                if document.versions.in_force().exists():
                    retire(document=document)
            self.say("The demo's handbooks are no longer searched.")
            return None
        user = get_user(DEMO_USER)
        for filename in QUESTIONS:
            outcome = load_handbook(filename, user)
            self.say(f"Loaded {outcome.document}: {outcome.clauses} clauses.", style="dim")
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
        self.say("\nThe handbooks are made up. Once you load a document of your own, they answer only the user demo.")

    def failure(self, result: list[Exchange] | None) -> str | None:
        return next((exchange.error for exchange in result or () if exchange.error), None)


def load_handbook(filename: str, user: User) -> UploadOutcome:
    name, content = f"{NAME}-{filename}", (HANDBOOKS / filename).read_bytes()
    collection = "" if Document.objects.filter(name=name).exists() else collection_for(user)
    [outcome] = ingest(
        content=content, filename=filename, user=OPERATOR, name=name, collection=collection, is_demo=True
    )
    if outcome.error:
        raise CrewkeepError(outcome.error)
    document = Document.objects.get(name=name)
    if document.retired_on:
        restore_document(document=document)
    return outcome


def collection_for(user: User) -> str:
    """The demo's own, unless one of the organisation's has that name or one like it."""
    try:
        check_destination(name=NAME, user=user)
    except Conflict:
        return f"crewkeep-{NAME}"
    return NAME
