import uuid
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.utils import timezone

from memory.blocks import append_block, read_blocks
from memory.chats.summaries import summarise
from memory.errors import NotFound
from memory.facts.distillation import distill
from memory.facts.editing import merge
from memory.facts.forgetting import Forgotten, forget, forgotten
from memory.facts.remembering import remember, remember_for_team
from memory.jobs import drain
from memory.models import RecallLog
from memory.recall import recall
from tests.support.memories import JANUARY, MARCH, MAY, active, recalled, say


def tables_holding(text):
    drain()
    return [model.__name__ for model in apps.get_models() if text in str(list(model._base_manager.values_list()))]


@pytest.fixture
def signals():
    sent = []

    def note(**arguments):
        sent.append(arguments)

    forgotten.connect(note)
    yield sent
    forgotten.disconnect(note)


def test_a_fact_goes_with_its_history_its_sources_and_every_logged_copy(user, signals):
    asked, used = uuid.uuid4(), uuid.uuid4()
    source = say(user, "By the way, my locker is zebra-4417", run_id=asked)
    answer = say(user, "Noted: zebra-4417.", role="assistant", run_id=asked)
    say(user, "When is lunch?")
    summarise(conversation=source.conversation)
    remember(user=user, text="My locker is zebra-1200", key="locker", at=JANUARY)
    fact = remember(user=user, text="My locker is zebra-4417", key="locker", source=source)
    remember(user=user, text="I like tea")
    append_block(user=user, label="profile", text="Vegetarian. My locker is zebra-4417.")
    recall(user=user, query="is it zebra-4417?", run_id=used)
    recall(user=user, query="tea")

    assert forget(user=user, id=fact.pk) == Forgotten(facts=2, messages=2, summaries=0)

    assert tables_holding("zebra") == []
    assert [log.query for log in RecallLog.objects.all()] == ["tea"]
    assert read_blocks(user=user)[0].text.startswith("Vegetarian.")
    assert sorted(recalled(user, "locker tea lunch")) == ["I like tea", "When is lunch?"]
    [sent] = signals
    assert (sent["run_ids"], set(sent["event_ids"])) == ([used], {source.event_id, answer.event_id})
    assert "My locker is zebra-1200" in sent["texts"]


def test_the_messages_can_be_kept(user):
    fact = remember(user=user, text="Likes tea", source=say(user, "I do like my tea"))
    forget(user=user, id=fact.pk, keep_messages=True)

    assert recalled(user, "tea") == ["I do like my tea"]


def test_a_message_or_a_summary_is_forgotten_by_the_id_that_recall_gave(user):
    message = say(user, "I like tea and I like cake")
    remember(user=user, text="Likes tea", source=message)
    remember(user=user, text="Likes cake", source=message)
    remember(user=user, text="Likes cake")
    summarise(conversation=message.conversation)

    for kind in ("summary", "message"):
        forget(user=user, id=recall(user=user, query="tea", kinds=[kind])[0].id)
        assert recalled(user, "tea", kinds=[kind]) == []
    assert active(user) == ["Likes cake"]


def test_a_scope_is_forgotten_by_whole_segments(user, other_user):
    for scope in ("/user/1", "/user/1/notes", "/user/12", "/User/1", "/"):
        remember(user=user, text=f"Note in {scope}", scope=scope)
    remember(user=other_user, text="Note", scope="/user/1")

    assert forget(user=user, scope="user/1/").facts == 2
    assert sorted(user.facts.values_list("scope", flat=True)) == ["/", "/User/1", "/user/12"]
    assert active(other_user) == ["Note"]


def test_age_counts_from_the_last_time_a_fact_was_stated(user, command):
    remember(user=user, text="I work in Suzhou", key="city", at=JANUARY)
    remember(user=user, text="I work in Chengdu", key="city")
    remember(user=user, text="I like tea", at=JANUARY)
    remember(user=user, text="I like tea")
    say(user, "An old message", at=MAY)
    say(user, "A new message")

    assert command("forget", "--user", "alice", "--older-than", 30) == {"facts": 1, "messages": 0, "summaries": 0}
    assert active(user) == ["I like tea", "I work in Chengdu"]
    assert command("forget", "--user", "alice", "--older-than", 30, "--conversations")["messages"] == 1
    assert recalled(user, "message") == ["A new message"]


def test_forgetting_a_planned_change_leaves_the_fact_that_still_holds(user):
    later = timezone.now() + timedelta(days=30)
    remember(user=user, text="I work in Suzhou", key="city", at=MARCH)
    forget(user=user, id=remember(user=user, text="I work in Chengdu", key="city", at=later).pk)

    assert recalled(user, "work", as_of=later) == ["I work in Suzhou"]


def test_a_merged_duplicate_takes_its_survivor_along(user):
    duplicate = remember(user=user, text="Tea is my drink")
    merge(user=user, fact_ids=[duplicate.pk, remember(user=user, text="I like tea").pk])

    assert forget(user=user, id=duplicate.pk).facts == 2


def test_forgetting_a_source_dissolves_the_fact_condensed_from_it(user):
    facts = [remember(user=user, text=f"I like green tea from {place}") for place in ("Anji", "Uji", "Jeju")]
    distill(condense=lambda facts: "I like green tea from Anji, Uji and Jeju")
    forget(user=user, id=facts[0].pk)

    assert tables_holding("Anji") == []
    assert active(user) == ["I like green tea from Jeju", "I like green tea from Uji"]


def test_a_team_fact_leaves_the_logs_of_those_who_recalled_it(user):
    fact = remember_for_team(team="sales", text="The discount is 12%")
    recall(user=user, query="discount", team="sales")
    with pytest.raises(NotFound):
        forget(user=user, id=fact.pk)
    forget(team="sales", id=fact.pk)

    assert not RecallLog.objects.exists()
    assert recalled(user, "discount", team="sales") == []


def test_another_users_ids_are_not_found(user, other_user):
    message = say(other_user, "I like tea very much")
    summary = summarise(conversation=message.conversation)
    for id in (remember(user=other_user, text="Likes tea").pk, message.event_id, f"summary-{summary.pk}"):
        with pytest.raises(NotFound):
            forget(user=user, id=id)
    assert len(recalled(other_user, "tea")) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--user", "alice", "--scope", ""], "scope is empty"),
        (["--user", "alice", "--older-than", "-1"], "between 0"),
        (["--user", "alice", "--older-than", "nan"], "between 0"),
        (["--user", "alice", "--id", "7"], "nothing with the id"),
        (["--user", "alcie", "--scope", "/"], "no user named"),
        (["--team", "sales", "--scope", "/"], "no team memory"),
    ],
)
def test_a_slip_forgets_nothing(user, command, arguments, message):
    remember(user=user, text="I like tea")
    with pytest.raises(CommandError, match=message):
        command("forget", *arguments)
    assert active(user) == ["I like tea"]
