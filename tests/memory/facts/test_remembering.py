import threading
from datetime import timedelta
from itertools import permutations

import pytest
from django.core.management import CommandError
from django.db import connection
from django.utils import timezone

from memory.errors import InvalidInput, NotFound, TooLarge
from memory.facts.history import timeline
from memory.facts.remembering import close_facts, remember, remember_for_team
from memory.models import Fact
from memory.users import get_user
from tests.support.memories import APRIL, FEBRUARY, JANUARY, JUNE, MARCH, MAY, active, recalled, say

SUZHOU, CHENGDU = "I work in Suzhou", "I transferred to Chengdu"


def test_a_key_supersedes_the_old_fact_and_history_links_them(user, with_embedder):
    old = remember(user=user, text=SUZHOU, key="city", at=JANUARY)
    new = remember(user=user, text=CHENGDU, key=" City", at=MARCH)

    assert recalled(user, "Where do I work?") == [CHENGDU]
    assert recalled(user, "Where do I work?", as_of=FEBRUARY) == [SUZHOU]
    old.refresh_from_db()
    assert (old.valid_until, old.superseded_by, old.state) == (MARCH, new, "superseded")
    assert timeline(user=user, fact_id=new.pk).versions == [old, new]


@pytest.mark.parametrize("cities", ["ABCD", "ABAB", "AABA"])
def test_the_time_a_fact_held_decides_whatever_the_order_of_arrival(db, cities):
    times = [JANUARY, MARCH, APRIL, MAY]
    for number, statements in enumerate(permutations(zip(cities, times, strict=True))):
        user = get_user(f"user-{number}")
        for city, at in statements:
            remember(user=user, text=f"I live in {city}", key="city", at=at)

        assert [active(user, at + timedelta(days=1)) for at in times] == [[f"I live in {city}"] for city in cities]
        assert user.facts.count() == len(cities.replace("AA", "A"))


def test_a_fact_for_the_future_replaces_the_present_one_only_then(user):
    later = timezone.now() + timedelta(days=30)
    remember(user=user, text=SUZHOU, key="city")
    remember(user=user, text=CHENGDU, key="city", at=later)

    assert recalled(user, "city") == [SUZHOU]
    assert recalled(user, "city", as_of=later) == [CHENGDU]


def test_a_key_belongs_to_its_scope_and_its_user(user, other_user):
    remember(user=user, text="Apollo is late", key="status", scope="/apollo")
    remember(user=user, text="Gemini is done", key="status", scope="/gemini")
    remember(user=other_user, text="Apollo is cancelled", key="status", scope="/apollo")

    assert active(user) == ["Apollo is late", "Gemini is done"]


def test_one_fact_can_supersede_several_without_a_key(user):
    old = [remember(user=user, text=text, at=JANUARY) for text in (SUZHOU, "My office is in Suzhou")]
    new = remember(user=user, text=CHENGDU, supersedes=old, at=MARCH)

    assert active(user) == [CHENGDU]
    assert active(user, FEBRUARY) == [SUZHOU, "My office is in Suzhou"]
    assert set(new.supersedes.all()) == set(old)


@pytest.mark.parametrize("scope", ["/", "/elsewhere"])
def test_old_news_does_not_supersede_a_newer_fact(user, scope):
    current = remember(user=user, text=CHENGDU, at=MARCH)
    remember(user=user, text=SUZHOU, supersedes=current, at=JANUARY, scope=scope)

    assert (active(user), active(user, FEBRUARY)) == ([CHENGDU], [SUZHOU])


def test_late_news_ends_where_the_fact_that_it_interrupts_had_ended(user):
    old = remember(user=user, text=SUZHOU, key="city", at=JANUARY)
    remember(user=user, text="I have retired", scope="/life", supersedes=old, at=MAY)
    remember(user=user, text=CHENGDU, key="city", at=MARCH)

    assert (active(user), active(user, APRIL)) == (["I have retired"], [CHENGDU])


def test_a_fact_that_late_news_interrupts_holds_again_and_keeps_its_vector(user, with_embedder):
    for text, at in ((SUZHOU, JANUARY), (SUZHOU, MAY), (CHENGDU, MARCH)):
        remember(user=user, text=text, key="city", at=at)

    assert recalled(user, "job location") == [SUZHOU]


