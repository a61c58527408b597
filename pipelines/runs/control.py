"""What a person can do to a run that exists."""

import json
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs.job import Status, cancel, requeue
from pipelines.models import Approval, Checkpoint, Run
from pipelines.runs.approvals import approvers_of
from pipelines.runs.crews import ASSISTANT, BUILTINS, find_crew
from pipelines.runs.readings import check_replay, saw_barred_clause
from pipelines.runs.submission import clean_budget, clean_inputs, clean_time_limit, submit


def cancel_run(*, run: Run) -> Run:
    """A call in flight is abandoned, and no other starts."""
    cancel(run)
    run.refresh_from_db()
    if run.status != Status.CANCELLED:
        raise Conflict(f"Run {run.pk} has already {run.status}, so there is nothing to cancel.")
    return run


@transaction.atomic
def retry_run(*, run: Run, max_tokens: int | None = None, deadline_seconds: float | None = None) -> Run:
    """Go on with a failed or cancelled run from its journal. The time limit starts again."""
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    check_retry(run)
    if run.tool_calls and not run.calls.exists():
        raise Conflict(f"The journal of run {run.pk} is archived, so a retry would repeat its tool calls. Fork it.")
    if run.cleared:
        start_over(run)
    check_replay(run)
    budget = run.max_tokens if max_tokens is None else clean_budget(max_tokens)
    limit = run.time_limit if deadline_seconds is None else clean_time_limit(deadline_seconds)
    run.change(Q(), max_tokens=budget, time_limit=limit, time_used=timedelta(), deadline=None)
    requeue(run)
    return run


def check_retry(run: Run) -> None:
    """The refusals that need no journal."""
    if run.status not in (Status.FAILED, Status.CANCELLED):
        raise Conflict(f"Only a failed or cancelled run can be retried. The status of {run.pk} is {run.status}.")
    if run.origin == Run.Origin.SCHEDULE and run.status == Status.FAILED and not run.attempt:
        # The row only reports the refusal. It has none of the schedule's inputs or limits.
        raise Conflict(f"Run {run.pk} was refused before it started, so there is nothing to retry. Mend its schedule.")
    if run.cleared == Run.Cleared.INPUTS or (run.cleared and run.parent_id):
        raise Conflict(f"What run {run.pk} was given has been forgotten, so it cannot be retried. Start a new run.")
    if run.cleared and run.tool_calls and run.crew not in BUILTINS:
        raise Conflict(
            f"Run {run.pk} saw something that has been forgotten, so a retry would repeat its tool calls. "
            "Start a new run, if they may be repeated."
        )
    find_crew(run.crew)


def start_over(run: Run) -> None:
    """Forgetting has blanked the run's journal, so a retry can reuse nothing of it."""
    run.checkpoints.all().delete()
    run.change(Q(), cleared="")


@transaction.atomic
def fork_run(*, run: Run, task: str, output: str | None = None) -> Run:
    """Start a new run after one of this run's finished tasks, given by name or number, and perhaps edited."""
    # Locked, so that forgetting either has cleared the run by now, or will find the fork.
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    check_fork(run)
    chosen = find_checkpoint(run, task)
    kept = run.checkpoints.filter(position__lte=chosen.position)
    decided = run.approvals.filter(created_at__lte=chosen.finished_at)
    group = approvers_of(run)
    if group and decided.exists():
        raise Conflict(
            f"A fork after {chosen.task} would act on what the group {group.name} approved for this run alone."
        )
    fork = submit(
        crew=run.crew,
        user=run.user,
        inputs=run.inputs,
        max_tokens=run.max_tokens or 0,
        deadline_seconds=run.time_limit.total_seconds() if run.time_limit else 0,
        origin=Run.Origin.FORK,
        parent=run,
    )
    for checkpoint in kept:
        if checkpoint == chosen and output is not None:
            edit(checkpoint, output)
        checkpoint.pk, checkpoint.run, checkpoint.key = None, fork, checkpoint.key if checkpoint.step else ""
        checkpoint.save()
    # A Flow passes its steps' feedback again on its way to the last kept step.
    for approval in decided.exclude(decision=Approval.Decision.PENDING) if chosen.step else []:
        approval.pk, approval.run = None, fork
        approval.save()
    fork.note("forked", f"From run {run.pk}, after the task {chosen.task}.")
    return fork


def check_fork(run: Run) -> None:
    if run.crew == ASSISTANT:
        raise Conflict(f"A run of {run.crew} cannot be forked. Start a new one.")
    if run.cleared:
        raise Conflict(f"Run {run.pk} saw something that has been forgotten, so it cannot be forked. Start a new run.")
    if saw_barred_clause(run):
        raise Conflict(f"Run {run.pk} saw a clause that its user may no longer read. Start a new run.")
    find_crew(run.crew)


def find_checkpoint(run: Run, task: str) -> Checkpoint:
    finished = list(run.checkpoints.order_by("position"))
    for checkpoint in finished:
        if task in (checkpoint.task, str(checkpoint.position)):
            return checkpoint
    names = ", ".join(checkpoint.task for checkpoint in finished) or "none"
    raise NotFound(f"Run {run.pk} has no finished task {task[:200]!r}. Its finished tasks: {names}.")


def edit(checkpoint: Checkpoint, output: str) -> None:
    if not output.strip():
        raise InvalidInput("The edited output is empty.")
    if checkpoint.step and checkpoint.step["result"] is None:
        raise InvalidInput(f"The step {checkpoint.task} returned nothing, so it has no output to edit.")
    # It reaches the next task as an input does, so the same limits hold.
    checkpoint.output, checkpoint.edited = clean_inputs({"output": output})["output"], True
    if checkpoint.data is not None:
        checkpoint.data = parse_typed_output(checkpoint)


def parse_typed_output(checkpoint: Checkpoint) -> Any:
    try:
        return clean_inputs({"output": json.loads(checkpoint.output)})["output"]
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"The task {checkpoint.task} has a typed output, so the edit must be JSON: {error}."
        ) from None
