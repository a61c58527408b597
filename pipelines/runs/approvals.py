"""Runs that wait for a person. No worker is held: the run ends its attempt, and the decision queues the next."""

import logging
from contextlib import suppress
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.mail import send_mail
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from memory.errors import Conflict, Forbidden, InvalidInput, TooLarge
from memory.jobs.connections import without_connection
from memory.jobs.job import Status, enqueue, requeue
from memory.jobs.lease import Lease
from memory.knowledge.access import hidden_collections
from memory.text import is_chinese, storable
from pipelines.models import Approval, ApprovalMail, Crew, Run
from pipelines.runs.submission import find_run

logger = logging.getLogger(__name__)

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
        if settings.CREWKEEP_EMAIL_URL:
            for user in deciders_of(lease.job):
                if user.email:
                    enqueue(approval.mails.create(user=user))


def send_mail_to_approver(lease: Lease[ApprovalMail]) -> None:
    """It quotes nothing of the draft, since forgetting cannot reach a mailbox."""
    user, approval = lease.job.user, lease.job.approval
    # Someone may have decided while the mail server was down.
    if not (user.is_active and waiting_for(user).filter(pk=approval.pk).exists()):
        return
    run = approval.run
    values = {"crew": run.crew, "user": run.user.username, "run": run.pk}
    with translation.override("zh-hans" if is_chinese(approval.draft) else "en"):
        subject = _("%(crew)s waits for your decision") % values
        lines = [_("The run %(run)s of %(crew)s, which %(user)s started, waits for your decision.") % values]
        if settings.CREWKEEP_PUBLIC_URL:
            lines.append(f"{settings.CREWKEEP_PUBLIC_URL}/approvals/")
        else:
            lines.append(_("You find it in Crewkeep, under Approvals."))
    try:
        with without_connection():
            send_mail(subject, "\n\n".join(lines), None, [user.email])
    except OSError as error:
        # The error's own words may hold the address. No page lists these jobs, so the log is where an operator looks.
        reason = f"The mail server failed: {type(error).__name__}"
        logger.warning(reason)
        lease.try_later(reason)
    else:
        lease.finish(error="")


def pending_approval(run: Run) -> Approval | None:
    if run.status != Status.WAITING:
        return None
    return run.approvals.filter(decision=Approval.Decision.PENDING).first()


def approvers_of(run: Run) -> Group | None:
    crew = Crew.objects.filter(name=run.crew).select_related("approvers").first()
    return crew.approvers if crew else None


def runs_decided_by(user: User) -> QuerySet[Run]:
    """The runs whose approvals this user decides.

    Those are their own runs of crews without approvers, and other people's runs of crews that they approve for.
    """
    guarded = Crew.objects.exclude(approvers=None)
    own = Q(user=user) & ~Q(crew__in=guarded.values("name"))
    others = ~Q(user=user) & Q(crew__in=guarded.filter(approvers__user=user).values("name"))
    # A draft may quote any clause that its run saw.
    hidden = hidden_collections(user=user)
    if hidden.exists():
        saw_hidden = Run.documents.through.objects.filter(document__collection__in=hidden).values("run")
        others &= Q(links=Run.Links.RECORDED) & ~Q(pk__in=saw_hidden)
    return Run.objects.filter(own | others)


def deciders_of(run: Run) -> list[User]:
    group = approvers_of(run)
    people = group.user_set.all() if group else [run.user]
    return [user for user in people if user.is_active and runs_decided_by(user).filter(pk=run.pk).exists()]


def waiting_for(user: User) -> QuerySet[Approval]:
    """What this user is asked to decide, oldest first."""
    runs = runs_decided_by(user).filter(status=Status.WAITING)
    return (
        Approval.objects.filter(run__in=runs, decision=Approval.Decision.PENDING)
        .select_related("run__user")
        .order_by("id")
    )


def find_run_to_decide(run_id: UUID | str, *, user: User) -> Run:
    """One of the user's own, or one that has asked their group."""
    with suppress(ValueError):
        if run := runs_decided_by(user).filter(pk=UUID(str(run_id).strip()), approvals__isnull=False).first():
            return run
    return find_run(run_id, user=user)


def check_decider(run: Run, by: User | None) -> None:
    """Without approvers, whoever may control the run decides."""
    group = approvers_of(run)
    if group is None:
        return
    if by is None:
        raise Forbidden(f"The group {group.name} decides for {run.crew}. Name the member who does with --user.")
    if by.pk == run.user_id:
        raise Forbidden(f"You submitted this run, so another member of the group {group.name} must decide.")
    if not (by.is_active and runs_decided_by(by).filter(pk=run.pk).exists()):
        raise Forbidden(f"Only a member of the group {group.name} who may read the run's documents can decide.")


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
    check_decider(run, by)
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
    requeue(run, event=decision)
    return approval
