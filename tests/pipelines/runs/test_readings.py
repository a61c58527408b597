"""What a user's own crew was given is recorded, and decides what a retry, fork or follow-up may reuse."""

import pytest

from archive.cold.journals import retry
from memory.chats.conversations import get_conversation
from memory.errors import Conflict
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.job import cancel, requeue
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from pipelines.engine.services import checkpoints
from pipelines.models import Run
from pipelines.runs.control import fork_run
from tests.support.archives import places_with
from tests.support.chat_server import Failure, ToolCall
from tests.support.http import restrict
from tests.support.memories import say

pytestmark = pytest.mark.django_db(transaction=True)

OWN_RECALL = '''
    from memory.recall import recall
    from pipelines.execution import current

    @tool
    def look_up() -> str:
        """Find the locker."""
        return recall(user=current().user, query="locker", log=False)[0].text

    def build():
        clerk = worker(tools=[look_up])
        return crew_of(step("Find {topic}.", clerk), step("Write it.", clerk))
'''


@pytest.fixture
def fact(user):
    return remember(user=user, text="The locker is KX-4417")


@pytest.mark.slow
def test_what_a_crews_own_tool_recalls_is_forgotten_from_its_run_its_fork_and_its_follow_up(
    add_code, add_shape, run_crew, model, user, fact
):
    add_code(OWN_RECALL)
    model.script(ToolCall("look_up"), "It is KX-4417.", "Dear all, KX-4417.")
    run = run_crew("mine", follow_ups=[add_shape("simple")])
    fork_run(run=run, task="find")
    drain()
    assert Run.objects.filter(status="succeeded").count() == 3

    forget(user=user, id=fact.pk)
    drain()

    assert places_with("KX-4417") == []
    assert {each.inputs["topic"] for each in Run.objects.all()} == {"sheep"}
    with pytest.raises(Conflict, match="cannot be forked"):
        fork_run(run=run, task="find")


def test_a_retry_that_would_repeat_tool_calls_is_refused_once_the_journal_is_blank(
    add_code, run_crew, model, user, fact
):
    add_code(OWN_RECALL)
    model.script(ToolCall("look_up"), Failure(400))
    run = run_crew("mine")

    forget(user=user, id=fact.pk)

    with pytest.raises(Conflict, match="would repeat its tool calls"):
        retry(run=run)


def test_only_the_input_that_states_a_fact_is_blanked(add_shape, run_crew, user, fact):
    run = run_crew(add_shape("simple"), {"topic": "sheep", "aside": "The locker is KX-4417, by the way."})
    forget(user=user, id=fact.pk)
    run.refresh_from_db()
    assert run.inputs == {"topic": "sheep", "aside": "[forgotten]"}


@pytest.mark.slow
def test_a_run_that_saw_a_clause_which_its_user_has_lost_is_not_forked_and_redoes_that_task(
    add_code, run_crew, model, user
):
    restrict("board", user)
    ingest(content=b"Article 1 Bonus\nThe bonus is a zebra.", filename="pay.txt", collection="board", user=OPERATOR)
    add_code("""
        from pipelines.engine.tools import SearchPolicies
        def build():
            clerk = worker(tools=[SearchPolicies()])
            return crew_of(step("Find {topic}.", clerk), step("Write it.", clerk))
    """)
    search = ToolCall("search_policies", {"query": "bonus"})
    model.script(search, "A zebra.", Failure(400))
    run = run_crew("mine")
    user.groups.clear()

    with pytest.raises(Conflict, match="may no longer read"):
        fork_run(run=run, task="find")
    model.requests.clear()
    retry(run=run)
    drain()

    assert Run.objects.get().status == "succeeded"
    assert "zebra" not in "".join(request.text for request in model.requests)


def test_a_worker_that_lost_its_lease_writes_no_trace(add_shape, run_crew, user, monkeypatch):
    save = checkpoints.save_task

    def lose_the_lease_then_save(checkpoint):
        cancel(Run.objects.get())
        save(checkpoint)

    monkeypatch.setattr(checkpoints, "save_task", lose_the_lease_then_save)
    run = run_crew(add_shape("simple"), conversation=get_conversation(user=user))

    assert (run.status, run.calls.count(), user.messages.count()) == ("cancelled", 1, 0)


@pytest.mark.parametrize("also_searched", [False, True])
def test_a_run_whose_own_tool_found_a_clause_that_its_user_has_lost_does_not_go_on(
    add_code, run_crew, model, user, also_searched
):
    restrict("board", user)
    ingest(content=b"Article 1 Bonus\nThe bonus is a zebra.", filename="pay.txt", collection="board", user=OPERATOR)
    add_code('''
        from memory.knowledge.retrieval import search
        from pipelines.engine.tools import SearchPolicies
        from pipelines.execution import current

        @tool
        def look_up() -> str:
            """Find the bonus."""
            return search("bonus", user=current().user)[0].text

        def build():
            return crew_of(step("Find {topic}.", worker(tools=[look_up, SearchPolicies()])))
    ''')
    searches = [ToolCall("search_policies", {"query": "bonus"})] if also_searched else []
    model.script(ToolCall("look_up"), *searches, Failure(400))
    run = run_crew("mine")
    user.groups.clear()
    model.requests.clear()

    with pytest.raises(Conflict, match="may no longer read"):
        retry(run=run)
    # As when a worker had died, or an approval is given.
    requeue(run)
    drain()

    run.refresh_from_db()
    assert (run.status, model.requests) == ("failed", [])
    assert "may no longer read" in run.error


@pytest.mark.parametrize(
    "reader",
    ["history(user=user)", "read_messages(user=user)", "read_window(conversation=user.conversations.get()).messages"],
)
def test_the_messages_that_a_crews_own_tool_reads_are_linked_to_its_run_and_none_is_withheld(
    add_code, run_crew, model, user, reader
):
    add_code(f'''
        from archive.cold.history import history
        from memory.chats.conversations import read_messages
        from memory.chats.conversations import read_window
        from pipelines.execution import current

        @tool
        def chats() -> str:
            """Read the chats."""
            user = current().user
            return " ".join(message.content for message in {reader})

        def build():
            return crew_of(step("Find {{topic}}.", worker(tools=[chats])))
    ''')
    forget(user=user, id=[say(user, "I am ill."), say(user, "Rest well.", role="assistant")][0].event_id)
    message = say(user, "My locker is KX-4417.")
    model.script(ToolCall("chats"), "It is KX-4417.")
    run_crew("mine")
    assert "4417" in model.requests[-1].text
    assert "Rest well" not in model.requests[-1].text

    forget(user=user, id=message.event_id)
    drain()

    assert places_with("KX-4417") == []
