"""Every shape of crew, stopped at every call, in this process. `test_kill_matrix.py` kills real processes."""

import re
from collections import Counter

import pytest
from django.db import connection
from django.db.models import F

from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.processes import request_stop, withdraw_stop
from memory.jobs.worker import work
from pipelines.models import Run
from pipelines.runs.submission import submit
from tests.support import shapes
from tests.support.shape_model import SHAPES, Saboteur, effects, reply

INPUTS = {"topic": "sheep"}
# Their prompts hold a time, a memory address or a random name, so no two runs are alike.
UNREPEATABLE = {"Clocked", "planned", "long_result"}


def prompts(server):
    return Counter(re.sub(r"\s+", " ", str(request.messages)) for request in server.requests)


@pytest.mark.parametrize("shape", sorted(SHAPES.keys() - UNREPEATABLE))
def test_a_run_sends_what_the_bare_crew_sends(shape, add_shape, model, user, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", model.api_key)
    bare_output = getattr(shapes, shape)().kickoff(INPUTS).raw
    bare_prompts = prompts(model)
    model.requests.clear()

    run = wait_for(submit(crew=add_shape(shape), user=user, inputs=INPUTS))

    assert (run.error, run.output) == ("", bare_output)
    assert prompts(model) == bare_prompts


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_run_handed_back_after_every_call_repeats_none(shape, add_shape, model, user):
    model.default = lambda request: request_stop() or reply(request)
    run = submit(crew=add_shape(shape), user=user, inputs=INPUTS)

    for _ in range(20):
        work(Run, run.pk)
        withdraw_stop()

    run.refresh_from_db()
    assert (run.status, run.error, run.losses) == (Status.SUCCEEDED, "", 0)
    assert len(model.requests) == SHAPES[shape][0]
    assert run.events.filter(kind="handed_back").count() == run.attempt - 1 >= 3
    assert run.model_calls == len(model.requests) - effects(model).total()


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_a_worker_that_loses_its_lease_in_a_call_stores_nothing_more(add_shape, model, user):
    run = submit(crew=add_shape("plain"), user=user, inputs=INPUTS)

    def give_to_another_worker():
        run.row().update(status=Status.QUEUED, attempt=F("attempt") + 1, lease_expires_at=None)
        connection.close()

    model.default = Saboteur(give_to_another_worker, at=range(1, 8))
    wait_for(run)

    assert run.status == Status.SUCCEEDED
    assert len(model.requests) == 7 + 7
    assert (run.calls.count(), run.model_calls, run.tool_calls) == (7, 5, 2)
