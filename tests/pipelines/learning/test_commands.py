"""What the chat model adds to `remember`, `recall` and `distill`."""

import pytest
from django.core.management import CommandError

from memory.facts.remembering import remember
from tests.support.chat_server import Failure

SEATS = ["The user prefers window seats", "The user prefers quiet seats", "The user prefers front seats"]


def active(user):
    return sorted(user.facts.active().values_list("text", flat=True))


def test_the_model_encodes_only_what_the_caller_leaves_out(command, chat_model, user):
    chat_model.script({"scope": "/travel", "type": "episode", "categories": ["trips"], "importance": 0.9, "key": "x"})
    command("remember", "Flew to Berlin", "--user", "alice", "--importance", "0.5")
    fact = user.facts.get()
    assert (fact.scope, fact.type, fact.categories) == ("/travel", "episode", ["trips"])
    assert (fact.importance, fact.key) == (0.5, "")

    command("remember", "flew to Berlin.", "--user", "alice")
    assert (user.facts.count(), len(chat_model.requests)) == (1, 1)


def test_a_key_supersedes_whatever_scope_the_model_would_choose(command, chat_model, user):
    chat_model.script({"scope": "/work"}, {"scope": "/job"})
    for city in ("Suzhou", "Chengdu"):
        command("remember", f"Works in {city}", "--user", "alice", "--key", "city")
    assert active(user) == ["Works in Chengdu"]


def test_the_model_finds_a_contradiction_without_a_key(command, chat_model, user):
    old = remember(user=user, text="The user's desk is on floor 3", scope="/office")
    chat_model.script({"contradicts": [1]}, {"scope": "/desk"})
    command("remember", "The user's desk is on floor 5", "--user", "alice")
    old.refresh_from_db()
    assert active(user) == [old.superseded_by.text] == ["The user's desk is on floor 5"]
    assert old.superseded_by.scope == "/office"


def test_a_fact_is_kept_when_the_model_fails(command, chat_model, user):
    chat_model.script(Failure(401))
    command("remember", "Has a bike", "--user", "alice")
    assert active(user) == ["Has a bike"]


def test_neither_a_secret_nor_team_memory_is_sent_to_the_model(command, chat_model):
    with pytest.raises(CommandError, match="secrets are not remembered"):
        command("remember", "My password is hunter2")
    assert command("remember", "The canteen closes at two", "--team", "helper")["scope"] == "/"
    assert chat_model.requests == []


def test_recall_asks_for_other_words_only_when_it_finds_little(command, chat_model, user, other_user):
    remember(user=user, text="Has a golden retriever", scope="/home")
    remember(user=user, text="Sells retriever toys", scope="/work")
    remember(user=other_user, text="Has a retriever too", scope="/home")
    assert command("recall", "golden retriever", "--user", "alice")
    assert chat_model.requests == []

    chat_model.script({"queries": ["retriever", "golden retriever", 7, ""]})
    hits = command("recall", "which dog breed?", "--user", "alice", "--scope", "/home")

    assert [hit["text"] for hit in hits] == ["Has a golden retriever"]
    assert user.recalls.count() == 4


def test_recall_gives_what_it_has_when_the_model_fails(command, chat_model, user):
    remember(user=user, text="Has a dog")
    chat_model.script("No JSON here.")
    assert len(command("recall", "dog kennel insurance renewal deadline", "--user", "alice")) == 1
    assert len(chat_model.requests) == 1


def test_distill_previews_condenses_and_undoes(command, chat_model, user, other_user):
    for text in SEATS:
        remember(user=user, text=text)
    remember(user=other_user, text="The user prefers aisle seats")
    condensed = "The user prefers quiet window seats, and front seats"
    chat_model.default = {"text": condensed}

    assert condensed in command("distill", "--dry-run", json=False)
    assert active(user) == sorted(SEATS)

    assert command("distill")["condensed"] == 3
    assert active(user) == [condensed]
    assert user.facts.get(text=condensed).merged_from.count() == 3
    assert not any("aisle" in request.text for request in chat_model.requests)

    assert command("distill", "--undo") == {"restored": 3, "skipped": 0}
    assert active(user) == sorted(SEATS)


@pytest.mark.parametrize(
    "reply",
    [
        {"text": "The user prefers quiet window seats"},
        {"text": "The user prefers quiet front window seats in business class"},
        {"text": "The user does not prefer quiet front window seats"},
        {"text": None},
        "No JSON here.",
    ],
    ids=["drops", "adds", "negates", "declines", "unusable"],
)
def test_a_condensation_that_says_something_else_is_not_taken(command, chat_model, user, reply):
    for text in SEATS:
        remember(user=user, text=text)
    chat_model.script(reply)
    assert command("distill", "--user", "alice")["condensed"] == 0
    assert (active(user), len(chat_model.requests)) == (sorted(SEATS), 1)


def test_distill_fails_visibly_when_the_model_is_refused(command, chat_model, user):
    for text in SEATS:
        remember(user=user, text=text)
    chat_model.script(Failure(401))
    with pytest.raises(CommandError, match="not condensed"):
        command("distill")
