"""Each provider's habits, played by the scripted server, against a crew and against a single call."""

import json
from functools import partial

import pytest

from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.processes import request_stop, withdraw_stop
from memory.jobs.worker import work
from pipelines.llm import chat
from pipelines.llm.retries import Fault, ModelUnavailable, PromptTooLong, delay_after
from pipelines.models import Run
from pipelines.runs.submission import submit
from tests.support.chat_server import Completion, Failure, ToolCall, Trickle

HELLO = [{"role": "user", "content": "Hello"}]
TALLY = ToolCall("count", {})
OWN = 'LLM("openai/own", base_url=os.environ["SCRIPTED_URL"], api_key="sk-in-the-code-42"{})'
CREW = '''
    @tool
    def count() -> str:
        """Count."""
        return "7"

    def build():
        return crew_of(step("Write it.", worker({agent}){task}))
'''
OVERFLOWS = {
    "OpenAI and vLLM": "This model's maximum context length is 2048 tokens. However, you requested 3000 tokens.",
    "llama.cpp": "request (3000 tokens) exceeds the available context size (2048 tokens), try increasing it",
    "DashScope": "InternalError.Algo.InvalidParameter: Range of input length should be [1, 2048]",
    "Anthropic": "prompt is too long: 3000 tokens > 2048 maximum",
    "Gemini": "The input token count (3000) exceeds the maximum number of tokens allowed (2048).",
    "LM Studio": "The model is loaded with context length of only 2048 tokens, which is not enough.",
}


@pytest.fixture(autouse=True)
def no_backoff(settings):
    settings.CREWKEEP_LLM_BACKOFF_SECONDS = 0


@pytest.fixture
def crew(add_code, run_crew):
    def run(agent="", task=""):
        add_code(CREW.format(agent=agent, task=task))
        return run_crew("mine")

    return run


@pytest.fixture(params=["crew", "single call"])
def outcome(request, model):
    """The output or the error of one request for a text."""

    def single():
        try:
            return chat.complete(HELLO)
        except ModelUnavailable as error:
            return str(error)

    def in_a_crew(crew):
        run = crew()
        return run.error or run.output

    return partial(in_a_crew, request.getfixturevalue("crew")) if request.param == "crew" else single


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Completion("Half of a", "length"), "cut off"),
        (Completion("Half of a", "content_filter"), "content filter"),
        (Completion("", message={"refusal": "I cannot help with that."}), "refused: I cannot help with that."),
    ],
)
def test_an_unfinished_reply_fails_after_one_call_and_says_why(outcome, model, reply, words):
    model.default = reply

    assert words in outcome()
    assert len(model.requests) == 1


def test_a_streamed_reply_that_is_cut_off_fails_too(crew, model):
    model.default = Completion("Half of a", "length")

    run = crew(f"llm={OWN.format(', stream=True')}")

    assert (run.status, run.output) == (Status.FAILED, "")


def test_thoughts_are_no_part_of_the_output(outcome, model):
    model.script("<think>Let me see.</think>\nDone.")

    assert outcome() == "Done."


@pytest.mark.parametrize("stream", ["", ", stream=True"], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "extras",
    [
        {"message": {"reasoning_content": "Count first."}},
        {"call": {"extra_content": {"google": {"thought_signature": "c2ln"}}}},
    ],
    ids=["DeepSeek", "Gemini"],
)
def test_thoughts_go_back_with_a_tools_result_even_after_a_restart(add_code, model, user, extras, stream):
    def reply(request):
        if not request.tool_results:
            request_stop()
            return Completion(TALLY, **extras)
        [called] = [message for message in request.messages if message.get("tool_calls")]
        returned = called | called["tool_calls"][0]
        [wanted] = extras.values()
        return "Seven." if wanted.items() <= returned.items() else Failure(400, "It must be passed back to the API.")

    model.default = reply
    add_code(CREW.format(agent=f"tools=[count], llm={OWN.format(stream)}", task=""))
    run = submit(crew="mine", user=user, inputs={})

    work(Run, run.pk)
    withdraw_stop()
    wait_for(run)

    assert (run.error, run.output, run.attempt) == ("", "Seven.", 2)


def test_a_schema_that_is_always_refused_is_sent_once(crew, model):
    refusal = Failure(400, "This response_format type is unavailable now")
    model.default = lambda request: (
        refusal if "response_format" in request.body else {"title": "x", "due": "2030-01-02"}
    )

    run = crew(task=", output_json=Verdict")

    assert run.data == {"title": "x", "due": "2030-01-02"}
    assert ["response_format" in request.body for request in model.requests] == [True, False]


