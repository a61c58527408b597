import time

import pytest
from django.db import transaction

from memory.facts.editing import retire
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.models import Message
from memory.recall import cache as cache_module
from memory.recall.cache import Cache, cache
from memory.users import get_user
from tests.support.memories import recalled, say


def index_of(user):
    with cache.index(user_id=user.pk) as index:
        return index


def test_writes_and_deletions_change_the_cached_index_in_place(user):
    facts = [remember(user=user, text=f"Tea {number}") for number in range(4)]
    messages = [say(user, f"Tea {letter}") for letter in "xyz"]
    index = index_of(user)

    remember(user=user, text="Tea 4")
    retire(user=user, fact_id=facts[0].pk)
    forget(user=user, id=facts[1].pk)
    messages[0].delete()
    say(user, "Tea w")

    assert sorted(recalled(user, "tea", limit=6)) == ["Tea 2", "Tea 3", "Tea 4", "Tea w", "Tea y", "Tea z"]
    assert index_of(user) is index


def test_a_key_or_label_that_a_fact_gains_is_searched_at_once_and_its_vector_stays(user, with_embedder):
    remember(user=user, text="I am allergic to peanuts")
    index = index_of(user)

    remember(user=user, text="I am allergic to peanuts", key="过敏", categories=["健康"])

    for query in ("过敏", "健康", "Which foods must be avoided?"):
        assert recalled(user, query) == ["I am allergic to peanuts"]
    assert index_of(user) is index


def test_a_warm_recall_reads_only_a_mark_and_its_hits(user, django_assert_num_queries):
    say(user, "I like tea")
    recalled(user, "tea")

    with django_assert_num_queries(3):  # The third writes the log.
        recalled(user, "tea")


def test_a_message_that_commits_after_a_later_one_is_found(user):
    late, gone, _ = (say(user, f"Tea {number}") for number in range(3))
    Message.objects.filter(pk=late.pk).delete()
    recalled(user, "tea")
    gone.delete()
    late.save(force_insert=True)

    assert sorted(recalled(user, "tea")) == ["Tea 0", "Tea 2"]


@pytest.mark.django_db(transaction=True)
def test_a_write_that_rolled_back_leaves_the_index(user):
    remember(user=user, text="I like tea", key="drink")
    with transaction.atomic():
        remember(user=user, text="I like coffee", key="drink")
        assert recalled(user, "like") == ["I like coffee"]
        transaction.set_rollback(True)
    remember(user=user, text="I like cake")

    assert sorted(recalled(user, "like")) == ["I like cake", "I like tea"]


def test_small_indexes_push_out_each_other_before_a_large_one_which_goes_once_it_is_long_unused(user, settings):
    settings.CREWKEEP_RECALL_CACHE_ITEMS = 2
    cache.reset()
    small = [get_user(f"small-{number}") for number in range(3)]
    for owner in (*[user] * 6, *small):
        say(owner, "I like tea")

    def held_after(owners):
        for owner in owners:
            assert "I like tea" in recalled(owner, "tea")
        return [cache.holds(user_id=owner.pk) for owner in (user, *small)]

    assert held_after([user, *small, *small]) == [True, False, True, True]
    assert held_after(small * 6) == [False, True, True, True]


@pytest.mark.django_db(transaction=True)
def test_an_idle_process_lets_go_of_an_erased_user(user, other_user, monkeypatch):
    monkeypatch.setattr(cache_module, "WATCH_SECONDS", 0.02)
    elsewhere, erased = Cache(), user.pk
    for owner in (user, other_user):
        with elsewhere.index(user_id=owner.pk):
            pass
    watcher = elsewhere._watcher
    user.delete()
    deadline = time.monotonic() + 20
    while elsewhere.holds(user_id=erased) and time.monotonic() < deadline:
        time.sleep(0.02)

    assert (elsewhere.holds(user_id=erased), elsewhere.holds(user_id=other_user.pk)) == (False, True)
    elsewhere.drop(user_id=other_user.pk)
    watcher.join()


def test_a_process_notices_what_another_one_wrote_and_forgot(crewkeep):
    script = """
import subprocess, sys
from memory.recall import recall
from memory.users import get_user
for command in (["remember", "I like tea"], ["forget", "--scope", "/"], None):
    print([hit.text for hit in recall(user=get_user("local"), query="tea")])
    if command:
        subprocess.run([sys.executable, sys.argv[0], *command], check=True, capture_output=True)
"""
    assert crewkeep.run("shell", "-v0", "-c", script).stdout.splitlines() == ["[]", "['I like tea']", "[]"]
