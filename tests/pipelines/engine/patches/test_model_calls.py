import logging
import threading
import time

import pytest

from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.processes import request_stop, withdraw_stop
from memory.jobs.worker import work
from pipelines.models import Run
from pipelines.runs.control import retry_run
from pipelines.runs.submission import submit
from pipelines.runs.traces import trace_of
from tests.support.chat_server import Failure
from tests.support.shape_model import TALLY, effects, reply

ONE_TASK = "def build():\n    return crew_of(step('Write it.', worker()))"
OWN_MODEL = """
    def build():
        llm = LLM("openai/own", base_url=os.environ["SCRIPTED_URL"], api_key="sk-in-the-code-42")
        return crew_of(step("Write it.", worker(llm=llm)))
"""


@pytest.fixture(autouse=True)
def no_backoff(settings):
    settings.CREWKEEP_LLM_BACKOFF_SECONDS = 0


@pytest.mark.parametrize("code", [ONE_TASK, OWN_MODEL], ids=["configured", "own"])
@pytest.mark.parametrize("status", [429, 500])
def test_a_lasting_fault_is_retried_at_one_level(code, status, add_code, run_crew, model, settings):
    settings.CREWKEEP_LLM_RETRIES = 2
    model.default = Failure(status)
    add_code(code)

    run = run_crew("mine")

    assert len(model.requests) == 3
    assert run.status == Status.FAILED
    assert f"answered HTTP {status}" in run.error
    assert "tried 3 times" in run.error


def test_retry_after_is_honoured_and_recorded(add_code, run_crew, model):
    times = []
    model.script(
        lambda _: times.append(time.monotonic()) or Failure(429, headers={"Retry-After": "0.6"}),
        lambda _: times.append(time.monotonic()) or "done",
    )
    add_code(ONE_TASK)

    run = run_crew("mine")

    assert (run.output, run.model_calls) == ("done", 1)
    assert times[1] - times[0] >= 0.6
    assert "Trying again in 0.6 s" in run.events.get(kind="model_retry").detail


def test_a_shutdown_cuts_a_long_wait_short(add_code, model, user):
    model.script(lambda _: threading.Timer(0.2, request_stop).start() or Failure(429, headers={"Retry-After": 200}))
    add_code(ONE_TASK)
    run = submit(crew="mine", user=user, inputs={})

    work(Run, run.pk)

    assert run.row().get().status == Status.QUEUED


@pytest.mark.parametrize(
    ("code", "key"), [(ONE_TASK, "sk-scripted-0123456789abcdef"), (OWN_MODEL, "sk-in-the-code-42")], ids=["set", "own"]
)
def test_a_wrong_key_fails_at_once_and_is_neither_stored_nor_logged(
    code, key, add_code, run_crew, model, caplog, capfd
):
    caplog.set_level(logging.INFO)
    model.default = lambda request: Failure(401, f"Incorrect API key provided: {request.api_key}")
    add_code(code)

    run = run_crew("mine")

    assert [request.api_key for request in model.requests] == [key]
    assert "Check the API key" in run.error
    assert "provided: [API key]" in run.error
    assert "ERROR" not in caplog.text
    assert key not in repr([trace_of(run), caplog.text, capfd.readouterr()])


def test_a_key_that_a_tool_lets_slip_is_masked(add_code, run_crew, model, monkeypatch):
    monkeypatch.setenv("WEATHER_API_KEY", "w3ather-k3y-777")
    add_code('''
        @tool
        def tally(label: str) -> str:
            """Fail."""
            raise OSError(f"cannot get /forecast?key={os.environ['WEATHER_API_KEY']}")

        def build():
            return crew_of(step("Count it.", worker(tools=[tally])))
    ''')

    trace = repr(trace_of(run_crew("mine")))

    assert "/forecast?key=[API key]" in trace
    assert "w3ather-k3y-777" not in trace


def test_a_server_that_is_down_is_named(add_code, run_crew, model):
    add_code(ONE_TASK)
    model.stop()

    error = run_crew("mine").error

    assert "did not answer" in error
    assert "CREWKEEP_LLM_BASE_URL" in error


@pytest.mark.parametrize("status", [400, 500])
def test_a_tool_is_not_run_again_when_the_next_model_call_fails(status, add_code, run_crew, model, settings):
    settings.CREWKEEP_LLM_RETRIES = 0
    model.script(TALLY, "ok", Failure(status), "counted")
    add_code("def build():\n    return crew_of(step('Count it.', worker(tools=[tally])))")

    run = run_crew("mine")
    assert run.status == Status.FAILED
    wait_for(retry_run(run=run))

    assert run.output == "counted"
    assert effects(model) == {"tally sheep": 1}


