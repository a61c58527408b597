"""What must hold once the faults are over. Each check yields its findings."""

from collections import Counter

from archive.cold.history import history
from archive.cold.journals import whole_trace
from archive.cold.reconciliation import verify
from archive.models import Segment
from memory import storage
from memory.errors import CrewkeepError
from memory.jobs.job import job_models
from memory.knowledge.maintenance import check_index, chroma_problem
from memory.knowledge.models import Clause, Version
from memory.knowledge.retrieval import search
from memory.management.base import to_json
from memory.models import RejectedMessage
from memory.recall import recall
from pipelines.artifacts.store import read_artifact
from pipelines.models import Run
from project.models import MaintenanceRun
from tests.drill.model import MARK

ENDINGS = {"succeeded", "failed", "cancelled"}


def audit(stack, model, people, *, runs):
    for person in people:
        for check in (runs_ended_once, messages_exist_once, files_read_back, memory_is_their_own, uploads_are_found):
            yield from (f"{person.user}: {finding}" for finding in check(person))
        yield from (f"{person.user}: {count} times, {what}" for what, count in person.surprises.items())
    if Run.objects.count() != runs:
        yield f"{runs} runs were accepted, and {Run.objects.count()} exist"
    yield from (f"one prompt mixed the data of {marks}" for marks in model.mixed)
    yield from stores_agree()
    yield from processes_held(stack)


def foreign_marks(person, text):
    return set(MARK.findall(text)) - {person.mark}


def runs_ended_once(person):
    for run in Run.objects.filter(pk__in=person.runs):
        trace = whole_trace(run)
        endings = [event.kind for event in trace.events if event.kind in ENDINGS]
        if endings != [run.status]:
            yield f"run {run.pk} is {run.status}, and ended as {endings}"
        # The attempt cap is meant to end a run that is unlucky three times.
        if run.status != "succeeded" and "Its worker stopped" not in run.error:
            yield f"run {run.pk} is {run.status}: {run.error}"
        if run.user != person.user or foreign_marks(person, to_json(trace)):
            yield f"run {run.pk} holds another user's data"


def messages_exist_once(person):
    said = history(user=person.user)
    counts = Counter(message.content for message in said)
    questions = {run: body["question"] for run, body in person.runs.items() if "question" in body}
    for content in [*person.messages, *questions.values()]:
        if counts[content] != 1:
            yield f"{content!r} exists {counts[content]} times"
    answers = Counter(message.run_id for message in said if message.role == "assistant")
    for run in Run.objects.filter(pk__in=questions, status="succeeded"):
        if answers[run.pk] != 1:
            yield f"run {run.pk} has {answers[run.pk]} answers"
    if marks := foreign_marks(person, " ".join(each.content for each in history(user=person.user, traces=True))):
        yield f"their history holds {marks}"


def files_read_back(person):
    for run in Run.objects.filter(pk__in=person.runs, status="succeeded"):
        expected = int(person.runs[str(run.pk)].get("report") != "")
        if run.artifacts.count() != expected:
            yield f"run {run.pk} has {run.artifacts.count()} files, not {expected}"
    for artifact in person.user.artifacts.all():
        try:
            if foreign_marks(person, read_artifact(artifact).decode(errors="replace")):
                yield f"{artifact.key} holds another user's data"
        except CrewkeepError as error:
            yield str(error)


def memory_is_their_own(person):
    if (facts := sorted(person.user.facts.active().values_list("key", "text"))) != sorted(person.facts.items()):
        yield f"the facts are {facts}, not {person.facts}"
    found = recall(user=person.user, query="desk locker message leave", limit=100)
    if marks := foreign_marks(person, to_json(found)):
        yield f"recall gave them {marks}"


def uploads_are_found(person):
    for name, texts in person.notices.items():
        stored = " ".join(Clause.objects.filter(version__document__name=name).values_list("text", flat=True))
        yield from (f"the upload {text!r} was lost" for text in texts if text not in stored)
        current = Version.objects.in_force().filter(document__name=name).first()
        hits = search(f"Lot {person.user.pk} closes", user=person.user, limit=50)
        if current and [hit.version for hit in hits if hit.document == name] != [current.number]:
            yield f"search does not serve version {current.number} of {name} alone"


def stores_agree():
    if problem := chroma_problem():
        yield problem
    if check_index().drifted:
        yield "Chroma's vectors differ from those in SQL"
    if not Segment.objects.live().exists():
        yield "the archive never ran"
    yield from (f"{each.key}: {each.problem}" for each in verify().problems)
    yield from (
        f"{key} is missing" for key in Version.objects.values_list("source_key", flat=True) if not storage.exists(key)
    )
    yield from (f"a log entry was set aside: {entry.reason}" for entry in RejectedMessage.objects.all())
    for model in set(job_models()) - {Run}:
        failed = model.objects.filter(status="failed").exclude(error__contains="Its worker stopped")
        # A scheduled job that meets an outage fails with the reason, and its next turn does the work.
        for job in failed.filter(error__startswith="Unexpected") if model is MaintenanceRun else failed:
            yield f"{job.log_name} failed: {job.error}"


def processes_held(stack):
    yield from (f"{name} exited:\n{each.output[-1500:]}" for name, each in stack.processes.items() if not each.running)
    yield from (f"{each.log} quotes a user" for each in stack.crewkeep.processes if MARK.search(each.output))
