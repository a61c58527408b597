import json
import uuid
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memory.chats.summaries import summarise
from memory.facts.remembering import remember, remember_for_team
from memory.models import Message, RecallLog
from memory.recall import recall
from memory.recall.embeddings import reindex_memories
from memory.recall.search import prune_recall_log
from memory.users import get_user
from tests.support.memories import APRIL, FEBRUARY, JANUARY, MARCH, recalled, say


def test_user_12_never_recalls_the_locker_of_user_1(db, with_embedder):
    one, twelve = get_user("1"), get_user("12")
    message = say(one, "my locker is 4417")
    remember(user=one, text="my locker is 4417", source=message)
    summarise(conversation=message.conversation)
    remember(user=twelve, text="I asked for a locker")
    reindex_memories()

    assert {hit.kind for hit in recall(user=one, query="locker number")} == {"fact", "message", "summary"}
    assert recalled(twelve, "locker number 4417") == ["I asked for a locker"]


@pytest.mark.parametrize("embedder", ["none", "onnx:Xenova/all-MiniLM-L6-v2"])
def test_chinese_is_found_by_its_words(user, settings, embedder):
    settings.CREWKEEP_EMBEDDER = embedder
    for text in ("我每周写报告", "差旅报销需要部门经理审批", "我负责销售", "I like tea"):
        remember(user=user, text=text)

    assert recalled(user, "报销")[0] == "差旅报销需要部门经理审批"


def test_meaning_finds_what_shares_no_word(user, with_embedder):
    for text in ("My desk is on the third floor", "I am allergic to peanuts", "I drive a red hatchback"):
        remember(user=user, text=text)

    assert recalled(user, "Which foods must be avoided?")[0] == "I am allergic to peanuts"


def test_recency_and_importance_break_ties_but_do_not_drown_relevance(user):
    remember(user=user, text="Locker code 1200", at=JANUARY, importance=0)
    remember(user=user, text="Dress code smart", importance=1)
    remember(user=user, text="Drinks green tea", at=JANUARY)
    remember(user=user, text="Drinks black tea")
    remember(user=user, text="Drinks white tea", importance=1)

    assert recalled(user, "locker code")[0] == "Locker code 1200"
    assert recalled(user, "tea") == ["Drinks white tea", "Drinks black tea", "Drinks green tea"]


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"scope": "/user/1"}, "AB"),
        ({"scope": "/user/1/notes/"}, "B"),
        ({"scope": "/"}, "ABCM"),
        ({"type": "episode"}, "B"),
        ({"category": "TRAVEL"}, "A"),
        ({"entity": "acme"}, "C"),
        ({"scope": "/user/1", "entity": "acme"}, ""),
        ({"since": FEBRUARY, "until": APRIL}, "BC"),
        ({"as_of": FEBRUARY}, "AB"),
        ({"kinds": ["message"]}, "M"),
    ],
)
def test_filters(user, filters, found):
    remember(user=user, text="A note", scope="/user/1", categories=["Travel"], at=JANUARY)
    remember(user=user, text="B note", scope="/user/1/notes", type="episode", at=FEBRUARY)
    remember(user=user, text="C note", scope="/user/12", entities=["ACME"], at=MARCH)
    say(user, "M note", at=APRIL)

    assert "".join(sorted(text[0] for text in recalled(user, "note", **filters))) == found


def test_team_memory_reaches_the_users_of_that_crew_only(user, with_embedder):
    remember_for_team(team="sales", text="The discount limit is 12%")
    remember(user=user, text="I asked about a discount")

    assert [hit.is_team for hit in recall(user=user, query="discount limit", team="sales")] == [True, False]
    assert recalled(user, "discount", team="support") == recalled(user, "discount") == ["I asked about a discount"]


def test_agent_traces_and_an_excluded_conversation_are_not_recalled(user):
    here = say(user, "Tea here", session="here")
    say(user, "Tea there", session="there")
    Message.objects.create(conversation=here.conversation, user=user, content="Tea trace", is_trace=True)

    assert sorted(recalled(user, "tea")) == ["Tea here", "Tea there"]
    assert recalled(user, "tea", exclude_conversation_id=here.conversation_id) == ["Tea there"]


def test_a_reply_is_found_by_its_question_and_far_turns_are_not(user):
    for content in ("What is your hamster called?", "Biscuit", "Lovely", "Anyway", "Goodbye"):
        say(user, content)
    say(user, "Hello", session="other")

    assert recalled(user, "hamster") == ["What is your hamster called?", "Biscuit", "Lovely"]


def test_a_short_exact_match_beats_its_long_neighbours(user):
    for content in ("Last week I went on and on about the weather. " * 9, "Code 4417", "And more of the same. " * 20):
        say(user, content)

    assert recalled(user, "4417")[0] == "Code 4417"


@pytest.mark.parametrize(
    ("names", "query"), [(["Ann Lee", "Bob"], "What is {}'s hobby?"), (["小王", "小李"], "{}的 hobby")]
)
def test_a_question_about_someone_prefers_what_they_said(user, names, query):
    for name in names:
        say(user, "My hobby is chess", name=name, session=name)

    for name in names:
        assert recall(user=user, query=query.format(name.split()[0]))[0].speaker == name


