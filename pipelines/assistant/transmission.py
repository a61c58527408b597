"""An answer on its way to the run's stream. Only findings come here, so only what has passed the check."""

from pipelines.assistant.checking import cited_numbers
from pipelines.assistant.findings import Finding, Quote
from pipelines.assistant.models import Answer
from pipelines.assistant.support import sentences_of
from pipelines.execution import Execution
from pipelines.journal.updates import discard
from pipelines.llm.keys import redact
from pipelines.models import Update

PART = "answer"


class Transmission:
    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.sent = ""

    def extend(self, finding: Finding) -> None:
        """Send what is new in the answer so far. A model that is retried may be saying the same again."""
        if not self.sent.startswith(text := redact(finding.text)):
            with self.execution.journal.writing():
                self.complete(finding)
            self.sent = text

    def complete(self, finding: Finding) -> None:
        """In the caller's transaction, make the stream's text this finding's."""
        run, text, start = self.execution.run, redact(finding.text), len(self.sent)
        if not text.startswith(self.sent):
            discard(run, [PART])
            start = 0
        ends = [match.end() for match in sentences_of(text)] if finding.basis == Answer.Basis.CHECKED else []
        for end in [*ends[:-1], len(text)]:
            # The number of a list's item is no sentence.
            if end > start and (end == len(text) or any(map(str.isalpha, text[start:end]))):
                numbers = cited_numbers(text[start:end])
                sources = {quote.number: source_of(quote) for quote in finding.quotes if quote.number in numbers}
                run.tell(Update.Kind.SENTENCE, part=PART, text=text[start:end], sources=list(sources.values()))
                start = end


def source_of(quote: Quote) -> dict[str, object]:
    clause, version = quote.clause, quote.clause.version
    place = {"document": version.document.name, "version": version.number, "clause": clause.label, "page": clause.page}
    return {"number": quote.number, **place}
