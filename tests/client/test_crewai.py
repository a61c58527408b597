import copy

import pytest
from crewai import Agent, Crew, Task
from crewkeep_client import Refused
from crewkeep_client.crewai import NOTE_IMPORTANCE, NOTES_SCOPE, CrewkeepMemory, PolicySearchTool

from pipelines.learning import episodes
from tests.support.http import QUESTION, QUOTE


@pytest.fixture
def memory(remote):
    return CrewkeepMemory(client=remote)


def test_a_crews_note_is_an_episode_that_asks_no_model_and_replaces_no_fact(memory, remote, user, chat_model):
    remote.remember("The user works in Leeds", key="office", scope="/", type="profile", categories=[], importance=0.5)

    for _ in range(2):
        memory.remember("The user works in York")

    assert sorted(user.facts.active().values_list("text", "type", "scope")) == [
        ("The user works in Leeds", "profile", "/"),
        ("The user works in York", "episode", NOTES_SCOPE),
    ]
    assert chat_model.requests == []
    assert (NOTES_SCOPE, NOTE_IMPORTANCE) == (episodes.NOTES_SCOPE, episodes.IMPORTANCE)
    shown = {match.record.content: match.format() for match in memory.recall("The user works in")}
    assert ["not confirmed" in shown[f"The user works in {city}"] for city in ("Leeds", "York")] == [False, True]


def test_a_long_task_fits_and_a_secret_costs_no_other_note(memory, user):
    notes = memory.extract_memories(f"Task: {'Count sheep. ' * 500}\nResult: Forty-two. {'Baa. ' * 900}")

    with pytest.raises(Refused, match="secret"):
        memory.remember_many(["My password is hunter2!x", *notes])

    assert "Result: Forty-two." in user.facts.get().text


@pytest.mark.slow
def test_a_reset_takes_the_notes_and_leaves_what_the_user_said(memory, remote):
    remote.remember("I work in Leeds")
    memory.remember("The report was late")
    memory.scope("/apollo").remember("Apollo is late")
    agent = Agent(role="Clerk", goal="Help", backstory="Careful.", tools=[PolicySearchTool(client=remote)])
    crew = Crew(agents=[agent], tasks=[Task(description="Hi", expected_output="Hi", agent=agent)], memory=memory)
    assert [match.record.content for match in memory.scope("/apollo").recall("late")] == ["Apollo is late"]

    assert memory.forget(record_ids=[record.id for record in memory.list_records("/apollo")]) == 1
    crew.copy().reset_memories("memory")
    memory.reset("/")

    assert [record.content for record in copy.deepcopy(memory).list_records()] == ["I work in Leeds"]
    assert CrewkeepMemory(client=remote, read_only=True).remember("Nothing") is None


def test_a_root_scope_keeps_one_crews_notes_from_anothers(remote, user):
    apollo, gemini = (CrewkeepMemory(client=remote, root_scope=root) for root in ("/apollo", "/gemini"))
    for memory in (apollo, gemini):
        memory.remember("The report was late")
    # As an agent saves after its task.
    gemini.remember_many(["The launch was late"], agent_role="Clerk", root_scope="/gemini/agent/clerk")
    assert [match.record.scope for match in apollo.recall("late")] == [f"{NOTES_SCOPE}/apollo"]
    assert len(gemini.list_records()) == 2

    agent = Agent(role="Clerk", goal="Help", backstory="Careful.")
    task = Task(description="Hi", expected_output="Hi", agent=agent)
    Crew(agents=[agent], tasks=[task], memory=gemini).reset_memories("memory")

    assert [fact.scope for fact in user.facts.active()] == [f"{NOTES_SCOPE}/apollo"]


def test_the_tool_quotes_clauses_with_their_source(remote, handbook):
    found = PolicySearchTool(client=remote).run(query=QUESTION)

    assert found.startswith("[handbook.md, version 1, ")
    assert QUOTE in found