def test_a_successor_inherits_the_key(user):
    old = remember(user=user, text=SUZHOU, key="city", at=JANUARY)
    remember(user=user, text=CHENGDU, supersedes=old, at=MARCH)
    remember(user=user, text="I moved to Xi'an", key="city", at=MAY)

    assert active(user) == ["I moved to Xi'an"]


def test_a_repeat_with_a_key_takes_over_from_its_keyless_twin(user):
    remember(user=user, text=SUZHOU, key="city", at=JANUARY)
    remember(user=user, text=CHENGDU, at=MARCH)
    remember(user=user, text=CHENGDU, key="city", at=APRIL)

    assert active(user) == [CHENGDU]


def test_a_duplicate_reinforces_the_old_fact(user):
    first = remember(user=user, text="I like tea", categories=["Food"], at=JANUARY)
    again = remember(user=user, text="i like  TEA!", categories=["drink"], importance=0.9, at=JUNE)

    assert again == first
    assert (again.text, again.categories, again.importance) == ("I like tea", ["food", "drink"], 0.9)
    assert (again.valid_from, again.stated_at, again.mentions.count()) == (JANUARY, JUNE, 2)


def test_punctuation_makes_no_new_fact_but_a_negation_does(user, with_embedder):
    for text in ("我喜欢靠窗的座位", "我喜欢靠窗的座位。", "我不喜欢靠窗的座位"):
        remember(user=user, text=text)

    assert active(user) == ["我不喜欢靠窗的座位", "我喜欢靠窗的座位"]


@pytest.mark.parametrize(
    "pair",
    [
        ("It costs 3.5", "It costs 35"),
        ("It is -5", "It is 5"),
        ("I use C++", "I use C"),
        ("Add .5", "Add 5"),
        ("A owes B", "B owes A"),
    ],
)
def test_texts_that_differ_in_meaning_stay_apart(user, pair):
    assert remember(user=user, text=pair[0]) != remember(user=user, text=pair[1])


def test_learning_from_one_message_twice_counts_once(user):
    message = say(user, "I like tea, by the way", at=MARCH)
    for _ in range(2):
        fact = remember(user=user, text="Likes tea", source=message)

    assert fact.valid_from == MARCH
    assert [source.message for source in timeline(user=user, fact_id=fact.pk).sources] == [message]


def test_an_expired_fact_is_recalled_only_as_of_earlier_and_can_be_stated_again(user):
    remember(user=user, text="I am on leave", at=JANUARY, expires_at=MARCH)
    assert (recalled(user, "leave"), recalled(user, "leave", as_of=FEBRUARY)) == ([], ["I am on leave"])

    remember(user=user, text="I am on leave", at=MAY)
    assert (recalled(user, "leave"), recalled(user, "leave", as_of=APRIL)) == (["I am on leave"], [])


def test_a_failure_between_retiring_a_fact_and_storing_its_successor_leaves_one_active(user):
    remember(user=user, text=SUZHOU, key="city")
    statements = []

    def die_at_the_insert(execute, sql, params, many, context):
        statements.append(sql)
        if sql.startswith('INSERT INTO "memory_fact"'):
            raise SystemExit
        return execute(sql, params, many, context)

    with connection.execute_wrapper(die_at_the_insert), pytest.raises(SystemExit):
        remember(user=user, text=CHENGDU, key="city")

    assert any(sql.startswith('UPDATE "memory_fact" SET "valid_until"') for sql in statements)
    assert active(user) == [SUZHOU]


def test_a_worker_killed_before_it_stores_the_successor_leaves_one_active(crewkeep):
    crewkeep.run("remember", SUZHOU, "--key", "city")
    kill_at_the_insert = """
import os
from django.db.models.signals import pre_save
from memory.facts.remembering import remember
from memory.models import Fact
from memory.users import get_user
pre_save.connect(lambda instance, **_: instance._state.adding and os.kill(os.getpid(), 9), Fact, weak=False)
remember(user=get_user("local"), text="I transferred to Chengdu", key="city")
"""
    assert crewkeep.run("shell", "-c", kill_at_the_insert, check=False).returncode == -9
    assert [(row["text"], row["state"]) for row in crewkeep.json("export_memory")] == [(SUZHOU, "active")]


