"""What a worker does with a question.

It reads the question's date, finds clauses, has the model answer from them, and stores what has passed the check.
Sentences go to the run's stream as they pass. Without a model, the closest clauses are quoted.
"""

from dataclasses import replace

from django.utils import timezone

from memory.chats.conversations import add_message
from memory.models import Message
from memory.times import parse_day
from pipelines.assistant import history, intents, reports
from pipelines.assistant.citations import Finding, Quote, cited_numbers, quoted
from pipelines.assistant.intents import Deliverable, Moment
from pipelines.assistant.models import Answer, Citation
from pipelines.assistant.questions import clean_inputs, question_message, resent_history
from pipelines.assistant.relevance import is_follow_up, search_for_question
from pipelines.assistant.research import Research
from pipelines.assistant.support import sentences_of
from pipelines.assistant.wording import Wording, wording_for
from pipelines.execution import Execution
from pipelines.journal.calls import discard_text
from pipelines.learning.context import previous_questions
from pipelines.learning.extraction import learn_from
from pipelines.llm import chat
from pipelines.llm.keys import redact
from pipelines.models import Call, Run, Update

STREAM_PART = "answer"


def answer(execution: Execution) -> None:
    inputs = clean_inputs(execution.run.inputs)
    question, extension = inputs["question"], inputs["report"]
    wording, stream = wording_for(question), AnswerStream(execution)
    kind = inputs.get("report_kind") or intents.deliverable_for(question, wants_file=bool(extension))
    if kind:
        finding = reports.deliver(execution, Deliverable(kind), question, wording, extension or "md")
    else:
        finding = _find(execution, question, wording, stream)
        if extension:
            reports.report_on_answer(execution, question, finding, wording, extension)
    _finish(execution, finding, stream)


class AnswerStream:
    """Sends an answer to the run's stream, sentence by sentence. It takes findings, so all its text is checked."""

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.sent = ""

    def extend(self, finding: Finding) -> None:
        """Send what is new in the answer so far. After a retry, the model may repeat what has been sent."""
        text = redact(finding.text)
        if not self.sent.startswith(text):
            with self.execution.journal.writing():
                self.complete(finding)
            self.sent = text

    def complete(self, finding: Finding) -> None:
        """Send the rest of this finding, or all of it if it differs from what was sent. Call it in a transaction."""
        run, text, start = self.execution.run, redact(finding.text), len(self.sent)
        if not text.startswith(self.sent):
            discard_text(run, [STREAM_PART])
            start = 0
        ends = [match.end() for match in sentences_of(text)] if finding.basis == Answer.Basis.CHECKED else []
        for end in [*ends[:-1], len(text)]:
            # The number of a list's item is no sentence.
            if end > start and (end == len(text) or any(map(str.isalpha, text[start:end]))):
                numbers = cited_numbers(text[start:end])
                sources = {quote.number: _source_of(quote) for quote in finding.quotes if quote.number in numbers}
                run.tell(Update.Kind.SENTENCE, part=STREAM_PART, text=text[start:end], sources=list(sources.values()))
                start = end


def _source_of(quote: Quote) -> dict[str, object]:
    clause, version = quote.clause, quote.clause.version
    place = {"document": version.document.name, "version": version.number, "clause": clause.label, "page": clause.page}
    return {"number": quote.number, **place}


def _find(execution: Execution, question: str, wording: Wording, stream: AnswerStream) -> Finding:
    run = execution.run
    if intents.asks_what_changed(question):
        differences = history.find_differences(execution, question)
        if differences or intents.asks_only_what_changed(question):
            return history.tell_differences(differences, wording)

    def recall() -> list[str]:
        return previous_questions(conversation=run.conversation, run_id=run.pk, history=resent_history(run))

    earlier = execution.record(Call.Kind.RECALL, "questions", None, recall)
    moment = _moment_of(run, question, earlier)
    too_early = history.nothing_in_force(run.user, moment.day, wording) if moment.day else None
    if too_early:
        return too_early
    evidence = search_for_question(execution, moment.query, earlier, moment.day)

    def show(so_far: Finding) -> None:
        stream.extend(_dated(so_far, moment, wording))

    if chat.is_configured():
        finding = Research(execution, question, evidence, moment.day, wording, show).finding()
    else:
        finding = quoted(evidence, reason=wording.no_model, wording=wording)
        if not finding.quotes and intents.is_statement(question):
            finding = Finding(Answer.Basis.PERSONAL, f"{wording.noted}\n\n{wording.personal}")
    return _dated(finding, moment, wording)


def _moment_of(run: Run, question: str, earlier: list[str]) -> Moment:
    """The run's `as_of`, or else the date in the question, or in the one that it follows up."""
    today = timezone.localdate(run.created_at)
    asked = intents.time_asked_about(question, today=today)
    query = asked.rest if asked and any(map(str.isalnum, asked.rest)) else question
    if run.inputs.get("as_of"):
        return Moment(parse_day(str(run.inputs["as_of"])), query)
    if asked is None and earlier and is_follow_up(question) and not intents.NOW.search(question):
        asked = intents.time_asked_about(earlier[-1], today=today)
    if asked and asked.day != today and (asked.is_past_tense or history.has_versions_on(run.user, asked.day)):
        return Moment(asked.day, query, asked.start)
    if intents.asks_for_earlier_rule(question):
        return Moment(history.day_before_change(run.user, question, today=today), query)
    return Moment(None, query)


def _dated(finding: Finding, moment: Moment, wording: Wording) -> Finding:
    if moment.day is None or finding.basis == Answer.Basis.PERSONAL:
        return finding
    return replace(finding, text=f"{history.versions_used(finding, moment, wording)}\n{finding.text}", is_dated=True)


def _finish(execution: Execution, finding: Finding, stream: AnswerStream) -> None:
    run = execution.run
    with execution.finishing(finding.text):
        stream.complete(finding)
        stored = Answer.objects.create(run=run, basis=finding.basis, by_sentence=True, is_dated=finding.is_dated)
        Citation.objects.bulk_create(
            Citation(answer=stored, number=quote.number, clause=quote.clause, quote=quote.text, start=quote.start)
            for quote in finding.quotes
        )
        question = question_message(run)
        reply = add_message(
            conversation=question.conversation, role=Message.Role.ASSISTANT, content=finding.text, run_id=run.pk
        )
        learn_from(run=run, question=question, answer=reply)
