"""Whatever would wait at the keyboard waits for a stored decision instead, and holds no worker meanwhile."""

from collections.abc import Sequence
from typing import Any, TextIO

from crewai.agents.parser import AgentFinish
from crewai.core.providers.human_input import SyncHumanInputProvider

from pipelines.engine.services.checkpoints import decision_under
from pipelines.execution import OutsideRun, active, current
from pipelines.llm.keys import redact
from pipelines.models import Approval
from pipelines.runs.approvals import ApprovalNeeded

SCREEN_CHARACTERS = 2000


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
    shown = redact(context) + draft
    raise scope.stop(
        ApprovalNeeded(Approval(key=key, kind=kind, task=scope.task, draft=shown, outcomes=list(outcomes)))
    )


class ApprovalProvider(SyncHumanInputProvider):
    """For a task with `human_input=True`."""

    def handle_feedback(self, formatted_answer: AgentFinish, context: Any) -> AgentFinish:
        answer = formatted_answer
        while (approval := decision_on(self._get_output_string(answer))).decision == Approval.Decision.REJECTED:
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