def test_a_stand_in_for_a_reasoning_model_is_sent_what_that_takes(crew, model):
    def reply(request):
        if "max_tokens" in request.body:
            return Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Failure(400, "Unsupported value: 'temperature'.") if "temperature" in request.body else "Done."

    model.default = reply

    assert crew('llm=LLM("gpt-4o", max_tokens=900, temperature=0.2)').output == "Done."
    assert model.requests[-1].body["max_completion_tokens"] == 900


def test_extra_fields_are_sent(outcome, model, settings):
    settings.CREWKEEP_LLM_EXTRA_BODY = {"top_k": 5}
    model.default = lambda request: json.dumps(request.body.get("top_k"))

    assert outcome() == "5"


def test_qwen_is_told_not_to_think_when_it_asks_for_that(outcome, model):
    refusal = Failure(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    model.default = lambda request: "Done." if request.body.get("enable_thinking") is False else refusal

    assert outcome() == "Done."


@pytest.mark.parametrize(
    "failure",
    [
        Failure(
            429, "Allocated quota exceeded, please increase your quota limit.", details={"code": "insufficient_quota"}
        ),
        Failure(200, "Provider returned error", details={"code": 502}),
        Failure(200, "Overloaded"),
        Completion("Half", "insufficient_system_resource"),
    ],
    ids=["DashScope's throttle", "in a 200", "in a 200, with no code", "DeepSeek is busy"],
)
def test_a_passing_fault_in_disguise_is_retried(outcome, model, failure):
    model.script(failure, "Done.")

    assert outcome() == "Done."


def test_the_waits_after_a_rate_limit_outlast_a_minute(settings):
    settings.CREWKEEP_LLM_BACKOFF_SECONDS = 1

    assert sum(delay_after(Fault(429, ""), tries, "m") for tries in range(1, settings.CREWKEEP_LLM_RETRIES + 1)) > 60


def test_a_wait_that_is_given_in_the_body_is_kept(chat_model):
    chat_model.script(Failure(429, "Quota exceeded.", details={"details": [{"retryDelay": "37s"}]}), "Done.")
    waits = []

    chat.send({"messages": HELLO}, wait=lambda seconds, reason: waits.append(seconds))

    assert waits == [37]


def test_a_server_that_trickles_is_given_up_on(outcome, model, settings):
    settings.CREWKEEP_LLM_TIMEOUT_SECONDS, settings.CREWKEEP_LLM_RETRIES = 0.5, 0
    model.default = Trickle()

    assert "timed out" in outcome()


@pytest.mark.parametrize(
    ("package", "llm"),
    [
        ("boto3", 'LLM("bedrock/amazon.nova-lite-v1:0", aws_access_key_id="a", aws_secret_access_key="b")'),
        ("azure.ai.inference", 'LLM("azure/gpt-4o", endpoint=os.environ["SCRIPTED_URL"], api_key="k")'),
    ],
    ids=["Bedrock", "Azure"],
)
def test_another_sdk_does_not_retry_on_top_of_crewkeep(crew, model, settings, monkeypatch, package, llm):
    pytest.importorskip(package)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", model.url)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    settings.CREWKEEP_LLM_RETRIES = 1
    model.default = Failure(503)

    assert "tried 2 times" in crew(f"llm={llm}").error
    # Bedrock is also asked to count the prompt's tokens.
    assert len([request for request in model.requests if "messages" in request.body]) == 2
    assert len(model.requests) <= 3


@pytest.mark.parametrize(
    "pages",
    [
        {
            "/v1/models": {
                "data": [{"id": "other", "max_model_len": 9}, {"id": "scripted-model", "max_model_len": 2048}]
            }
        },
        {"/props": {"default_generation_settings": {"n_ctx": 2048}}},
        {"/api/ps": {"models": [{"name": "scripted-model:latest", "context_length": 2048}]}},
    ],
    ids=["vLLM", "llama.cpp", "Ollama"],
)
def test_the_context_size_is_found_where_the_server_tells_it(chat_model, pages):
    chat_model.pages = pages

    assert chat.capacity().context == 2048


@pytest.mark.parametrize("message", OVERFLOWS.values(), ids=OVERFLOWS)
def test_each_servers_overflow_is_known_and_tells_the_size(chat_model, message):
    chat_model.default = Failure(400, message)

    with pytest.raises(PromptTooLong):
        chat.complete(HELLO)
    assert (chat.capacity().context, len(chat_model.requests)) == (2048, 1)


def test_a_crew_summarises_after_an_overflow_that_crewai_does_not_know(crew, model):
    model.script(Failure(400, OVERFLOWS["llama.cpp"]), "a summary", "Done.")

    assert crew().output == "Done."


def test_ollama_is_never_sent_a_prompt_that_it_would_cut(chat_model):
    chat_model.play_ollama()

    with pytest.raises(PromptTooLong, match="4,096"):
        chat.complete([{"role": "user", "content": "word " * 5000}])
    assert chat_model.requests == []
