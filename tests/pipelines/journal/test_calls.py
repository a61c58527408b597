import json

import pytest

from memory.jobs import wait_for
from pipelines.runs.control import retry_run
from tests.support.chat_server import Failure
from tests.support.shape_model import look_up_times


def size_of(run):
    return sum(len(json.dumps(request)) for request in run.calls.values_list("request", flat=True))


@pytest.mark.slow
def test_the_journal_grows_with_the_calls_and_the_export_has_every_prompt(add_shape, run_crew, model, command):
    model.default = look_up_times(5)
    short = run_crew(add_shape("looking"))
    model.requests.clear()
    model.default = look_up_times(20)
    model.script(*[model.default] * 7, Failure(401))

    long = wait_for(retry_run(run=run_crew("looking")))

    assert size_of(long) < 4 * size_of(short)
    exported = [call["request"] for call in command("runs", "export", long.pk)["calls"] if call["kind"] == "model"]
    sent = model.requests[:7] + model.requests[8:]
    assert [each["messages"] for each in exported] == [request.messages for request in sent]
    assert {each["tools"][0]["function"]["name"] for each in exported} == {"look_up"}
