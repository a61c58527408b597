"""The path of a forget, and how it is finished after a crash, an outage of storage or the restore of an older backup.

1. `make_plan` reads all that is kept of the person, follows the links, and decides what becomes of each thing.
2. `_carry_out` stores the decision as a job and claims it.
3. `_forget_in_database` writes it to the ledger and applies `steps` to SQL. Then `forget` returns.
4. A worker calls `perform`, and `_forget_in_archive` rewrites the person's archive objects.
"""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from archive.cold import objects
from archive.cold.catalogue import archive_lock, retire, rewrite, sweep
from archive.cold.decision import Decision
from archive.cold.objects import Unreadable
from archive.forgetting import ledger, steps
from archive.forgetting.old_runs import runs_with
from archive.forgetting.plan import Plan, holdings_of, make_plan
from archive.forgetting.selection import Selection, select_said_before
from archive.models import Forgetting
from memory import provenance
from memory.facts.forgetting import Choice, Forgotten
from memory.jobs.job import Status, cancel
from memory.jobs.lease import Lease, LeaseLost, claim, heartbeat
from memory.models import Memory
from memory.recall.cache import cache
from memory.storage import StorageError
from pipelines.models import Reading, Run

logger = logging.getLogger(__name__)


def forget(choice: Choice, *, dry_run: bool = False) -> Forgotten:
    """Once a real one returns, nothing that it lists is in any prompt, recall, tool result or page."""
    if dry_run:
        return make_plan(choice).result(dry_run=True)
    _resume_interrupted(choice.user)
    plan = make_plan(choice)
    _carry_out(plan)
    return plan.result(dry_run=False)


def _resume_interrupted(user: User | None) -> None:
    """A process that died may have deleted a fact, and without that fact a new plan cannot find the rest."""
    unapplied = Forgetting.objects.unfinished().filter(user=user, applied=False)
    for job in unapplied.exclude(status=Status.RUNNING, lease_expires_at__gt=Now()):
        _forget_in_database(job)


def _carry_out(plan: Plan) -> None:
    """Do the part in SQL here, under each job's lease. Then queue the job again, for the part in the archive."""
    leases = []
    with transaction.atomic():
        for user, decision in plan.decisions.items():
            if decision.is_empty:
                continue
            job = Forgetting.objects.create(user=user, decision=decision.to_json(), created_at=plan.started_at)
            if lease := claim(job):
                leases.append(lease)
    try:
        for lease in leases:
            with heartbeat(lease):
                _forget_in_database(lease.job, plan)
    finally:
        for lease in leases:
            with suppress(LeaseLost):
                lease.hand_back()


def _forget_in_database(job: Forgetting, plan: Plan | None = None) -> None:
    if job.applied:
        return
    if job.unplanned and job.user:
        _decide_for_old_release(job, job.user)
    try:
        ledger.write(job, finished=False)
    except StorageError as error:
        logger.warning("The ledger of forgettings is written once storage is back. %s", error)
    decision = Decision.from_json(job.decision)
    steps.apply(job.user, decision)
    _forget_in_late_runs(job, decision, plan)
    job.change(Q(), applied=True)


def _forget_in_late_runs(job: Forgetting, decision: Decision, plan: Plan | None) -> None:
    """Runs went on working while the plan was made. Those that saw something of it get a plan of their own."""
    worked = Q(run__finished_at=None) | Q(run__finished_at__gte=job.created_at)
    readings = Reading.objects.filter(worked)
    if job.user:
        readings = readings.filter(run__user=job.user)
    late = defaultdict(set)
    for user_id, run_id, sources in readings.values_list("run__user", "run", "sources"):
        if any(map(decision.touches, sources)):
            late[user_id].add(run_id)

    for user in User.objects.filter(pk__in=late):
        for run in Run.objects.filter(pk__in=late[user.pk]):
            cancel(run)
        # After a crash the forgotten words are gone, so what these runs wrote can only be kept from models.
        choice = replace(plan.choice, user=user, ids=()) if plan else Choice(user=user)
        later = Plan(choice, particulars=plan.particulars if plan else None)
        later.add(holdings_of(user), Selection(saw=set(map(provenance.run, late[user.pk]))))
        _carry_out(later)