@pytest.mark.django_db(transaction=True)
def test_workers_at_once_leave_one_active_fact(user):
    together, failures = threading.Barrier(4), []

    def work(number):
        try:
            together.wait()
            remember(user=user, text="I like tea")
            for day in range(5):
                remember(user=user, text=f"Desk {number}-{day}", key="desk", at=JANUARY + timedelta(day, number))
        except Exception as error:
            failures.append(error)
        finally:
            connection.close()

    workers = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()

    assert failures == []
    assert (active(user), user.facts.count()) == (["Desk 3-4", "I like tea"], 21)


def test_nobody_can_supersede_or_cite_what_is_not_theirs(user, other_user):
    for foreign in (remember(user=other_user, text=SUZHOU), remember_for_team(team="sales", text=SUZHOU)):
        with pytest.raises(NotFound):
            remember(user=user, text=CHENGDU, supersedes=foreign)
    with pytest.raises(NotFound):
        remember(user=user, text=CHENGDU, source=say(other_user, CHENGDU))

    assert Fact.objects.active().count() == 2


def test_close_facts_are_the_users_own_active_ones(user, other_user, with_embedder):
    remember(user=user, text="My desk is on the second floor", key="desk")
    current = remember(user=user, text="My desk is on the third floor", key="desk")
    remember(user=user, text="I am allergic to peanuts")
    remember(user=other_user, text="My desk is on the fifth floor")

    assert [close.fact for close in close_facts(user=user, text="My desk is on the fourth floor")] == [current]


def test_close_facts_are_found_by_their_words_without_vectors(user):
    seat = remember(user=user, text="我喜欢靠窗的座位")
    remember(user=user, text="我在苏州工作")

    assert [close.fact for close in close_facts(user=user, text="我不喜欢靠窗的座位")] == [seat]


@pytest.mark.parametrize(
    ("details", "error", "message"),
    [
        ({"text": " 。 "}, InvalidInput, "empty"),
        ({"text": "x" * 2001}, TooLarge, "at most 2000"),
        ({"importance": float("nan")}, InvalidInput, "between 0 and 1"),
        ({"type": "gossip"}, InvalidInput, "business_state"),
        ({"scope": "/a/../b"}, InvalidInput, "path"),
        ({"key": "k" * 201}, TooLarge, "at most 200"),
        ({"entity_type": "planet"}, InvalidInput, "CREWKEEP_ENTITY_TYPES"),
        ({"at": MARCH, "expires_at": JANUARY}, InvalidInput, "expire"),
        ({"text": "hunter2", "key": "wifi_password"}, InvalidInput, "secrets"),
    ],
)
def test_bad_input_is_refused_with_its_cause(user, details, error, message):
    with pytest.raises(error, match=message):
        remember(user=user, **{"text": "I like tea"} | details)
    assert not Fact.objects.exists()


def test_characters_that_postgresql_rejects_are_replaced(user):
    fact = remember(user=user, text="a\x00b\ud800", key="\x00", categories=["\ud800"])
    fact.refresh_from_db()

    assert fact.text == "a\ufffdb\ufffd"


def test_the_command_prints_the_memory(command):
    details = ["--scope", "work/", "--type", "Business state", "--category", "HR", "--entity", "Acme", "--pin"]
    old = command("remember", SUZHOU, "--user", "ann", "--at", "2024-01-10", *details)
    new = command("remember", CHENGDU, "--user", "ann", "--scope", "/work", "--supersedes", old["id"])

    assert (old["scope"], old["type"], old["categories"], old["pinned"]) == ("/work", "business_state", ["hr"], True)
    assert old["created_at"] == "2024-01-10T00:00:00Z"
    assert [hit["id"] for hit in command("recall", "Suzhou Chengdu", "--user", "ann")] == [new["id"]]
    with pytest.raises(CommandError, match="not both"):
        command("remember", SUZHOU, "--user", "ann", "--team", "sales")


def test_old_news_is_said_to_end_on_the_local_day(command, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    command("remember", "I work in Chengdu", "--key", "city", "--at", "2024-03-10")

    shown = command("remember", "I work in Suzhou", "--key", "city", "--at", "2024-01-10", json=False)

    assert "replaces it from 2024-03-10" in shown
