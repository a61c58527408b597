"""The steps of an answer that need a model. Importing this module imports CrewAI."""

from collections.abc import Sequence

from django.utils import timezone

from pipelines.assistant.checking import Rejected, check_reply, cited_numbers
from pipelines.assistant.evidence import Evidence, describe, evidence_so_far
from pipelines.assistant.findings import Finding
from pipelines.assistant.wording import Wording
from pipelines.engine.kickoff import CrewFailed, kickoff
from pipelines.execution import Execution
from pipelines.llm.replies import without_fence, without_thinking
from pipelines.models import Call
from pipelines.runs.readings import POLICY_TOOL

RESEARCHER = "pipelines.engine.crews.policy_assistant.crew:PolicyResearch"
WRITER = "pipelines.engine.crews.policy_assistant.crew:PolicyReport"
TRIES = 2


def research(
    execution: Execution, *, question: str, evidence: Sequence[Evidence], memory: str, wording: Wording
) -> Finding | None:
    """The researcher's answer, or None if it failed the check twice."""
    now = f"{timezone.localtime(execution.run.created_at):%A %Y-%m-%d %H:%M %Z}"
    inputs = {"question": question, "memory": memory, "language": wording.language, "now": now, "correction": ""}
    for _ in range(TRIES):
        try:
            reply = kickoff(execution, RESEARCHER, inputs | {"clauses": describe(evidence)}).output
            evidence = evidence_so_far(execution)
            personal = bool(memory) or _used_a_personal_tool(execution)
            return check_reply(reply, evidence, wording=wording, may_be_personal=personal)
        except (Rejected, CrewFailed) as fault:
            execution.note("answer_rejected", str(fault))
            inputs["correction"] = f"\nYour last reply was rejected. {fault}"
    return None


def write_details(execution: Execution, *, question: str, finding: Finding, wording: Wording) -> str:
    """The report writer's Markdown, or nothing if it does not keep to the checked citations."""
    cited = {quote.number: Evidence(quote.number, quote.clause, quote.text) for quote in finding.quotes}
    inputs = {"question": question, "answer": finding.text, "language": wording.language}
    try:
        reply = kickoff(execution, WRITER, inputs | {"clauses": describe(cited.values())}).output
    except CrewFailed as fault:
        execution.note("details_rejected", str(fault))
        return ""
    details = without_fence(without_thinking(reply))
    numbers = set(cited_numbers(details))
    if numbers and numbers <= cited.keys():
        return details
    execution.note("details_rejected", "The report writer cited nothing, or a clause that the answer does not cite.")
    return ""


def _used_a_personal_tool(execution: Execution) -> bool:
    calls = execution.run.calls.filter(kind=Call.Kind.TOOL, outcome=Call.Outcome.OK, discarded=False)
    return calls.exclude(name=POLICY_TOOL).exists()