def perform(lease: Lease[Forgetting]) -> None:
    """While other work holds the archive lock, it raises Busy, and the worker tries the job later."""
    _forget_in_database(lease.job)
    with archive_lock():
        lease.job.refresh_from_db()
        lease.check()
        if unreadable := _forget_in_archive(lease.job):
            raise unreadable[0]
        lease.finish(decision=_links_only(lease.job.decision))


def _forget_in_archive(job: Forgetting) -> list[Unreadable]:
    """Rewrite the user's objects. All are read, as any of them may have been on its way there during the plan."""
    decision = Decision.from_json(job.decision)
    unreadable = []
    for segment in job.user.segments.live() if job.user else ():
        try:
            records = objects.read(segment.key)
        except Unreadable as error:
            unreadable.append(error)
            continue
        kept = decision.records(segment.kind, records)
        if not kept:
            retire(segment)
        elif kept != records:
            rewrite([segment], kept)
    sweep()
    _purge_indexes(job.user)
    ledger.write(job, finished=not unreadable)
    return unreadable


def _purge_indexes(user: User | None) -> None:
    """With no user it purges every team's index, since a team's decision does not say which team it is about."""
    for memory in Memory.objects.filter(user=user):
        cache.purge(memory)


def apply_forgettings() -> list[Unreadable]:
    """Under the archive lock, finish the forgettings that have not ended, or that this database is too old to know."""
    # The ledger is listed first, because a forgetting that starts meanwhile has its row before its entry.
    entries = list(ledger.listing())
    known = set(Forgetting.objects.values_list("pk", flat=True))
    unknown = [(id, ledger.read(key)) for id, key in entries if id not in known]
    for id, entry in sorted(unknown, key=lambda pair: pair[1].created_at):
        _apply_from_ledger(id, entry)

    unreadable = []
    for job in Forgetting.objects.unfinished().select_related("user").order_by("created_at"):
        _forget_in_database(job)
        if faults := _forget_in_archive(job):
            unreadable += faults
        else:
            job.change(Q(), **_success_fields(job.decision))
    return unreadable


def _apply_from_ledger(id: UUID, entry: ledger.ForgettingEntry) -> None:
    """Apply a forgetting that is newer than this database, and give it its row."""
    user = entry.find_user() if entry.account else None
    made_at = datetime.fromisoformat(entry.created_at)
    # An entry with no account is a team's. One whose account this database lacks has nothing to forget here.
    applies = bool(user or not entry.account)
    if applies:
        decision = Decision.from_json(entry.decision)
        steps.apply(user, decision)
        if user:
            steps.cancel_reminders_again(user, decision, made_at)
    fields: dict[str, object]
    if applies and not entry.finished:
        fields = {"decision": entry.decision, "published_at": None}
    else:
        fields = _success_fields(entry.decision if user else {})
    Forgetting.objects.create(id=id, user=user, applied=True, created_at=made_at, **fields)


def record_unfinished() -> None:
    """Before the database is replaced: some may have been made while storage was down."""
    for job in Forgetting.objects.unfinished():
        ledger.write(job, finished=False)


def _success_fields(decision: dict[str, Any]) -> dict[str, object]:
    return {"status": Status.SUCCEEDED, "finished_at": timezone.now(), "decision": _links_only(decision), "error": ""}


def _links_only(decision: dict[str, Any]) -> dict[str, Any]:
    """What is kept of a finished decision. Later forgettings follow its links."""
    return {"links": decision["links"]} if decision.get("links") else {}


def _decide_for_old_release(job: Forgetting, user: User) -> None:
    """Release 1.0.0 left it unfinished, with the forgotten texts and the ids that it knew."""
    left, holdings = job.unplanned, holdings_of(user)
    selection = Selection(
        messages=set(map(provenance.message, left["event_ids"])),
        saw=set(map(provenance.run, left["run_ids"])) | runs_with(left["texts"], holdings),
        texts=left["texts"],
    )
    if left["said_before"]:
        select_said_before(selection, holdings, datetime.fromisoformat(left["said_before"]))
    plan = Plan(Choice(user=user, keep_messages=left["keep_messages"]))
    plan.add(holdings, selection)
    job.change(Q(), decision=plan.decisions[user].to_json(), unplanned={})
