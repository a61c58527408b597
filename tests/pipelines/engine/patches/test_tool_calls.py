import pytest

from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.processes import request_stop, withdraw_stop
from memory.jobs.worker import work
from pipelines.models import Run
from pipelines.runs.control import retry_run
from pipelines.runs.submission import submit
from tests.support.chat_server import ToolCall
from tests.support.shape_model import TALLY, effects

# A tool that fails the first time it is called.
FLAKY = '''
    from memory.errors import Unavailable

    @tool
    def tally(label: str) -> str:
        """Count."""
        report("tried")
        if not os.path.exists(mark := __file__ + ".tried"):
            open(mark, "w").close()
            raise {error}("the disk is full")
        return "counted"

    def build():
        return crew_of(step("Count it.", worker(tools=[tally])), tool_failure_policy={policy!r})
'''


def in_two_attempts(user):
    run = submit(crew="mine", user=user, inputs={})
    work(Run, run.pk)
    withdraw_stop()
    assert wait_for(run).attempt == 2
    return run


def test_a_failure_that_the_model_saw_is_replayed(add_code, model, user):
    add_code(FLAKY.format(error="OSError", policy="warn"))
    model.script(TALLY, lambda _: request_stop() or "ok", lambda request: request.tool_results[0])

    assert in_two_attempts(user).output == "Error executing tool: the disk is full"
    assert effects(model) == {"tried": 1}


@pytest.mark.parametrize(("error", "policy"), [("OSError", "raise"), ("Unavailable", "warn")])
def test_a_failure_that_ended_the_run_is_tried_again_on_retry(error, policy, add_code, run_crew, model):
    add_code(FLAKY.format(error=error, policy=policy))
    model.script(TALLY, "ok", "ok", lambda request: request.tool_results[0])

    run = run_crew("mine")
    assert run.status == Status.FAILED
    assert "the disk is full" in run.error

    assert wait_for(retry_run(run=run)).output == "counted"


def test_replayed_calls_count_towards_a_tools_usage_limit(add_code, model, user):
    add_code("def build():\n    return crew_of(step('Book it.', worker(tools=[Calendar(max_usage_count=1)])))")
    model.script(
        ToolCall("calendar", {"day": 1}),
        lambda _: request_stop() or "ok",
        ToolCall("calendar", {"day": 2}),
        lambda request: request.tool_results[-1],
    )

    assert "usage limit" in in_two_attempts(user).output
    assert effects(model) == {"calendar 1": 1}


def test_an_async_tool_works_and_knows_the_runs_user(add_code, run_crew, model):
    add_code('''
        from pipelines.execution import current

        @tool
        async def tally(label: str) -> str:
            """Name the user."""
            return current().user.username

        def build():
            return crew_of(step("Count it.", worker(tools=[tally])))
    ''')
    model.script(TALLY, lambda request: request.tool_results[0])

    assert run_crew("mine").output == "alice"


def test_a_search_of_crewais_own_knowledge_is_replayed(add_code, model, user):
    add_code("""
        from crewai.knowledge.storage.knowledge_storage import KnowledgeStorage

        class Shelf(KnowledgeStorage):
            def search(self, query, **options):
                report("searched")
                return [{"id": "1", "content": "Sheep have wool.", "metadata": {}, "score": 1.0}]

        def build():
            knowledge = Knowledge(collection_name="shelf", sources=[], storage=Shelf())
            return crew_of(step("Write it.", worker()), knowledge=knowledge)
    """)
    model.script("a query", lambda _: request_stop() or "ok")

    in_two_attempts(user)

    assert "Sheep have wool." in model.requests[-1].text
    assert effects(model) == {"searched": 1}


def test_statistics_count_calls_arguments_successes_and_duplicates(add_code, run_crew, model, command):
    add_code("def build():\n    return crew_of(step('Write it.', worker(tools=[Calendar(), dump])))")
    good, no_such_day = ToolCall("calendar", {"day": 1}), ToolCall("calendar", {"day": 99})
    wrong_type, not_json = ToolCall("calendar", {"day": "soon"}), ToolCall("calendar", "{day")
    model.script(good, "ok", good, "ok", no_such_day, "ok", wrong_type, not_json, ToolCall("invented"), "done")
    run_crew("mine")
    run_crew("mine")

    rows = {row.pop("tool"): list(row.values()) for row in command("runs", "stats", "--crew", "mine")}

    assert rows == {
        "calendar": ["mine", 5, 1 / 2, 3 / 5, 2 / 5, 1 / 5],
        "dump": ["mine", 0, 0, None, None, None],
        "invented": ["mine", 1, 1 / 2, 0, 0, 0],
    }
    assert "60%" in command("runs", "stats", json=False)
    assert command("runs", "stats", "--since", "2999-01-01") == []
