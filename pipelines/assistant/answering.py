"""What a worker does with a question: its date and subject, clauses, the model, the check, and the stored answer."""

from dataclasses import replace
from functools import partial

from memory.chats.messages import add_message
from memory.models import Message
from pipelines.assistant import history, intents, reports
from pipelines.assistant.asking import clean_inputs, question_message
from pipelines.assistant.evidence import search_for_question
from pipelines.assistant.findings import Finding, quoted
from pipelines.assistant.intents import Deliverable
from pipelines.assistant.models import Answer, Citation
from pipelines.assistant.research import Research
from pipelines.assistant.transmission import Transmission
from pipelines.assistant.wording import Wording, wording_for
from pipelines.execution import Execution
from pipelines.learning.context import previous_questions
from pipelines.learning.queue import learn_from
from pipelines.llm import chat
from pipelines.models import Call


def answer(execution: Execution) -> None:
    inputs = clean_inputs(execution.run.inputs)
    question, extension = inputs["question"], inputs["report"]
    wording, transmission = wording_for(question), Transmission(execution)
    kind = inputs.get("report_kind") or intents.deliverable_for(question, wants_file=bool(extension))
    if kind:
        finding = reports.deliver(execution, Deliverable(kind), question, wording, extension or "md")
    else:
        finding = _find(execution, question, wording, transmission)
        if extension:
            reports.report_on_answer(execution, question, finding, wording, extension)
    _finish(execution, finding, transmission)


def _find(execution: Execution, question: str, wording: Wording, transmission: Transmission) -> Finding:
    run = execution.run
    if intents.asks_what_changed(question):
        differences = history.find_differences(execution, question)
        if differences or intents.asks_only_what_changed(question):
            return history.tell_differences(differences, wording)
    recall = partial(previous_questions, conversation=run.conversation, run_id=run.pk)
    earlier = execution.record(Call.Kind.RECALL, "questions", None, recall)
    moment = history.moment_of(execution, question, earlier)
    if moment.day and (finding := history.nothing_in_force(run.user, moment.day, wording)):
        return finding
    evidence = search_for_question(execution, moment.query, earlier, moment.day)

    def show(so_far: Finding) -> None:
        transmission.extend(_dated(so_far, moment, wording))

    if chat.is_configured():
        finding = Research(execution, question, evidence, moment.day, wording, show).finding()
    else:
        finding = quoted(evidence, reason=wording.no_model, wording=wording)
        if not finding.quotes and intents.is_statement(question):
            finding = Finding(Answer.Basis.PERSONAL, f"{wording.noted}\n\n{wording.personal}")
    return _dated(finding, moment, wording)


def _dated(finding: Finding, moment: history.Moment, wording: Wording) -> Finding:
    if moment.day is None or finding.basis == Answer.Basis.PERSONAL:
        return finding
    return replace(finding, text=f"{history.versions_used(finding, moment, wording)}\n{finding.text}", is_dated=True)


def _finish(execution: Execution, finding: Finding, transmission: Transmission) -> None:
    run = execution.run
    with execution.finishing(finding.text):
        transmission.complete(finding)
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
