import json
import uuid
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.utils import timezone

from archive.cold.decision import NOTE
from archive.forgetting import wording
from memory import redis_server
from memory.blocks import append_block, read_blocks
from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.log import flush, log_messages
from memory.chats.state import update_state
from memory.chats.summaries import summarise
from memory.errors import NotFound
from memory.facts.distillation import distill
from memory.facts.editing import edit, merge
from memory.facts.forgetting import forget
from memory.facts.remembering import remember, remember_for_team
from memory.jobs.worker import drain
from memory.models import RecallLog
from memory.recall import recall
from tests.support.archives import contents
from tests.support.memories import JANUARY, MARCH, MAY, active, recalled, say


def tables_holding(text):
    drain()
    return [model.__name__ for model in apps.get_models() if text in str(list(model._base_manager.values_list()))]


def test_a_fact_goes_with_its_history_its_sources_and_every_logged_copy(user):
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

    result = forget(user=user, id=fact.pk)

    assert (result.facts, result.messages, result.summaries) == (2, 2, 0)

    assert tables_holding("zebra") == []
    assert [log.query for log in RecallLog.objects.all()] == ["tea"]
    assert read_blocks(user=user)[0].text.startswith("Vegetarian.")
    assert sorted(recalled(user, "locker tea lunch")) == ["I like tea", "When is lunch?"]
    assert {str(source.event_id), str(answer.event_id)} <= {item.id for item in result.removed}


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

    result = command("forget", "--user", "alice", "--older-than", 30)
    assert (result["facts"], result["messages"], result["summaries"]) == (1, 0, 0)
    assert active(user) == ["I like tea", "I work in Chengdu"]
    assert command("forget", "--user", "alice", "--older-than", 30, "--conversations")["messages"] == 1
    assert recalled(user, "message") == ["A new message"]


def test_forgetting_a_planned_change_leaves_the_fact_that_still_holds(user):
    later = timezone.now() + timedelta(days=30)
    remember(user=user, text="I work in Suzhou", key="city", at=MARCH)
    forget(user=user, id=remember(user=user, text="I work in Chengdu", key="city", at=later).pk)

    assert recalled(user, "work", as_of=later) == ["I work in Suzhou"]


def test_the_retired_half_of_a_merge_goes_alone_with_the_labels_that_it_lent(user):
    duplicate = remember(user=user, text="Oolong is my drink", entities=["Oolong"], categories=["taste"])
    survivor = merge(user=user, fact_ids=[duplicate.pk, remember(user=user, text="I like tea", pinned=True).pk])

    assert forget(user=user, id=duplicate.pk).facts == 1

    survivor.refresh_from_db()
    assert (survivor.state, survivor.pinned, survivor.categories) == ("active", True, ["taste"])
    assert tables_holding("Oolong") == []


def test_the_survivor_of_a_merge_takes_its_duplicates_along(user):
    duplicate = remember(user=user, text="Tea is my drink")
    survivor = merge(user=user, fact_ids=[duplicate.pk, remember(user=user, text="I like tea").pk])
    assert forget(user=user, id=survivor.pk).facts == 2


def test_a_sentence_that_another_fact_still_says_stays_where_it_was_typed(user):
    for scope in ("/apollo", "/zeus"):
        remember(
            user=user,
            text="The deadline is Friday",
            scope=scope,
            source=say(user, "The deadline is Friday", session=scope),
        )
    forget(user=user, scope="/apollo")
    assert [message.conversation.session for message in user.messages.all()] == ["/zeus"]


def test_one_message_is_forgotten_without_its_equals(user):
    first, _ = (say(user, "How much leave do I get?", session=session) for session in "ab")
    assert forget(user=user, id=first.event_id).messages == 1


def test_replies_that_another_program_logged_count_as_having_seen_their_conversation(user):
    say(user, "Diabetes is common.", role="assistant")
    fact = remember(user=user, text="The user has diabetes", source=say(user, "I have diabetes"))
    for reply in ("Mind your diabetes.", "Lunch is at noon."):
        say(user, reply, role="assistant")
    say(user, "Mind your diabetes.", role="assistant", session="other")

    forget(user=user, id=fact.pk)

    assert contents(user, session="main") == ["Diabetes is common.", NOTE, "Lunch is at noon."]
    assert sorted(recalled(user, "diabetes lunch")) == ["Diabetes is common.", "Mind your diabetes."]


@pytest.mark.django_db(transaction=True)
def test_a_fact_leaves_one_users_unflushed_traces_state_summaries_and_redis(with_redis, user, other_user):
    text = "The locker is 4417"
    for person in (user, other_user):
        conversation = say(person, text, session="s1").conversation
        log_messages(conversation=conversation, entries=[Entry(role="tool", content=f"Found {text}", is_trace=True)])
        update_state(conversation=conversation, changes={"note": text, "drink": "tea"})
        summarise(conversation=conversation)

    forget(user=user, id=remember(user=user, text=text).pk)

    assert redis_server.client().keys(f"*:user:{user.pk}:*") == []
    flush()
    assert (user.messages.count(), user.summaries.count(), user.conversations.get().state) == (0, 0, {"drink": "tea"})
    assert (other_user.messages.filter(content__contains=text).count(), text in other_user.summaries.get().text) == (
        2,
        True,
    )


