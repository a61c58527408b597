import threading
from concurrent.futures import ThreadPoolExecutor

from memory.jobs.processes import request_stop
from memory.jobs.worker import drain
from memory.knowledge.models import Ingestion
from pipelines.assistant.questions import ask
from pipelines.models import Run
from project.api.waiting import watcher_of
from tests.support.http import HANDBOOK, QUESTION, error_of
from tests.support.processes import wait_until


def until_held(count, model=Run):
    wait_until(lambda: len(watcher_of(model)._waiters) == count, what=f"{count} held requests")


def test_wait_holds_the_response_until_the_answer_is_there(live, handbook):
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(live.post, "/api/v1/ask?wait=60", json={"question": QUESTION})
        until_held(1)
        drain()

    response = asking.result()
    assert (response.status_code, response.json()["status"]) == (200, "succeeded")
    assert response.headers["Cache-Control"] == "private, no-store"


def test_an_upload_is_held_until_it_has_been_read(live, user):
    user.is_superuser = True
    user.save()
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(live.post, "/api/v1/documents?wait=60", files={"file": ("handbook.md", HANDBOOK)})
        until_held(1, Ingestion)
        drain()

    assert [result["status"] for result in upload.result().json()["results"]] == ["ready"]


def test_wait_ends_when_its_time_is_up(live):
    assert live.post("/api/v1/ask?wait=0.2", json={"question": QUESTION}).status_code == 202


def test_more_requests_wait_than_there_are_threads_and_a_stop_answers_them_all(live, user, settings):
    run, many = ask(user=user, question=QUESTION), 3 * settings.CREWKEEP_WEB_THREADS
    with ThreadPoolExecutor(many) as pool:
        polls = [pool.submit(live.get, f"/api/v1/runs/{run.pk}?wait=60") for _ in range(many)]
        until_held(many)

        assert live.get("/livez").status_code == 200
        assert sum(each.name.startswith("web") for each in threading.enumerate()) <= settings.CREWKEEP_WEB_THREADS
        request_stop()

    assert {poll.result().json()["status"] for poll in polls} == {"queued"}


def test_a_run_that_is_deleted_meanwhile_is_not_found(live, user):
    run = ask(user=user, question=QUESTION)
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(live.get, f"/api/v1/answers/{run.pk}?wait=60")
        until_held(1)
        run.delete()

    assert error_of(poll.result()) == (404, "not_found")
