"""A run's progress: its definition, its finished tasks and steps, its decisions, and the states of its Flows."""

import uuid
from collections.abc import Sequence
from typing import Any

from django.db.models import Max
from django.utils import timezone

from memory import provenance
from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.models import Message
from pipelines.execution import current
from pipelines.journal.calls import discard_text
from pipelines.journal.scopes import digest
from pipelines.models import Approval, Call, Checkpoint, FlowState, Update
from pipelines.models.journal import MAX_TASK_NAME_LENGTH


def record_definition(
    definition: str, *, tools: Sequence[str] = (), steps: Sequence[Any] = (), notes: Sequence[str] = ()
) -> None:
    journal, run = current().journal, current().run
    if run.definition == definition:
        return
    changed = bool(run.definition)
    with journal.writing(definition=definition, tools=list(tools), steps=list(steps)):
        if changed:
            discard_text(run)
            run.note("definition_changed", "The crew's definition changed. Only what still matches it is reused.")
        for note in notes:
            run.note("model_substituted", note)


def record_parts(*, tools: Sequence[str], notes: Sequence[str]) -> None:
    """The tools and the substituted models of a crew that is started along the way."""
    journal, run = current().journal, current().run
    noted = set(run.events.filter(kind="model_substituted").values_list("detail", flat=True)) if notes else set()
    if set(tools) - set(run.tools) or set(notes) - noted:
        with journal.writing(tools=sorted({*run.tools, *tools})):
            for note in sorted(set(notes) - noted):
                run.note("model_substituted", note)


def checkpoints_of_tasks() -> dict[str, Checkpoint]:
    return {checkpoint.task: checkpoint for checkpoint in current().run.checkpoints.all() if not checkpoint.step}


def checkpoints_of_flow(path: str) -> list[Checkpoint]:
    finished = current().run.checkpoints.order_by("position")
    return [checkpoint for checkpoint in finished if checkpoint.step and checkpoint.step["flow"] == path]


def start_step(name: str) -> None:
    execution = current()
    execution.journal.check_before_call(Call.Kind.VALUE)
    execution.note("step_started", name)


def save_step(checkpoint: Checkpoint) -> None:
    finished = current().run.checkpoints
    checkpoint.position = (finished.aggregate(last=Max("position"))["last"] or 0) + 1
    checkpoint.task = checkpoint.task[:MAX_TASK_NAME_LENGTH]
    if finished.filter(task=checkpoint.task).exists():
        checkpoint.task += f"#{checkpoint.position}"
    save_task(checkpoint)


def save_task(checkpoint: Checkpoint) -> None:
    journal, run = current().journal, current().run
    journal.keep_files()
    checkpoint.run, checkpoint.finished_at = run, timezone.now()
    with journal.writing():
        _log_trace(checkpoint)
        if run.attempt > 1 or run.parent_id:
            run.checkpoints.filter(task=checkpoint.task).delete()
        checkpoint.save()
        run.tell(Update.Kind.TASK, row=checkpoint.pk)


def tool_results(task: str, tools: list[str]) -> list[Call]:
    calls = current().run.calls.filter(task=task, kind=Call.Kind.TOOL, outcome=Call.Outcome.OK, name__in=tools)
    return list(calls.order_by("id"))


def decision_under(key: str) -> Approval | None:
    return current().run.approvals.filter(key=key).exclude(decision=Approval.Decision.PENDING).first()


def save_state(state_id: str, state: Any) -> None:
    """Keep the state of a Flow with `@persist` for a later run."""
    execution = current()
    with execution.journal.writing():
        execution.run.flow_states.update_or_create(
            key=digest(state_id), defaults={"state": state, "saved_at": timezone.now()}
        )


def load_state(state_id: str) -> Any:
    """The latest state that this user's runs of this crew saved. Ids are often plain words, which others use too."""
    run = current().run
    states = FlowState.objects.filter(key=digest(state_id), run__user=run.user_id, run__crew=run.crew)
    newest = states.order_by("saved_at").last()
    if newest is None:
        return None
    provenance.seen([provenance.run(newest.run_id)])
    return newest.state


def _log_trace(checkpoint: Checkpoint) -> None:
    run = checkpoint.run
    if run.conversation and checkpoint.output.strip():
        entry = Entry(
            role=Message.Role.ASSISTANT,
            name=(checkpoint.agent or checkpoint.task)[:200],
            content=checkpoint.output,
            run_id=run.pk,
            is_trace=True,
            event_id=uuid.uuid5(run.pk, checkpoint.task + checkpoint.key),
        )
        log_messages(conversation=run.conversation, entries=[entry])
