"""Whatever would wait at the keyboard waits for a stored decision instead, and holds no worker meanwhile."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from crewai.agents.parser import AgentFinish
from crewai.core.providers.human_input import SyncHumanInputProvider

from pipelines.engine.services.checkpoints import decision_under
from pipelines.execution import OutsideRun, active, current
from pipelines.llm.keys import redact
from pipelines.models import Approval
from pipelines.runs.approvals import ApprovalNeeded

SCREEN_CHARACTERS = 2000


AGREEING = re.compile(r"(approve|accept|confirm|publish)(d|ed)?|approval|yes|ok|okay|go|proceed|通过|同意|批准|确认")
REFUSING = re.compile(r"(reject|decline|discard|cancel|abort)(d|ed|led)?|deny|denied|no|stop|驳回|拒绝|取消")


class AskedOutsideRun(OutsideRun):
    pass


def decision_on(
    draft: str, *, kind: str = Approval.Kind.DRAFT, outcomes: Sequence[str] = (), context: str = ""
) -> Approval:
    """The stored decision. If there is none yet, the run pauses. `context` is shown first, and may vary."""
    scope, draft = current().journal.scope, redact(draft)
    key = scope.next_key("approval", draft)
    if approval := scope.on_worker(decision_under, key):
        return approval
    pending = Approval(key=key, kind=kind, task=scope.task, draft=redact(context) + draft, outcomes=list(outcomes))
    raise scope.stop(ApprovalNeeded(pending))


def outcome_of(decision: Approval, outcomes: list[str], ask_model: Callable[[str, list[str]], str]) -> str:
    """The outcome that a `@human_feedback` step routes by, after an approval or a rejection.

    The model is asked only when the decision leaves a choice. A rejection never takes the branch that agrees.
    """
    agreeing = [outcome for outcome in outcomes if AGREEING.fullmatch(outcome.casefold())]
    refusing = [outcome for outcome in outcomes if REFUSING.fullmatch(outcome.casefold())]
    if refusing and not agreeing and len(outcomes) == 2:
        agreeing = [outcome for outcome in outcomes if outcome not in refusing]
    approved = decision.decision == Approval.Decision.APPROVED
    possible = (agreeing if approved else [outcome for outcome in outcomes if outcome not in agreeing]) or outcomes
    for outcome in outcomes if approved else possible:
        if outcome.casefold() == decision.comment.casefold():
            return outcome
    if len(possible) == 1:
        return possible[0]
    if agreeing and decision.comment:
        # The word "Rejected" would draw the model to the outcome of that name, away from one that asks for changes.
        return ask_model(decision.comment, possible)
    return ask_model(f"{'Approved' if approved else 'Rejected'}. {decision.comment}".strip(), possible)


class ApprovalProvider(SyncHumanInputProvider):
    """For a task with `human_input=True`."""

    def handle_feedback(self, formatted_answer: AgentFinish, context: Any) -> AgentFinish:
        answer = formatted_answer
        while True:
            approval = decision_on(self._get_output_string(answer))
            if approval.decision != Approval.Decision.REJECTED:
                break
            context.messages.append(context._format_feedback_message(approval.comment))
            answer = context._invoke_loop()
        context.ask_for_human_input = False
        return answer


class Screen:
    """Stands for standard output. It remembers the last lines, since a question often refers to a printed menu."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.text = ""

    def write(self, text: str) -> int:
        self.text = (self.text + text)[-SCREEN_CHARACTERS:]
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def input(self, prompt: object = "") -> str:
        """Stands for Python's `input`."""
        if active.get() is None:
            raise AskedOutsideRun("It asks at the keyboard.")
        printed, self.text = self.text, ""
        return decision_on(str(prompt), kind=Approval.Kind.QUESTION, context=printed).comment
