import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from memory.chats.conversations import add_message
from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.chats.summaries import count_words, idle_conversations, summarise
from memory.facts.forgetting import forget
from memory.models import Summary


def say(conversation, *contents, minutes_ago=60, **fields):
    at = timezone.now() - timedelta(minutes=minutes_ago)
    entries = [Entry(role="user", content=content, created_at=at, **fields) for content in contents]
    log_messages(conversation=conversation, entries=entries)


def test_a_conversation_is_due_after_thirty_idle_minutes_and_again_after_more_is_said(conversation):
    say(conversation, "I am moving to Chengdu.", minutes_ago=31)
    assert list(idle_conversations()) == [conversation]
    summarise(conversation=conversation)
    assert not idle_conversations()

    say(conversation, "A late arrival about my locker.", minutes_ago=90)
    assert list(idle_conversations()) == [conversation]
    assert summarise(conversation=conversation).text.splitlines() == [
        "user: I am moving to Chengdu.",
        "user: A late arrival about my locker.",
    ]
    say(conversation, "Back again.", minutes_ago=29)
    assert not idle_conversations()


@pytest.mark.parametrize(
    ("filler", "point", "details"),
    [
        ("Thanks! That is good.", "My transfer to Chengdu starts on 3 March.", "Invoice {0} covers shipment {0}7."),
        ("好的，谢谢！", "我三月三日调到成都分公司负责采购。", "第{0}张发票已经报销。"),
    ],
)
def test_an_extract_keeps_the_point_within_about_two_hundred_words(conversation, filler, point, details):
    say(conversation, *[filler] * 50, point, *(details.format(number) for number in range(100)))
    say(conversation, "Tool output about zebras.", is_trace=True)

    text = summarise(conversation=conversation).text

    assert 150 <= count_words(text) <= 200
    assert point in text
    assert text.count(filler[:2]) <= 1
    assert "zebras" not in text


def test_one_endless_sentence_still_gives_a_summary(conversation):
    say(conversation, "word " * 5000)
    assert summarise(conversation=conversation).text.startswith("user: word word")


def test_a_summary_outlives_its_messages(user, conversation):
    say(conversation, "I am moving to Chengdu.")
    summarise(conversation=conversation)
    user.messages.all().delete()
    assert "Chengdu" in summarise(conversation=conversation).text


def test_what_is_forgotten_while_a_summary_is_written_stays_forgotten(user, conversation):
    say(conversation, "My locker is 4417.", "I like tea.")

    def write(earlier, messages, words):
        forget(user=user, id=user.messages.get(content__contains="4417").event_id)
        return " ".join(message.content for message in messages)

    assert summarise(conversation=conversation, write=write) is None
    assert not Summary.objects.exists()
    assert summarise(conversation=idle_conversations().get()).text == "user: I like tea."


def test_a_secret_stays_out_of_the_summary(conversation):
    say(conversation, "I cannot log in. My password is hunter2.")
    assert summarise(conversation=conversation).text == "user: I cannot log in."


def test_a_summary_that_is_forgotten_while_it_is_extended_stays_forgotten(user, conversation):
    say(conversation, "My locker is 4417.")
    summarise(conversation=conversation)
    say(conversation, "I like tea.")

    def write(earlier, messages, words):
        forget(user=user, id=f"summary-{Summary.objects.get().pk}")
        return earlier

    assert summarise(conversation=conversation, write=write) is None
    assert not Summary.objects.exists()


def test_a_conversation_that_was_deleted_while_it_waited_is_passed_over(user, conversation):
    user.conversations.all().delete()
    assert summarise(conversation=conversation) is None


@pytest.mark.django_db(transaction=True)
def test_a_message_whose_commit_is_slow_still_reaches_the_summary(conversation):
    def overtake():
        add_message(conversation=conversation, role="user", content="My locker is blue.")
        summarise(conversation=conversation)
        connection.close()

    quick = threading.Thread(target=overtake)

    def pause_after_the_insert(execute, sql, *arguments):
        result = execute(sql, *arguments)
        if sql.startswith('INSERT INTO "memory_message"'):
            quick.start()
            quick.join(1)
        return result

    with connection.execute_wrapper(pause_after_the_insert):
        add_message(conversation=conversation, role="user", content="I am moving to Chengdu.")
    quick.join()

    assert "Chengdu" in summarise(conversation=conversation).text
