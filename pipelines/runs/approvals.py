"""Runs that wait for a person. No worker is held: the run ends its attempt, and the decision queues the next."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from memory.errors import Conflict, InvalidInput, TooLarge
from memory.jobs import Lease, Status, requeue
from memory.text import storable
from pipelines.models import Approval, Run

MAX_COMMENT_LENGTH = 20_000


class ApprovalNeeded(Exception):
    """Its one argument is the unsaved approval that the run is to wait on."""


def pause_for(lease: Lease[Run], approval: Approval) -> None:
    # One transaction, so that nobody can decide before the run waits.
    with lease.guard():
        lease.job.approvals.filter(decision=Approval.Decision.PENDING).delete()
        approval.run = lease.job
        approval.save()
        lease.pause()


def pending_approval(run: Run) -> Approval | None:
    if run.status != Status.WAITING:
        return None
    return run.approvals.filter(decision=Approval.Decision.PENDING).first()


def approve(*, run: Run, by: User | None, comment: str = "", approval_id: int | None = None) -> Approval:
    """Let the run go on. With the id of the draft that was read, a second click cannot approve the next one."""
    return decide(run, Approval.Decision.APPROVED, by, comment, approval_id)


def reject(*, run: Run, by: User | None, comment: str, approval_id: int | None = None) -> Approval:
    """Have the agent redo the task with the comment. The new draft waits for approval in turn."""
    if not comment.strip():
        raise InvalidInput("A rejection needs a comment that tells the agent what to change.")
    return decide(run, Approval.Decision.REJECTED, by, comment, approval_id)


@transaction.atomic
def decide(run: Run, decision: str, by: User | None, comment: str, approval_id: int | None) -> Approval:
    if len(comment) > MAX_COMMENT_LENGTH:
        raise TooLarge(f"A comment has at most {MAX_COMMENT_LENGTH:,} characters.")
    comment = storable(comment.strip())
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    approvals = run.approvals.order_by("id")
    approval = approvals.last() if approval_id is None else approvals.filter(pk=approval_id).first()
    if approval and (approval.decision, approval.comment) == (decision, comment):
        return approval
    if approval is None or approval != pending_approval(run):
        if run.status == Status.WAITING:
            raise Conflict(f"Run {run.pk} waits on another draft. Read it with `crewkeep runs show`.")
        raise Conflict(f"Run {run.pk} does not wait for approval. Its status is {run.status}.")
    approval.decision, approval.comment, approval.decided_by = decision, comment, by
    approval.decided_at = timezone.now()
    approval.save()
    if run.deadline:
        # The time that a person takes does not count.
        run.change(Q(), deadline=run.deadline + (approval.decided_at - approval.created_at))
    requeue(run, event=decision)
    return approval
