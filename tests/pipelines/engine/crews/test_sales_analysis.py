import json

import pytest

from memory import storage
from tests.support.chat_server import ToolCall

pytestmark = pytest.mark.django_db(transaction=True)

FIGURES = "Tea 120, Coffee 300"
ANALYSIS = {
    "items": [{"name": "Tea", "sales": 120}, {"name": "Coffee", "sales": 300}],
    "total": 420,
    "best": "Coffee",
    "findings": ["Coffee sells most."],
}
WRITE = ToolCall("write_file", {"name": "sales-analysis.json", "content": json.dumps(ANALYSIS)})


def test_the_analysis_is_checked_and_saved(command, chat_model):
    chat_model.script(ANALYSIS | {"total": 400}, f"Sorry:\n```json\n{json.dumps(ANALYSIS)}\n```", WRITE, "Done.")

    result = command("run", "sales-analysis", "--input", f"figures={FIGURES}")

    [artifact] = result["artifacts"]
    assert (result["status"], result["output"]) == ("succeeded", artifact["key"])
    assert json.loads(storage.read(artifact["key"])) == ANALYSIS
    assert "add up to 420.00, not 400.00" in chat_model.requests[1].text


@pytest.mark.parametrize("calls", [[], [ToolCall("write_file", {"content": '{"total": 420}'})]], ids=["none", "a part"])
def test_a_storage_agent_that_only_says_it_saved_the_analysis_fails_the_run(run_crew, model, calls):
    model.script(ANALYSIS, *calls)
    model.default = "Saved as sales-analysis.json."

    run = run_crew("sales-analysis", {"figures": FIGURES})

    assert run.status == "failed"
    assert "not in storage" in run.error
