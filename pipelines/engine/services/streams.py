"""A crew's text, which goes to the run's stream while a model writes it."""

from time import monotonic

from django.db import connection

from memory.database import OUTAGES
from memory.jobs.lease import LeaseLost
from pipelines.execution import current
from pipelines.journal.calls import as_stored, discard_text
from pipelines.journal.scopes import Scope
from pipelines.llm.keys import redact
from pipelines.models import Update

# Each piece is a row, so words are sent on in handfuls.
PIECE_SECONDS = 0.1


class TextPart:
    """The text of the model call whose scope this is."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.shown = ""
        self._due_at = monotonic() + PIECE_SECONDS

    def grow(self, text: str) -> None:
        if monotonic() >= self._due_at:
            self.show(text.rstrip())

    def show(self, text: str) -> None:
        """Send what is new in this text. If it does not continue what was sent, as after a retry, it replaces that."""
        text = redact(text)
        if text == self.shown:
            return
        is_anew = not text.startswith(self.shown)
        piece = text if is_anew else text.removeprefix(self.shown)
        if self.scope.ask_worker(add_text, self.scope.path.rpartition("/")[2], piece, is_anew=is_anew):
            self.shown = text
        self._due_at = monotonic() + PIECE_SECONDS


def add_text(part: str, text: str, *, is_anew: bool) -> bool:
    """False if it could not be stored. The call is being paid for, so that is no reason to stop it."""
    journal, run = current().journal, current().run
    task, agent = as_stored([journal.scope.task, journal.scope.agent])
    try:
        with journal.writing():
            if is_anew:
                discard_text(run, [part])
            if text:
                run.tell(Update.Kind.TEXT, part=part, task=task, agent=agent, text=redact(text))
    except LeaseLost:
        return False
    except OUTAGES:
        connection.close()
        return False
    return True
