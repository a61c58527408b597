import json

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError

from memory import storage
from memory.facts.remembering import remember
from memory.jobs import wait_for
from memory.jobs.job import requeue
from memory.knowledge.access import get_collection, set_readers
from memory.knowledge.models import Clause
from pipelines.assistant.answers import get_exchange
from pipelines.assistant.questions import ask
from pipelines.llm.client import tokens_in
from pipelines.models import Run
from tests.support.chat_server import Completion, Failure, ToolCall

pytestmark = pytest.mark.usefixtures("handbooks")

LEAVE = "How many days of annual leave do I get?"
QUOTE = "Full-time employees get 25 days of paid annual leave in each calendar year."
CITED = f"{QUOTE[:-1]} [1]."
HOTEL = "The limit for a hotel is $180 a night."
NOT_COVERED = "Not covered."
REMINDER = {"text": "Send the claim", "in_minutes": 5}


def test_a_plain_question_costs_one_short_call_with_no_tools(command, chat_model):
    chat_model.script(f"<think>Clause 1.</think>{QUOTE}", {"facts": []})

    result = command("ask", LEAVE)

    assert (result["basis"], result["answer"]) == ("checked", CITED)
    assert [(each["document"], each["version"], each["clause"], each["quote"]) for each in result["citations"]] == [
        ("staff-handbook.md", 1, "2.1", QUOTE)
    ]
    research, learning = chat_model.requests
    assert research.tools == []
    assert LEAVE in learning.text
    assert Run.objects.get().model_calls == 1


def test_long_clauses_and_a_full_memory_still_make_a_short_prompt(answer, chat_model, load, user):
    load("\n\n".join(f"Article {n} " + f"Annual leave days of grade {n} need a form. " * 90 for n in range(1, 9)))
    for number in range(20):
        remember(user=user, text=f"The user took annual leave in place{number} " + "for a long time " * 20)

    answer(LEAVE, QUOTE, "No")

    assert tokens_in(chat_model.requests[0].body) < 900
    assert "place" in chat_model.requests[0].text


def test_braces_in_a_question_or_a_clause_reach_the_model_as_typed(answer, chat_model, load):
    load("# Tools\n\nReturn {question} and {{ memory }} <tools>.")
    chat_model.default = NOT_COVERED

    answer("what is {tools} or {question}?")

    assert chat_model.requests[0].text.endswith(" what is {tools} or {question}?")
    assert "Return {question} and {{ memory }}" in chat_model.requests[0].text


@pytest.mark.parametrize("wrong", ["You get ninety days [1].", f"It is 90 days. {QUOTE}", "Ask a colleague.", ""])
def test_an_answer_that_fails_the_check_is_replaced_by_quoted_clauses(answer, chat_model, wrong):
    exchange = answer(LEAVE, wrong, report="md")

    assert len(chat_model.requests) == 1
    assert (exchange.basis, exchange.citations[0].clause) == ("quoted", "2.1")
    assert "did not pass the check" in exchange.answer
    assert not any(word in exchange.answer + storage.read(exchange.report).decode() for word in ("ninety", "90 days"))


@pytest.mark.parametrize(("verdict", "basis"), [("Yes.", "checked"), ("No", "quoted"), ("It depends", "quoted")])
def test_what_code_cannot_settle_is_shown_only_after_a_plain_yes(answer, chat_model, verdict, basis):
    exchange = answer("Can I take cash from a supplier?", "No, you cannot accept cash.", verdict)

    assert exchange.basis == basis
    assert "Cash must never be" in chat_model.requests[1].text
    assert len(chat_model.requests) == 2


@pytest.mark.parametrize(
    "reply", [Completion(QUOTE, "length"), Completion("", message={"refusal": "I will not."})], ids=["cut", "refused"]
)
def test_an_unfinished_reply_gives_quoted_clauses_and_the_reason(answer, reply):
    exchange = answer(LEAVE, reply)

    assert exchange.basis == "quoted"
    assert "cut off" in exchange.answer or "I will not." in exchange.answer


def test_a_chinese_question_asks_for_chinese_and_is_refused_in_chinese(answer, chat_model):
    chat_model.default = NOT_COVERED

    exchange = answer("年假可以折成股票吗？")

    assert "in Chinese" in chat_model.requests[0].text
    assert (exchange.answer, exchange.citations) == ("现有文档未涉及这个问题。", ())


