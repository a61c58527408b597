"""What a worker does with a question: gather, search, research, report, store."""

from dataclasses import asdict
from functools import partial
from typing import Any

from memory.chats.messages import add_message
from memory.models import Message
from pipelines.assistant.asking import CREW, clean_question, clean_report, question_message
from pipelines.assistant.evidence import search_for_question
from pipelines.assistant.findings import Finding, quoted
from pipelines.assistant.models import Answer, Citation
from pipelines.assistant.reports import save_report
from pipelines.assistant.wording import wording_for
from pipelines.execution import Execution
from pipelines.learning.context import Context, gather, previous_questions
from pipelines.learning.queue import learn_from
from pipelines.llm import chat
from pipelines.models import Call


def answer(execution: Execution) -> None:
    inputs = execution.run.inputs
    question, report = clean_question(inputs["question"]), clean_report(inputs.get("report", ""))
    wording, context = wording_for(question), _recall(execution, question)
    evidence = search_for_question(execution, question, context.previous_questions)
    details = ""
    if chat.is_configured():
        # CrewAI takes seconds to import, and an answer without a model needs none of it.
        from pipelines.assistant.research import research, write_details

        finding = research(execution, question=question, evidence=evidence, memory=context.text, wording=wording)
        finding = finding or quoted(evidence, reason=wording.unchecked, wording=wording)
        if report and finding.basis == Answer.Basis.CHECKED:
            details = write_details(execution, question=question, finding=finding, wording=wording)
    else:
        finding = quoted(evidence, reason=wording.no_model, wording=wording)
    if report:
        save_report(execution, question=question, finding=finding, details=details, wording=wording, extension=report)
    _finish(execution, finding)


def _recall(execution: Execution, question: str) -> Context:
    run = execution.run

    if not chat.is_configured():
        # Only a model reads memory. The search needs no more than the questions that this one may follow up.
        earlier = partial(previous_questions, conversation=run.conversation, run_id=run.pk)
        return Context("", execution.record(Call.Kind.RECALL, "questions", None, earlier))

    def produce() -> dict[str, Any]:
        return asdict(gather(user=run.user, query=question, conversation=run.conversation, run_id=run.pk, crew=CREW))

    return Context(**execution.record(Call.Kind.RECALL, "context", {"query": question}, produce))


def _finish(execution: Execution, finding: Finding) -> None:
    run = execution.run
    with execution.finishing(finding.text):
        stored = Answer.objects.create(run=run, basis=finding.basis)
        Citation.objects.bulk_create(
            Citation(answer=stored, number=quote.number, clause=quote.clause, quote=quote.text, start=quote.start)
            for quote in finding.quotes
        )
        question = question_message(run)
        reply = add_message(
            conversation=question.conversation, role=Message.Role.ASSISTANT, content=finding.text, run_id=run.pk
        )
        learn_from(run=run, question=question, answer=reply)