def test_the_number_of_queries_does_not_grow_with_each_fact(user, django_assert_max_num_queries):
    for number in range(150):
        remember(user=user, text=f"Box {number}00 is mine", source=say(user, f"Box {number}00 is mine"))
    with django_assert_max_num_queries(120):
        assert forget(user=user, scope="/").messages == 150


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
        (["--user", "alice", "--session", "nope"], "no conversation"),
        (["--user", "alice", "--scope", "/", "--keep-messages", "--delete-withheld"], "both kept and deleted"),
        (["--team", "sales", "--scope", "/"], "no team memory"),
    ],
)
def test_a_slip_forgets_nothing(user, command, arguments, message):
    remember(user=user, text="I like tea")
    with pytest.raises(CommandError, match=message):
        command("forget", *arguments)
    assert active(user) == ["I like tea"]


def test_a_fact_goes_with_the_last_of_its_conversations(user):
    for session in "ab":
        fact = remember(user=user, text="Likes tea", source=say(user, "I like tea", session=session))
    edit(user=user, fact_id=fact.pk, importance=0.9)

    forget(user=user, session="a")
    assert active(user) == ["Likes tea"]
    forget(user=user, session="b")
    assert list(user.facts.all()) == []


def test_a_duplicate_stands_alone_again_when_the_conversation_of_its_survivor_goes(user):
    said = {"old": "Tea is my drink", "new": "I like tea"}
    facts = [remember(user=user, text=text, source=say(user, text, session=name)) for name, text in said.items()]
    merge(user=user, fact_ids=[fact.pk for fact in facts])

    forget(user=user, session="new")

    assert active(user) == contents(user) == ["Tea is my drink"]


def test_a_fact_that_has_expired_keeps_no_sentence_alive(user):
    remember(user=user, text="I keep a zebra", scope="/old", at=JANUARY, expires_at=MARCH)
    say(user, "I keep a zebra.")
    forget(user=user, id=remember(user=user, text="I keep a zebra").pk)
    assert contents(user) == []


def test_a_message_that_may_mean_something_else_is_withheld_unless_it_gave_a_fact_of_its_own(user):
    say(user, "I like tea towels")
    remember(user=user, text="The user likes tea cakes", source=say(user, "I like tea cakes"))

    result = forget(user=user, id=remember(user=user, text="The user likes tea").pk)

    assert (len(result.withheld), contents(user)) == (1, ["I like tea towels", "I like tea cakes"])
    assert sorted(recalled(user, "tea")) == ["I like tea cakes", "The user likes tea cakes"]


@pytest.fixture
def import_chats(command, tmp_path):
    """Each row is a session, a role and a text."""

    def load(*rows):
        lines = [
            {"user": "alice", "session": session, "id": number, "role": role, "content": content}
            | {"created_at": (JANUARY + timedelta(seconds=number)).isoformat()}
            for number, (session, role, content) in enumerate(rows)
        ]
        (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return command("import_chats", tmp_path / "chats.jsonl")

    return load


@pytest.mark.parametrize(
    ("role", "copy"),
    [("system", "The user's badge is KX-4417."), ("assistant", "Your badge is KX-4417.")],
)
def test_an_imported_reply_that_says_the_fact_goes_in_whichever_conversation_it_is(user, import_chats, role, copy):
    import_chats(("a", "user", "My badge is KX-4417."), ("b", "user", "What do you know?"), ("b", role, copy))
    forget(user=user, id=remember(user=user, text="The user's badge is KX-4417").pk)
    assert contents(user) == ["What do you know?", NOTE]


def test_importing_a_file_again_brings_back_nothing_that_was_forgotten(user, import_chats):
    rows = [("a", "user", "My badge is KX-4417."), ("a", "assistant", "KX-4417, noted."), ("b", "user", "Hello.")]
    import_chats(*rows)
    forget(user=user, id=remember(user=user, text="My badge is KX-4417").pk)
    forget(user=user, session="b")

    assert import_chats(*rows) == {"imported": 0, "unchanged": 1, "forgotten": 2, "errors": []}
    assert (contents(user), user.conversations.get().session) == ([NOTE], "a")


@pytest.mark.django_db(transaction=True)
def test_a_forgotten_message_that_a_program_sends_again_is_dropped(with_redis, user):
    entry = Entry(role="user", content="I keep a zebra.")
    log_messages(conversation=get_conversation(user=user), entries=[entry])
    forget(user=user, id=entry.event_id)

    log_messages(conversation=get_conversation(user=user), entries=[entry])

    assert contents(user) == []
    assert flush().stored == 0


def test_the_work_on_an_imported_conversation_is_in_proportion_to_its_length(user, import_chats):
    def texts_read(length):
        session, firm = str(length), f"Globex{length}"
        turns = [(session, "user", "And the next rule?"), (session, "assistant", f"Ask at {firm}.")]
        import_chats((session, "user", f"I work at {firm}."), *turns * length)
        fact = remember(user=user, text=f"I work at {firm}")
        wording._terms.cache_clear()
        assert forget(user=user, id=fact.pk).messages == length + 1
        return sum(wording._terms.cache_info()[:2])

    short = texts_read(50)
    assert texts_read(200) < 5 * short