def test_a_model_that_finds_the_clauses_lacking_may_search_again(answer, chat_model):
    exchange = answer(LEAVE, NOT_COVERED, ToolCall("search_policies", {"query": "hotel limit"}), HOTEL, "Yes")

    assert [bool(request.tools) for request in chat_model.requests[:2]] == [False, True]
    assert exchange.citations[0].clause == "3.1"


def test_a_clause_that_refers_to_another_brings_the_search_tool(answer, chat_model, load):
    load("Article 1 Sabbaticals are granted under Article 2.\n\nArticle 2 The director decides after five years.")

    answer("Who grants sabbaticals?", NOT_COVERED)

    assert "search_policies" in chat_model.requests[0].tools


def test_a_clause_from_the_search_tool_can_still_be_cited_after_a_failed_run_resumes(answer, chat_model, user):
    search = Completion(ToolCall("search_policies", {"query": "hotel limit"}), message={"reasoning_content": "Hm."})
    failed = answer("What may lodging cost?", search, Failure(401))
    assert HOTEL not in chat_model.requests[0].text
    chat_model.script(HOTEL, "Yes")

    requeue(run := Run.objects.get(pk=failed.run))
    exchange = get_exchange(user=user, run_id=wait_for(run).pk)

    assert (exchange.answer, exchange.citations[0].clause) == (f"{HOTEL[:-1]} [1].", "3.1")
    assert chat_model.requests[2].messages[-2]["reasoning_content"] == "Hm."


def test_the_search_tool_keeps_to_the_users_collections(answer, chat_model, load):
    load("# Executive bonus\n\nThe executive bonus is 40% of salary.", collection="board")
    set_readers(collection=get_collection("board"), groups=[Group.objects.create(name="board")])

    answer("What is the executive bonus?", ToolCall("search_policies", {"query": "executive bonus"}), NOT_COVERED)

    assert chat_model.requests[1].tool_results == ["No clause was found."]
    assert "40%" not in chat_model.requests[1].text


def test_a_model_that_only_ever_searches_is_made_to_answer_within_its_context(answer, chat_model):
    chat_model.play_ollama("tools")
    search = ToolCall("search_policies", {"query": "employees days leave hours"})
    chat_model.default = lambda request: search if request.tools else NOT_COVERED

    assert answer("Is there a pension?").basis == "not_covered"
    assert max(tokens_in(request.body) for request in chat_model.requests) < 3300


def test_after_an_overflow_the_prompt_is_made_to_fit(answer, chat_model):
    refusal = Failure(400, "the request exceeds the available context size", details={"n_ctx": 256})
    chat_model.default = lambda request: refusal if "proportion" in request.text else QUOTE

    assert answer(LEAVE).answer == CITED


def test_the_report_on_an_answer_has_checked_details(answer):
    details = "```md\n- Up to five unused days carry over.\n- You get 40 more days.\n```"

    exchange = answer(LEAVE, QUOTE, details, report="md")

    assert storage.read(exchange.report).decode().partition("## Answer\n\n")[2].partition("## Cited")[0] == (
        f"{CITED}\n\n## Details\n\n- Up to five unused days carry over [1].\n\n"
    )


def test_a_follow_up_gets_its_clause_and_the_conversation_with_no_extra_call(answer, chat_model):
    answer(LEAVE, QUOTE, session="chat")

    reply = "Part-time employees get annual leave in proportion to their hours."
    exchange = answer("and for part-timers?", reply, session="chat")

    assert exchange.citations[0].clause == "2.2"
    assert len(chat_model.requests) == 2
    assert f"assistant: {CITED}" in chat_model.requests[1].text


def test_the_prompt_has_this_users_facts_and_nobody_elses(answer, chat_model, user, other_user):
    remember(user=user, text="My locker is 4417")
    remember(user=other_user, text="My locker is 9001")

    exchange = answer("What is my locker number?", "It is 4417.")

    assert "9001" not in chat_model.requests[0].text
    assert (exchange.basis, exchange.answer[:11], exchange.citations) == ("personal", "It is 4417.", ())


@pytest.mark.parametrize("rule", ["You get 90 days of leave.", "You can bring your dog.", "Dogs are welcome upstairs."])
def test_a_personal_reply_states_no_rule(answer, user, rule):
    remember(user=user, text="My dog is called Rex")

    exchange = answer("What is my dog called?", f"Your dog is called Rex. {rule}", "No")

    assert exchange.answer.partition("\n")[0] == "Your dog is called Rex."


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("Thanks, I will remember that.", "Thanks, I will remember that."),
        (NOT_COVERED, "Noted."),
        ("You get 90 days of leave.", "Noted."),
    ],
)
def test_a_new_users_statement_is_acknowledged(answer, reply, shown):
    exchange = answer("I work part-time in the Suzhou office.", reply)

    assert (exchange.basis, exchange.answer.partition("\n")[0]) == ("personal", shown)


