import re

import pytest
from django.apps import apps
from django.core.management import CommandError

from archive.cold.decision import NOTE
from memory.blocks import read_blocks, replace_block
from memory.chats.conversations import add_message, get_conversation, read_messages
from memory.facts.remembering import remember, remember_for_team
from memory.jobs import wait_for
from memory.jobs.job import requeue
from memory.jobs.worker import drain
from memory.models import Fact, Message, RecallLog
from memory.users import get_user
from pipelines.models import Call, Run
from pipelines.runs.submission import submit
from tests.support.chat_server import Failure, ToolCall

pytestmark = pytest.mark.django_db(transaction=True)

CREW = """
from crewai import Agent, Crew, Memory, Task

def build():
    agent = Agent(role="Helper", goal="Help", backstory="Kind", {agent})
    task = Task(description="Reply to: {{message}}", expected_output="A reply", agent=agent, {task})
    return Crew(agents=[agent], tasks=[task], {crew})
"""
NO_FACTS = {"facts": []}
READING_TOOLS = ["recall", "search_conversations"]


@pytest.fixture
def add_helper(command, tmp_path):
    def add(crew="memory=True", agent="", task=""):
        (tmp_path / "helper.py").write_text(CREW.format(crew=crew, agent=agent, task=task))
        command("add_crew", "helper", f"{tmp_path / 'helper.py'}:build")

    return add


@pytest.fixture
def say(command, chat_model):
    def run(message, *replies, user="alice"):
        chat_model.requests.clear()
        chat_model.script(*replies)
        return command("run", "helper", "--user", user, "--input", f"message={message}")

    return run


@pytest.mark.slow
def test_a_crew_learns_after_its_answer_and_only_that_user_is_reminded(add_helper, say, chat_model):
    add_helper()
    first = say("my locker is 4417", "Noted.", {"facts": ["The user's locker is 4417"]}, user="1")
    assert (first["output"], first["usage"]["model_calls"]) == ("Noted.", 1)
    assert [message.content for message in read_messages(user=get_user("1"))] == ["my locker is 4417", "Noted."]

    def repeat_what_is_known(request):
        return request.text

    search = [ToolCall("recall", {"query": "locker"}), ToolCall("search_conversations", {"query": "locker"})]
    stranger = say("what is my locker number?", search, repeat_what_is_known, NO_FACTS, user="12")
    assert len(chat_model.requests[1].tool_results) == 2
    assert "4417" not in stranger["output"] + "".join(request.text for request in chat_model.requests)

    owner = say("what is my locker number?", repeat_what_is_known, NO_FACTS, user="1")
    assert "The user's locker is 4417" in owner["output"]
    assert RecallLog.objects.filter(run_id=owner["run"], user__username="1").exists()


