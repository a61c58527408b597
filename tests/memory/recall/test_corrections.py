from datetime import timedelta

import pytest

from memory.facts.remembering import remember
from memory.recall import recall
from tests.support.memories import FEBRUARY, JANUARY, MARCH, say


def state(user, said, fact, at, key="office"):
    message = say(user, said, at=at, session=str(at.month))
    return remember(user=user, text=fact, key=key, source=message, at=at)


def hits(user, query, **options):
    return [(hit.text, hit.outdated) for hit in recall(user=user, query=query, **options)]


@pytest.mark.parametrize(
    ("old", "new", "fact", "query"),
    [
        ("My office is in Leeds, by the station", "We moved to York", "The user works in York", "my office in Leeds"),
        ("我的办公室在苏州", "搬到成都了", "用户在成都上班", "办公室在苏州吗"),
    ],
    ids=["English", "Chinese"],
)
def test_a_corrected_message_is_marked_and_ranks_below_what_replaced_it_even_if_only_it_matches(
    user, old, new, fact, query
):
    state(user, old, old, JANUARY)
    state(user, new, fact, MARCH)

    found = hits(user, query)

    assert (set(found[:2]), found[2:]) == ({(fact, False), (new, False)}, [(old, True)])
    assert hits(user, query, kinds=["message"], limit=1) == [(new, False)]
    assert hits(user, query, kinds=["message"], as_of=FEBRUARY) == [(old, False)]
    for hit in recall(user=user, query=query):
        assert sum(vars(hit.parts).values()) == pytest.approx(hit.score, abs=1e-4)


def test_each_earlier_version_is_outdated_unless_it_holds_again(user):
    for at, city in ((JANUARY, "Leeds"), (FEBRUARY, "York"), (MARCH, "Leeds")):
        state(user, f"Office in {city} from month {at.month}", f"The user works in {city}", at)

    assert sorted(hits(user, "office", kinds=["message"])) == [
        ("Office in Leeds from month 1", False),
        ("Office in Leeds from month 3", False),
        ("Office in York from month 2", True),
    ]


def test_a_message_that_states_the_old_and_the_new_is_not_outdated(user):
    message = say(user, "My office was in Leeds, and is now in York", at=MARCH)
    for at, city in ((JANUARY, "Leeds"), (MARCH, "York")):
        remember(user=user, text=f"The user works in {city}", key="office", source=message, at=at)

    assert hits(user, "office", kinds=["message"]) == [(message.content, False)]


def test_the_command_says_which_hit_is_outdated(user, command):
    state(user, "My office is in Leeds", "The user works in Leeds", JANUARY)
    remember(user=user, text="The user works in York", key="office")

    assert [hit["outdated"] for hit in command("recall", "office", "--user", "alice")] == [False, True]
    assert command("recall", "office", "--user", "alice", json=False).count("outdated message") == 1


def test_a_fact_with_a_long_history_costs_a_few_queries(user, django_assert_max_num_queries):
    for number in range(30):
        at = JANUARY + timedelta(hours=number)
        state(user, f"My ticket is {number}", f"The user's ticket is {number}", at, key="ticket")
    hits(user, "ticket")

    with django_assert_max_num_queries(16):
        first, second = hits(user, "ticket", kinds=["message"], limit=2)

    assert (first, second[1]) == (("My ticket is 29", False), True)
