"""Whose turn it is. The runs are claimed as a worker claims them, and none is performed."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from memory.jobs.lease import claim
from memory.jobs.sweeper import sweep
from memory.users import get_user
from pipelines.models import Run
from project.processes.workers import lanes


def queue(name, count=1, crew="long"):
    return [Run.objects.create(user=get_user(name), crew=crew) for _ in range(count)]


def start_all(lane):
    started = []
    while run := lane.next_job():
        lane.take(claim(run), threading.Thread())
        started.append(run.user.username)
    return started


def finish_one(lane):
    thread = next(iter(lane.working))
    Run.objects.filter(pk=Run.objects.filter(status="running", user=lane.working.pop(thread))[0].pk).update(
        status="succeeded"
    )


@pytest.mark.django_db
def test_users_take_turns_whatever_their_backlog():
    _, crews, *_ = lanes(1)
    queue("alice", 60), queue("bob", 2), queue("carol", 1)
    order = []

    for _ in range(6):
        order += start_all(crews)
        finish_one(crews)

    assert order == ["alice", "bob", "carol", "alice", "bob", "alice"]


@pytest.mark.django_db
def test_a_user_who_holds_every_place_makes_nobody_wait_and_the_places_stay_bounded():
    _, crews, *_ = lanes(3)
    queue("alice", 60)
    assert start_all(crews) == ["alice"] * 3

    queue("bob", 2), queue("carol"), queue("dave")

    assert start_all(crews) == ["bob", "carol"]


@pytest.mark.django_db
def test_a_question_never_waits_behind_crews():
    questions, crews, *_ = lanes(1)
    queue("alice", 2)
    start_all(crews)

    queue("alice", crew="policy-assistant")

    assert (start_all(crews), start_all(questions)) == ([], ["alice"])


def test_the_sweeper_does_not_republish_a_backlog_of_runs(db, with_redis):
    queue("alice", 3)
    Run.objects.update(published_at=timezone.now() - timedelta(hours=1))

    assert sweep().published == 0
