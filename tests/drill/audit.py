"""What must hold once the faults are over. Each check yields its findings."""

from archive.cold.reconciliation import verify
from archive.models import Segment
from memory import storage
from memory.jobs.job import job_models
from memory.knowledge.maintenance import check_index, chroma_problem
from memory.knowledge.models import Version
from memory.models import RejectedMessage
from pipelines.models import Run
from project.models import MaintenanceRun
from tests.drill import forgetting
from tests.drill.marks import MARK, SECRET


def audit(stack, people, clients, subscriptions):
    for person in people:
        yield from (f"{person.client.user}: {finding}" for finding in person.audit())
    for client in clients:
        yield from (f"{client.user}: {count} times, {what}" for what, count in client.surprises.items())
    for subscription in subscriptions:
        yield from (f"the webhook for {subscription.name}: {finding}" for finding in subscription.audit())
    for prompt in stack.model.prompts:
        if len(prompt.marks) > 1:
            yield f"one prompt mixed the data of {sorted(prompt.marks)}"
    yield from forgetting.audit_stores([secret for person in people for secret in person.secrets.forgotten])
    yield from stores_agree()
    yield from no_job_failed()
    yield from processes_held(stack)


def stores_agree():
    if problem := chroma_problem():
        yield problem
    if check_index().drifted:
        yield "Chroma's vectors differ from those in SQL"
    if not Segment.objects.live().exists():
        yield "the archive never ran"
    yield from (f"{each.key}: {each.problem}" for each in verify().problems)
    for key in Version.objects.values_list("source_key", flat=True):
        if not storage.exists(key):
            yield f"{key} is missing"
    yield from (f"a log entry was set aside: {entry.reason}" for entry in RejectedMessage.objects.all())


def no_job_failed():
    for model in set(job_models()) - {Run}:
        failed = model.objects.filter(status="failed").exclude(error__contains="Its worker stopped")
        # A scheduled job that meets an outage fails with the reason, and its next turn does the work.
        if model is MaintenanceRun:
            failed = failed.filter(error__startswith="Unexpected")
        yield from (f"{job.log_name} failed: {job.error}" for job in failed)


def processes_held(stack):
    for name, process in stack.processes.items():
        if not process.running:
            yield f"{name} exited:\n{process.output[-1500:]}"
    for process in stack.crewkeep.processes:
        if MARK.search(process.output) or SECRET.search(process.output):
            yield f"{process.log} quotes a user"