def test_a_remembered_figure_does_not_pass_for_the_rule(answer, user):
    remember(user=user, text="My annual leave is 90 days")

    assert "90" not in answer(LEAVE, "Your annual leave is 90 days.").answer


def test_a_model_may_ask_back(answer):
    assert answer("What is the hotel limit?", "It depends. Where are you going?").answer.startswith("Where are you")


def test_the_assistant_finds_the_last_report(answer):
    report = answer("Is there a pension?", NOT_COVERED, report="md").report

    reply = answer("Where is my last report?", ToolCall("list_files"), lambda request: request.tool_results[0]).answer

    assert reply.startswith(report)
    assert "a report on: Is there a pension?" in reply


def test_a_request_in_other_words_reaches_the_users_tools(answer, chat_model, user):
    calls = ToolCall("open_personal_tools"), ToolCall("set_reminder", REMINDER)

    exchange = answer("Erinnere mich gleich daran.", *calls, "Done.")

    assert ["set_reminder" in request.tools for request in chat_model.requests] == [False, True, True]
    assert (exchange.basis, user.reminders.count()) == ("personal", 1)


def test_a_server_that_refuses_tools_gets_them_written_out(answer, chat_model, user):
    refusal = Failure(400, "gemma3:4b does not support tools")
    written = json.dumps({"tool": "set_reminder", "arguments": REMINDER})

    exchange = answer("Remind me in 5 minutes to send the claim.", refusal, written, "The reminder is set.")

    assert (exchange.answer.partition("\n")[0], user.reminders.count()) == ("The reminder is set.", 1)


def test_a_reminder_that_was_only_promised_is_owned_up_to(answer):
    assert answer("Remind me to water the plants.", "I will remind you.").answer.startswith("No reminder was set.")


def test_a_model_that_takes_no_tools_is_asked_once(answer, chat_model):
    chat_model.play_ollama()

    assert answer(LEAVE, NOT_COVERED).error == ""
    assert len(chat_model.requests) == 1


def test_a_small_model_gets_bare_clauses_and_cannot_hide_one_that_has_the_questions_words(answer, chat_model):
    chat_model.play_ollama("tools")
    chat_model.pages["/api/show"]["model_info"] = {"general.parameter_count": 1_700_000_000}

    exchange = answer(LEAVE, NOT_COVERED)

    assert answer("I work part-time.").answer.startswith("Noted.")
    [request] = chat_model.requests
    assert ("[1]" in request.text, request.tools, request.body["temperature"]) == (False, [], 0)
    assert (exchange.basis, exchange.citations[0].clause) == ("quoted", "2.1")


def test_a_question_that_the_first_release_left_half_done_ends_in_an_answer(chat_model, user):
    run = ask(user=user, question=LEAVE)
    row = {"clause_id": Clause.objects.get(label="3.1").pk, "document": "d", "clause": "3.1", "excerpt": HOTEL}
    run.calls.create(key="s", kind="search", name="policies", request={"query": LEAVE}, result=[row])
    run.calls.create(key="m", kind="model", name="old", task="research", result={"text": '{"basis": "none"}'})
    run.checkpoints.create(task="research", position=1, output='{"basis": "none"}')
    chat_model.script(QUOTE)

    assert wait_for(run).output == CITED


def test_a_wrong_key_fails_at_once_and_keeps_the_question(command, chat_model, user):
    chat_model.default = Failure(401, f"Incorrect API key provided: {chat_model.api_key}")

    with pytest.raises(CommandError, match=r"(?s)HTTP 401.*CREWKEEP_LLM_API_KEY.*runs retry") as raised:
        command("ask", LEAVE, "--user", "alice")

    assert chat_model.api_key not in str(raised.value)
    assert len(chat_model.requests) == 1
    assert [message.content for message in user.messages.all()] == [LEAVE]


def test_a_model_server_that_is_down_is_named(command, chat_model, settings):
    settings.CREWKEEP_LLM_RETRIES = 0
    chat_model.stop()

    with pytest.raises(CommandError, match=r"did not answer.*CREWKEEP_LLM_BASE_URL"):
        command("ask", LEAVE)