@pytest.mark.parametrize("query", ["Where did I eat on 10 March 2024?", "eat in March", "3月10日 eat"])
def test_a_question_about_a_time_prefers_what_was_said_then(user, query):
    for at in (JANUARY, MARCH, APRIL):
        say(user, "We eat out", at=at, session=str(at))

    assert recall(user=user, query=query, as_of=APRIL)[0].created_at == MARCH


def test_the_log_keeps_the_query_the_hits_their_scores_and_the_run(user):
    fact, run_id = remember(user=user, text="I like tea"), uuid.uuid4()
    [hit] = recall(user=user, query="tea", run_id=run_id)
    log = RecallLog.objects.get()

    assert (log.query, log.run_id, log.hits[0]["id"]) == ("tea", run_id, str(fact.pk))
    assert sum(log.hits[0]["parts"].values()) == pytest.approx(hit.score, abs=1e-4)


def test_the_log_keeps_no_secret_and_is_pruned(user):
    recall(user=user, query="old")
    RecallLog.objects.update(created_at=timezone.now() - timedelta(days=31))
    recall(user=user, query="My password is hunter2")

    assert prune_recall_log().recalls == 1
    assert "hunter2" not in RecallLog.objects.get().query


def test_confidence_tells_a_match_from_the_best_of_a_bad_lot(user, with_embedder):
    remember(user=user, text="I am allergic to peanuts")
    [good], [bad] = (recall(user=user, query=query) for query in ("peanut allergy", "Where is my office?"))

    assert good.confidence > 0.6 > 0.3 > bad.confidence


def test_a_batch_gives_one_line_for_each_question(user, other_user, command, tmp_path):
    remember(user=user, text="I like tea")
    (tmp_path / "q.jsonl").write_text('{"user": "alice", "question": "tea"}\n\n{"User": "bob", "Question": "tea"}\n')
    lines = [json.loads(line) for line in command("recall", "--batch", tmp_path / "q.jsonl", json=False).splitlines()]

    assert [[hit["text"] for hit in line["results"]] for line in lines] == [["I like tea"], []]
    assert lines[0]["results"][0].keys() >= {"id", "kind", "text", "created_at", "score", "source_id"}
    assert RecallLog.objects.count() == 2


@pytest.mark.parametrize("broken", ['{"question": 1}', '{"question": " "}', '{"question": "tea", "user": true}'])
def test_a_broken_line_of_a_batch_is_named_and_the_rest_is_answered(user, command, tmp_path, broken):
    (tmp_path / "q.jsonl").write_text("\n".join(['{"question": "tea"}', broken, '{"question": "cake"}']))
    with pytest.raises(CommandError, match="Line 2"):
        command("recall", "--batch", tmp_path / "q.jsonl")
    assert RecallLog.objects.count() == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "empty"),
        ([], "either"),
        (["x" * 20_001], "at most"),
        (["x", "--limit", 0], "limit"),
        (["x", "--type", "x"], "type"),
    ],
)
def test_a_bad_query_is_explained(command, arguments, message):
    with pytest.raises(CommandError, match=message):
        command("recall", *arguments)


def test_people_see_text_as_it_was_written(user, command):
    remember(user=user, text="[bold]tea[/bold] \x1b[31m")

    shown = command("recall", "tea", "--user", "alice", "--explain", json=False)
    assert shown.startswith("[bold]tea[/bold] [31m\n")
    assert "keywords" in shown


@pytest.mark.parametrize("team", [" sales ", "sales\udcff"])
def test_a_team_is_recalled_by_the_name_that_it_was_given(user, team):
    remember_for_team(team=team, text="We drink tea")

    assert recalled(user, "tea", team=team) == ["We drink tea"]


def test_a_question_in_the_present_tense_finds_what_was_told_in_the_past(user):
    say(user, "We bought bikes for the children")

    assert recalled(user, "What did I buy?") == recalled(user, "child") == ["We bought bikes for the children"]


def test_of_two_like_messages_the_one_that_names_something_comes_before_the_one_that_asks(user, with_embedder):
    told, asked = "We stayed in a hotel in Lisbon.", "We stayed in a hotel, did you?"
    say(user, told, session="one")
    say(user, asked, session="two")
    reindex_memories()

    hits = recall(user=user, query="Which hotel did we stay in?")

    assert [hit.text for hit in hits] == [told, asked]
    assert sum(hit.parts.review for hit in hits) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("embedded", [False, True])
def test_of_two_equal_messages_the_later_comes_first(user, with_embedder, embedded):
    for days in (40, 0):
        say(user, "I live in Leeds", session=str(days), at=timezone.now() - timedelta(days=days))
    if embedded:
        reindex_memories()

    assert [hit.session for hit in recall(user=user, query="Where do I live?")] == ["0", "40"]


def test_a_scope_can_be_left_out(user):
    for scope in ("/crews/sales", "/crews-old", "/"):
        remember(user=user, text=f"Tea in {scope}", scope=scope)
    say(user, "Tea")

    assert sorted(recalled(user, "tea", exclude_scope="/crews/")) == ["Tea", "Tea in /", "Tea in /crews-old"]
