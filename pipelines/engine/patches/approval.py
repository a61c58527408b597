"""Turns `human_input=True` from a question on standard input into a stored approval."""

from typing import Any

from crewai.agents.parser import AgentFinish
from crewai.core.providers.human_input import SyncHumanInputProvider

from pipelines.engine.patching import Original, around
from pipelines.execution import current
from pipelines.llm.keys import redact
from pipelines.models import Approval
from pipelines.runs.approvals import ApprovalNeeded


@around(SyncHumanInputProvider, "handle_feedback")
def await_approval(original: Original, provider: SyncHumanInputProvider, answer: AgentFinish, context: Any) -> Any:
    while (approval := decision_on(provider._get_output_string(answer))).decision == Approval.Decision.REJECTED:
        context.messages.append(context._format_feedback_message(approval.comment))
        answer = context._invoke_loop()
    context.ask_for_human_input = False
    return answer


def decision_on(draft: str) -> Approval:
    """The stored decision. If there is none yet, the run pauses."""
    execution, draft = current(), redact(draft)
    scope = execution.journal.scope
    key = scope.next_key("approval", draft)
    decided = execution.run.approvals.filter(key=key).exclude(decision=Approval.Decision.PENDING)
    if approval := scope.at_home(decided.first):
        return approval
    raise scope.stop(ApprovalNeeded(Approval(run=execution.run, key=key, task=scope.task, draft=draft)))