def test_a_tool_is_not_run_again_when_the_agent_starts_its_task_over(add_code, run_crew, model):
    model.script(TALLY, "ok", "", "", TALLY, "counted")
    add_code("def build():\n    return crew_of(step('Count it.', worker(tools=[tally])))")

    assert run_crew("mine").output == "counted"
    assert effects(model) == {"tally sheep": 1}


def test_an_overlong_prompt_is_summarised_once_across_attempts(add_code, model, user):
    too_long = Failure(400, "This model's maximum context length is 10 tokens.")
    model.script(too_long, lambda _: request_stop() or "a summary", "done")
    add_code(ONE_TASK)
    run = submit(crew="mine", user=user, inputs={})

    work(Run, run.pk)
    withdraw_stop()
    wait_for(run)

    assert (run.output, run.attempt, len(model.requests)) == ("done", 2, 3)
    assert "a summary" in model.requests[-1].text


def test_a_prompt_that_stays_too_long_fails_the_run(add_code, run_crew, model):
    too_long = Failure(400, "This model's maximum context length is 10 tokens.")
    model.default = lambda request: too_long if "Clerk" in request.messages[0]["content"] else "a summary"
    add_code(ONE_TASK)

    assert "too long for the model" in run_crew("mine").error


def test_a_server_without_native_tools_gets_them_as_text(add_code, run_crew, model):
    model.script(Failure(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'))
    add_code("build = lambda: crew_of(step('Act on it.', worker(tools=[tally, Calendar()])))")

    assert run_crew("mine").error == ""
    assert effects(model) == {"tally sheep": 1, "calendar 5": 1}


def test_turning_prose_into_json_goes_through_the_journal(add_code, run_crew, model):
    model.script(TALLY, "ok", "prose", Failure(400, "No response_format here."), {"title": "x", "due": "2030-01-02"})
    add_code("def build():\n    return crew_of(step('Count it.', worker(tools=[tally]), output_json=Verdict))")

    run = run_crew("mine")

    assert run.data == {"title": "x", "due": "2030-01-02"}
    assert run.model_calls == 3


def test_a_model_class_of_the_crews_own_is_journalled_and_its_tokens_estimated(add_code, model, user):
    add_code("""
        class Part(BaseModel):
            function_call: object
            signature: str

            def model_post_init(self, _):
                self.function_call = Function.model_validate(self.function_call)

        class Function(BaseModel):
            name: str
            args: dict

        class Homemade(BaseLLM):
            def supports_function_calling(self):
                return True

            def call(self, messages, **options):
                report("asked")
                if messages[-1]["role"] != "tool":
                    return [Part(function_call={"name": "tally", "args": {"label": "x"}}, signature="s1")]
                return messages[-2]["raw_tool_call_parts"][0].signature

        def build():
            return crew_of(step("Count it.", worker(llm=Homemade(model="homemade"), tools=[tally])))
    """)
    model.default = lambda request: request_stop() or reply(request)
    run = submit(crew="mine", user=user, inputs={})

    for _ in range(3):
        work(Run, run.pk)
        withdraw_stop()

    run.refresh_from_db()
    assert (run.error, run.output) == ("", "s1")
    assert effects(model) == {"asked": 2, "tally x": 1}
    assert run.prompt_tokens > 50


def test_usage_is_each_calls_own_when_agents_share_a_model(add_shape, run_crew):
    usage = run_crew(add_shape("own_model")).usage

    assert (usage.model_calls, usage.tool_calls, usage.total_tokens) == (4, 2, 4 * 120)


def test_with_no_openai_key_every_call_goes_to_the_configured_model(add_code, run_crew, model):
    add_code("""
        def build():
            clerk = worker(llm=LLM("gpt-4o", temperature=0.25), tools=[tally])
            tasks = [step("Delegate it.", clerk), step("Write it.", worker("Author"), guardrail="Be polite.")]
            return crew_of(*tasks, process=Process.hierarchical, manager_llm="openai/gpt-4o-mini", planning=True)
    """)

    run = run_crew("mine")

    assert run.error == ""
    assert {request.body["model"] for request in model.requests} == {model.model, "effect"}
    assert 0.25 in [request.body.get("temperature") for request in model.requests]
    assert "gpt-4o, so the configured model" in run.events.filter(kind="model_substituted").earliest("id").detail


def test_with_no_model_set_a_crew_is_added_and_its_run_says_what_to_set(add_code, user):
    add_code(ONE_TASK)

    assert "Set CREWKEEP_LLM_MODEL" in wait_for(submit(crew="mine", user=user, inputs={})).error
