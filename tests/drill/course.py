"""The course of one drill: waves of load with one fault in each, a wait until all is done, and the audit."""

import random
import sys
import time
from collections import Counter
from multiprocessing.pool import ThreadPool

from django.contrib.auth.models import Permission
from django.db import connection
from django.db.models import Sum
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from archive.models import Segment
from memory.jobs.job import ACTIVE, job_models
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR, get_user
from pipelines.assistant.models import Answer
from pipelines.models import Approval, Run
from project.management.commands.demo import HANDBOOKS
from project.models import MaintenanceRun
from tests.drill import faults, flows
from tests.drill.audit import audit
from tests.drill.client import PATIENCE_SECONDS, Client
from tests.drill.footprint import Footprint
from tests.drill.load import Person, Script
from tests.drill.marks import mark_of
from tests.drill.webhooks import Subscription
from tests.support.processes import wait_until

STARTED = time.monotonic()
OFTEN = ["crewkeep.archive", "crewkeep.check_index"]


class Drill:
    def __init__(self, stack, options):
        self.stack, self.options = stack, options
        self.script = Script(seed=options.seed, steps=options.runs, scans=options.scans)
        self.stranger = Client(stack, get_user("stranger"), mark="")
        self.people = [self._person(number) for number in range(options.users)]

    def run(self):
        """Return the findings."""
        self._install()
        receiver = self.stack.receiver
        subscriptions = [Subscription(receiver), Subscription(receiver, user=self.people[-1].client.user)]
        footprint = Footprint(self.stack) if self.options.footprint else None
        self._send_waves()
        self._settle()
        say(*self._tally())
        if footprint:
            say(*footprint.report(runs=self.options.runs))
        clients = [self.stranger, *(person.client for person in self.people)]
        findings = list(audit(self.stack, self.people, clients, subscriptions))
        if Run.objects.count() != self.options.runs:
            findings.append(f"{self.options.runs} runs were sent, and {Run.objects.count()} exist")
        say(f"audit: {len(findings)} findings")
        return findings

    def _person(self, number):
        user = get_user(f"user-{number}")
        user.user_permissions.set(Permission.objects.filter(codename__in=["add_document", "change_document"]))
        return Person(number, Client(self.stack, user, mark_of(number)), self.stranger, seed=self.options.seed)

    def _install(self):
        for path in HANDBOOKS.iterdir():
            ingest(content=path.read_bytes(), filename=path.name, user=OPERATOR)
        often = IntervalSchedule.objects.create(every=10, period="seconds")
        PeriodicTask.objects.filter(task__in=OFTEN).update(interval=often, expire_seconds=10)
        with ThreadPool(1) as beside:
            adding = beside.apply_async(self.stack.crewkeep.run, ["add_crew", flows.CREW, flows.SOURCE])
            self.stack.start()
            adding.get()

    def _send_waves(self):
        options = self.options
        disks = [name for name in options.disks if self.stack.disks[name].is_mounted]
        if disks != options.disks:
            say("SKIPPED: no disk is filled, since mounting a tmpfs needs root on Linux")
        planned = faults.plan(self.stack, random.Random(options.seed), rounds=options.rounds, disks=disks)
        for wave, (name, strike) in enumerate(planned):
            steps = range(options.runs * wave // len(planned), options.runs * (wave + 1) // len(planned))
            self._send_wave(steps, name, strike)

    def _send_wave(self, steps, name, strike):
        """The fault strikes once some of the wave's runs are under way."""
        users = len(self.people)
        # Unlike an executor, this pool lets a drill that has failed end while its users still wait.
        with ThreadPool(users) as threads:
            sending = []
            for number, person in enumerate(self.people):
                theirs = [step for step in steps if step % users == number]
                sending.append(threads.apply_async(person.perform, [self.script, theirs, self.options.pause]))
            # A small wave can come and go between two looks.
            self._wait_for("a run to start", lambda: count_runs("running") or all(each.ready() for each in sending))
            say(name)
            strike()
            # The server may have restarted.
            connection.close()
            self._wait_for("the users", lambda: all(each.ready() for each in sending))
            for each in sending:
                each.get()
        self._wait_for("the backlog to shrink", lambda: count_runs(*ACTIVE) <= users)

    def _settle(self):
        """Wait until no job is left, and nobody has anything to decide. Then stop what would change the stores."""
        self._wait_for("every job to end", self._is_settled)
        self.stack.stop("beat")
        self.stack.stop("maintenance worker")

    def _is_settled(self):
        if count_jobs():
            return False
        attended = [person.attend() for person in self.people]
        return not any(attended) and not count_jobs() and not count_runs("waiting")

    def _wait_for(self, what, condition):
        def holds():
            time.sleep(0.2)
            for name, process in self.stack.processes.items():
                assert process.running, f"The {name} exited:\n{process.output[-3000:]}"
            return condition()

        wait_until(holds, seconds=PATIENCE_SECONDS, what=what)

    def _tally(self):
        people, events = self.people, self.stack.receiver.requests
        watched = [stream for person in people for stream in person.streams.watched.values()]
        forgotten = [secret for person in people for secret in person.secrets.forgotten]
        prompted = {word for prompt in self.stack.model.prompts for word in prompt.secrets}
        yield f"runs: {dict(Counter(Run.objects.values_list('status', flat=True)))}"
        yield f"recovered: {Run.objects.filter(losses__gt=0).count()}"
        yield f"put off: {Run.objects.aggregate(count=Sum('postponements'))['count']}"
        yield f"retried by their users: {sum(person.runs.retries.total() for person in people)}"
        yield f"answers: {dict(Counter(Answer.objects.values_list('basis', flat=True)))}"
        yield f"Flows: {sum(len(person.flows.started) for person in people)}"
        yield f"decisions: {dict(Counter(Approval.objects.values_list('decision', flat=True)))}"
        yield f"streams: {len(watched)}, of which read whole: {sum(not stream.was_taken for stream in watched)}"
        yield f"cuts of streams: {sum(person.streams.cuts for person in people)}"
        yield f"webhook requests: {len(events)}, of which refused: {sum(event.status != 200 for event in events)}"
        seen = [secret for secret in forgotten if secret.word in prompted]
        yield f"secrets forgotten: {len(forgotten)}, of which a model had seen: {len(seen)}"
        yield f"forgettings that were cut off: {sum(secret.gone_since is None for secret in forgotten)}"
        yield f"scans: {sum(len(person.uploads.scans) for person in people)}"
        yield f"archive objects: {Segment.objects.count()}"


def say(*lines):
    sys.stdout.writelines(f"{time.monotonic() - STARTED:4.0f} s  {line}\n" for line in lines)
    sys.stdout.flush()


def count_runs(*statuses):
    return Run.objects.filter(status__in=statuses).count()


def count_jobs():
    """Without the scheduled ones, which never stop coming."""
    return sum(model.objects.filter(status__in=ACTIVE).count() for model in job_models() if model is not MaintenanceRun)
