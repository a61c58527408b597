"""The course of one drill."""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.contrib.auth.models import Permission
from django.db import connection
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from archive.models import Segment
from memory.jobs.job import ACTIVE, job_models
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR, get_user
from pipelines.models import Run
from project.accounts import issue_token
from project.management.commands.demo import HANDBOOKS
from project.models import MaintenanceRun
from tests.drill import faults
from tests.drill.audit import audit
from tests.drill.load import Person
from tests.support.processes import wait_until

STARTED = time.monotonic()
OFTEN = ["crewkeep.archive", "crewkeep.check_index"]


def say(text):
    sys.stdout.write(f"{time.monotonic() - STARTED:4.0f} s  {text}\n")
    sys.stdout.flush()


def run_drill(stack, model, options):
    people = prepare(stack, options)
    stack.start()
    planned = faults.plan(stack, random.Random(options.seed), rounds=options.rounds)
    with ThreadPoolExecutor(len(people)) as clients:
        for wave, (name, strike) in enumerate(planned):
            # Each fault gets its share of the runs, and strikes once some of them are under way.
            steps = range(options.runs * wave // len(planned), options.runs * (wave + 1) // len(planned))
            sending = [
                clients.submit(send, person, steps[at :: len(people)])
                for at, person in enumerate(turned(people, steps.start))
            ]
            wait_until(partial(is_under_way, sending), seconds=120, what="a run to start")
            say(name)
            strike()
            for each in sending:
                each.result()
            wait_until(lambda steps=steps: count_runs(status__in=ACTIVE) <= len(steps) // 4, seconds=300, what="runs")
    settle()
    outcomes = Counter(Run.objects.values_list("status", flat=True))
    say(f"runs: {dict(outcomes)}; recovered: {count_runs(losses__gt=0)}; archive objects: {Segment.objects.count()}")
    for error, count in Counter(Run.objects.exclude(error="").values_list("error", flat=True)).items():
        say(f"{count} failed with: {error}")
    findings = list(audit(stack, model, people, runs=options.runs))
    say(f"audit: {len(findings)} findings")
    return findings


def prepare(stack, options):
    for path in HANDBOOKS.iterdir():
        ingest(content=path.read_bytes(), filename=path.name, user=OPERATOR)
    often = IntervalSchedule.objects.create(every=10, period="seconds")
    PeriodicTask.objects.filter(task__in=OFTEN).update(interval=often, expire_seconds=10)
    users = [get_user(f"user-{number}") for number in range(options.users)]
    for user in users:
        user.user_permissions.set(Permission.objects.filter(codename__in=["add_document", "change_document"]))
    return [Person(number, user, issue_token(user=user), stack.url, options.seed) for number, user in enumerate(users)]


def turned(people, by):
    return [people[(at + by) % len(people)] for at in range(len(people))]


def send(person, steps):
    for number in steps:
        time.sleep(person.random.uniform(0, 4))
        person.step(number)


def is_under_way(sending):
    # A small wave can come and go between two looks.
    return count_runs(status="running") or all(each.done() for each in sending)


def count_runs(**conditions):
    # The server may have restarted since the last look.
    connection.close()
    time.sleep(0.2)
    return Run.objects.filter(**conditions).count()


def settle():
    """Wait until no job is left, with the frequent ones switched off."""

    def idle():
        time.sleep(0.5)
        return not any(
            model.objects.filter(status__in=ACTIVE).exists() for model in job_models() if model is not MaintenanceRun
        )

    wait_until(idle, seconds=300, what="every job to end")
    for entry in PeriodicTask.objects.filter(task__in=OFTEN):
        entry.enabled = False
        entry.save()