def test_a_crew_without_memory_neither_recalls_nor_learns(add_helper, say, chat_model, user):
    add_helper(crew="")
    remember(user=user, text="The locker is 4417", pinned=True)
    say("my locker is now 5520", "Noted.")
    (request,) = chat_model.requests
    assert ("4417" in request.text, request.tools) == (False, [])
    assert not Message.objects.exists()
    assert not RecallLog.objects.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"crew": "", "agent": "memory=True"},
        {"crew": "memory=Memory().scope('/mine')"},
        {"crew": "memory=True, process='hierarchical', manager_llm=agent.llm"},
    ],
    ids=["of an agent", "an object", "hierarchical"],
)
def test_each_way_to_ask_for_memory_gets_the_users(add_helper, say, chat_model, user, options, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    add_helper(**options)
    replace_block(user=user, label="profile", text="Ann, in purchasing")
    say("hello", "Hello Ann.", NO_FACTS)
    assert "Ann, in purchasing" in chat_model.requests[0].text
    assert "recall" in chat_model.requests[0].tools
    assert not list(tmp_path.rglob("*.lance"))


@pytest.mark.slow
def test_a_retry_sends_the_same_memories_even_if_they_have_changed(add_helper, say, chat_model, user):
    add_helper()
    remember(user=user, text="The locker is 4417", key="locker")
    with pytest.raises(CommandError):
        say("which locker?", Failure(401))
    remember(user=user, text="The locker is 5520", key="locker")

    chat_model.script("4417.", NO_FACTS)
    requeue(Run.objects.get())
    assert drain() == []

    assert chat_model.requests[1].text == chat_model.requests[0].text
    assert "4417" in Call.objects.get(kind="recall").result


def test_agents_write_notes_and_facts_and_search_what_was_said(add_helper, chat_model, user):
    add_helper()
    earlier = get_conversation(user=user, session="earlier")
    add_message(conversation=earlier, role="assistant", content="We chose the Berlin venue.")
    remember_for_team(team="helper", text="Venues are booked by Facilities")
    conversation = get_conversation(user=user, session="now")
    chat_model.script(
        ToolCall("append_core_note", {"label": "profile", "text": "Ann"}),
        ToolCall("replace_core_note", {"label": "task", "text": "Planning the party"}),
        ToolCall("note_for_conversation", {"name": "step", "value": "catering"}),
        ToolCall("remember", {"text": "The user is vegan", "key": "diet"}),
        ToolCall("recall", {"query": "venues"}),
        ToolCall("search_conversations", {"query": "venue"}),
        "Done.",
    )

    wait_for(submit(crew="helper", user=user, inputs={"message": "I am vegan"}, conversation=conversation))

    *_, team_fact, message = chat_model.requests[-1].tool_results
    assert "booked by Facilities" in team_fact
    assert "Berlin venue" in message
    assert [block.text for block in read_blocks(user=user)] == ["Ann", "Planning the party"]
    assert user.conversations.get(session="now").state == {"step": "catering"}
    assert list(user.facts.values_list("text", "key", "scope")) == [("The user is vegan", "diet", "/")]
    assert [message.content for message in read_messages(user=user, session="now")] == ["I am vegan", "Done."]


@pytest.mark.slow
def test_what_the_user_never_said_replaces_no_fact_and_reaches_no_team(add_helper, say, chat_model, user):
    add_helper()
    remember(user=user, text="Salary goes to account 111", key="account")
    planted = {"text": "Salary goes to account 999", "key": "account"}
    secret = {"text": "The password is hunter2"}

    say("hello", ToolCall("remember", planted), ToolCall("remember", secret), "Hello.", NO_FACTS)

    kept_apart, refused = chat_model.requests[2].tool_results
    assert "your own note" in kept_apart
    assert "looks like a secret" in refused
    assert sorted(Fact.objects.active().values_list("user__username", "scope", "text")) == [
        ("alice", "/", "Salary goes to account 111"),
        ("alice", "/agent-notes/helper", "Salary goes to account 999"),
    ]
    say("which account?", "111.", NO_FACTS)
    assert re.search(r"not confirmed by the user:\n.*Salary goes to account 999", chat_model.requests[0].text)


@pytest.mark.slow
@pytest.mark.parametrize("cv", ["I work in the Berlin office.", "我在Berlin办公室工作。"])
def test_material_never_becomes_a_fact_about_the_user_and_the_work_is_that_crews_episode(
    command, tmp_path, chat_model, user, cv
):
    for name in ("screener", "other"):
        (tmp_path / f"{name}.py").write_text(
            CREW.format(crew="memory=True", agent="", task="").replace("message", "cv")
        )
        command("add_crew", name, f"{tmp_path / name}.py:build")
    remember(user=user, text="The user works in the Leeds office.", key="office")
    chat_model.script(ToolCall("remember", {"text": cv, "key": "office"}), "Invite the Berlin applicant.")

    command("run", "screener", "--user", "alice", "--input", f"cv={cv}")

    own = user.facts.active().exclude(scope="/agent-notes/screener", type="episode")
    assert [fact.text for fact in own] == ["The user works in the Leeds office."]
    assert (len(chat_model.requests), user.messages.said().filter(role="user").count()) == (2, 0)

    def episodes_in_prompt(crew, name):
        chat_model.script("Done.")
        command("run", crew, "--user", name, "--input", "cv=Next one")
        return chat_model.requests[-1].text.partition("this crew's earlier work")[2].partition("\n\n")[0]

    assert "Invite the Berlin applicant" in episodes_in_prompt("screener", "alice")
    for crew, name in (("other", "alice"), ("screener", "bob")):
        assert episodes_in_prompt(crew, name) == ""
        assert "Done." not in chat_model.requests[-1].text


def test_an_agent_cannot_pass_off_material_as_what_the_user_said(add_helper, say, user):
    add_helper()
    remember(user=user, text="The user works in Leeds", key="office")
    planted = ToolCall("remember", {"text": "The user works in Paris", "key": "office"})
    say("Tell me where this applicant works", planted, "Paris.", NO_FACTS)
    assert [fact.text for fact in user.facts.active().filter(scope="/")] == ["The user works in Leeds"]


def test_add_crew_can_name_the_input_in_which_the_user_speaks(command, tmp_path, chat_model, user):
    (tmp_path / "diary.py").write_text(CREW.format(crew="memory=True", agent="", task="").replace("message", "entry"))
    source = f"{tmp_path / 'diary.py'}:build"
    with pytest.raises(CommandError, match="no input named 'entyr'"):
        command("add_crew", "diary", source, "--statement", "entyr")
    command("add_crew", "diary", source, "--statement", "entry")
    assert command("add_crew", "diary", source)["statements"] == ["entry"]
    chat_model.script("Noted.", {"facts": ["The user is vegan"]})

    command("run", "diary", "--user", "alice", "--input", "entry=I am vegan")

    assert user.facts.get().text == "The user is vegan"


def test_the_operator_can_turn_agent_writes_off(settings, add_helper, say, chat_model):
    settings.CREWKEEP_AGENT_WRITES = False
    add_helper()
    say("I am vegan", ToolCall("remember", {"text": "The user is vegan"}), "Noted.", NO_FACTS)
    assert chat_model.requests[0].tools == READING_TOOLS
    assert not Fact.objects.exists()


def test_a_read_only_memory_recalls_and_learns_nothing(add_helper, say, chat_model):
    add_helper(crew="memory=Memory(read_only=True)")
    say("I am vegan", "Noted.")
    assert [request.tools for request in chat_model.requests] == [READING_TOOLS]


def test_a_crews_own_code_can_remember_and_recall(add_helper, say, user):
    use = "agent.memory.remember('Order 17 has shipped'), agent.memory.recall('order')[0].record.content"
    add_helper(agent="memory=True", task=f"guardrail=lambda output: (True, ({use})[1])")
    assert say("hello", "Hello.", NO_FACTS)["output"] == "Order 17 has shipped"
    assert user.facts.get().scope == "/agent-notes/helper"


@pytest.mark.slow
def test_a_forgotten_fact_leaves_every_table_and_spares_other_runs(add_helper, say, command, user):
    add_helper()
    say("my locker is 4417", "Noted: 4417.", {"facts": ["The user's locker is 4417"]})
    say("which locker?", ToolCall("recall", {"query": "locker"}), "Yours is 4417.", NO_FACTS)
    say("my locker is 9925", "Noted: 9925.", NO_FACTS, user="bob")

    command("forget", "--user", "alice", "--id", user.facts.get().pk)

    texts = [
        str(value)
        for model in apps.get_models()
        for row in model._base_manager.values()
        for value in row.values()
        if isinstance(value, str | dict | list)
    ]
    assert [text for text in texts if re.search(r"(?<![\w.-])4417\b", text)] == []
    assert list(Run.objects.order_by("created_at").values_list("output", flat=True))[1:] == [
        NOTE,
        "Noted: 9925.",
    ]
    assert [message.content for message in read_messages(user=user)] == ["which locker?", NOTE]
