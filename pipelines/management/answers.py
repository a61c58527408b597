"""How an answer looks in a terminal, while it is being written and once it is finished."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from memory.jobs.processes import every
from memory.management.base import CrewkeepCommand
from memory.text import printable
from pipelines.assistant.answers import Exchange
from pipelines.assistant.models import Answer
from pipelines.assistant.wording import wording_for
from pipelines.models import Run, Update
from pipelines.runs.streams import read_stream

LOOK_SECONDS = 0.05


class AnswerCommand(CrewkeepCommand):
    def show_answer(self, exchange: Exchange) -> None:
        self.say(exchange.answer)
        wording = wording_for(exchange.question)
        if exchange.is_outdated:
            self.warn(wording.outdated)
        if exchange.basis == Answer.Basis.QUOTED:
            return
        for cited in exchange.citations:
            source = wording.name_source(cited.document, cited.version, cited.clause, cited.page, ocr=cited.ocr)
            self.say(f"\n[{cited.number}] {source}", style="bold")
            self.say(cited.quote)


@contextmanager
def showing_sentences(run: Run, console: Console) -> Iterator[None]:
    """Show an answer's sentences as they come. They are cleared at the end, to make way for the finished answer."""
    text, last_id = "", 0

    def look() -> None:
        nonlocal text, last_id
        page = read_stream(run, after=last_id)
        last_id = page.last_id
        for news in page.news:
            if news.kind in (Update.Kind.SENTENCE, Update.Kind.DISCARD):
                text = text + news.data["text"] if news.kind == Update.Kind.SENTENCE else ""
                live.update(Text(printable(text)), refresh=live.is_started)

    with Live(console=console, transient=True, auto_refresh=False) as live, every(LOOK_SECONDS, look, name="stream"):
        yield
