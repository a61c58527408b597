"""How an answer looks in a terminal."""

from memory.management.base import CrewkeepCommand
from pipelines.assistant.answers import Exchange
from pipelines.assistant.models import Answer
from pipelines.assistant.wording import wording_for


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
