import json

import pytest

from pipelines.models import Crew, Run
from tests.support.http import api, error_of, fresh_rates  # noqa: F401
from tests.support.shape_model import source


@pytest.fixture
def simple(db):
    Crew.objects.create(name="simple", source=source("simple"), required_inputs=["topic"])


def test_the_command_makes_a_run_of_each_item_and_its_key_joins_them_all(simple, command, chat_model, tmp_path):
    chat_model.default = lambda request: "bees" if "bees" in request.text else "wasps"
    (tmp_path / "inputs.json").write_text(json.dumps([{"topic": "bees"}, {"topic": "wasps"}]))

    first, again = (command("run", "simple", "--inputs-file", tmp_path / "inputs.json", "--key", "k") for _ in range(2))

    assert ([each["output"] for each in first], len(chat_model.requests)) == (["bees", "wasps"], 6)
    assert again == first


def test_the_api_queues_the_whole_list_or_none_of_it(simple, api, settings):  # noqa: F811
    settings.CREWKEEP_RUNS_PER_MINUTE = 5

    def post(*inputs):
        return api.send("POST", "/runs", {"crew": "simple", "inputs": inputs})

    assert "Item 2 of the list" in post({"topic": "bees"}, {}).text
    assert (error_of(post()), error_of(post(*[{"topic": "bees"}] * 6))) == ((422, "invalid"), (413, "too_large"))
    assert not Run.objects.exists()

    assert [each["status"] for each in post({"topic": "bees"}, {"topic": "wasps"}).json()] == ["queued"] * 2
    assert error_of(post({"topic": "bees"}, {"topic": "wasps"})) == (429, "rate_limited")
