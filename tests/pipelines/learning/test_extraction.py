from datetime import UTC, datetime

import pytest
from django.db import connections

from memory.facts.remembering import remember, remember_for_team
from memory.jobs.job import requeue
from memory.jobs.worker import drain
from memory.models import Fact
from memory.recall import recall

JANUARY, FEBRUARY, MARCH = (datetime(2024, month, 10, tzinfo=UTC) for month in (1, 2, 3))
UNRELATED = {"same": [], "contradicts": []}


def facts(*proposals):
    return {"facts": list(proposals)}


def active(user):
    return sorted(user.facts.active().values_list("text", flat=True))


def test_one_call_splits_an_exchange_into_encoded_facts_that_name_their_source(user, exchange, chat_model):
    apollo = {
        "text": "Apollo launches from Berlin.",
        "type": "Entity",
        "entity_type": "project",
        "entities": ["Apollo"],
        "scope": "projects/apollo/",
        "categories": "Launch",
        "importance": "0.9",
    }
    job = exchange("I am allergic to peanuts. Apollo launches from Berlin.", facts("Allergic to peanuts.", apollo))

    assert (job.status, len(chat_model.requests)) == ("succeeded", 1)
    assert active(user) == ["Allergic to peanuts.", "Apollo launches from Berlin."]
    fact = user.facts.get(type="entity")
    assert (fact.scope, fact.categories, fact.importance) == ("/projects/apollo", ["launch"], 0.9)
    assert fact.mentions.get().event_id == job.question.event_id
    assert job.outcomes[1] == {"fact": str(fact.pk)}


def test_twenty_repeats_are_one_fact_and_an_invented_age_is_refused(user, exchange):
    wordings = ["The user works in Suzhou.", "the user works in Suzhou"]
    for turn in range(20):
        job = exchange("I work in Suzhou.", facts(wordings[turn % 2], "The user is 34 years old."))
        assert job.outcomes[1] == {"refused": "unsupported"}
    assert user.facts.get().text == "The user works in Suzhou."
    assert user.facts.get().mentions.count() == 20


def test_recalled_text_is_not_saved_again(user, exchange):
    fact = remember(user=user, text="The user works in Suzhou.")
    remember_for_team(team="helper", text="The canteen closes at two.")
    reply = facts("The user works in Suzhou.", "The canteen closes at two.")

    job = exchange("I enjoy my work.", reply, answer="You work in Suzhou. The canteen closes at two.")

    assert job.outcomes == [{"refused": "recalled"}, {"refused": "unsupported"}]
    assert (fact.mentions.count(), Fact.objects.count()) == (1, 2)


@pytest.mark.parametrize(
    ("said", "proposal", "reason"),
    [
        ("My password is hunter2", "The user's password is hunter2", "secret"),
        ("Use hunter2 for the wifi", {"text": "hunter2", "key": "wifi_password"}, "secret"),
        ("I have asthma", {"text": "Has asthma", "type": "entity", "entity_type": "disease"}, "entity_type"),
        ("I have asthma", {"importance": 1}, "invalid"),
        ("I have asthma", 17, "invalid"),
    ],
)
def test_the_rules_refuse_and_keep_only_the_reason(user, exchange, said, proposal, reason):
    assert exchange(said, facts(proposal)).outcomes == [{"refused": reason}]
    assert not Fact.objects.exists()


def test_a_model_cannot_choose_the_owner_or_spoil_a_fact_with_nonsense(user, other_user, exchange):
    nonsense = {"user": "bob", "team": "helper", "pinned": True, "scope": "../..", "importance": 7, "type": "x"}
    exchange("I have a bike.", facts({"text": "The user has a bike.", "since": "1999-01-01", **nonsense}))
    fact = Fact.objects.get()
    assert (fact.user, fact.pinned, fact.scope, fact.importance, fact.type) == (user, False, "/", 0.5, "profile")
    assert fact.valid_from.year > 1999


@pytest.mark.parametrize("link", [{"key": "Work_City", "scope": "/job"}, {"replaces": [1]}], ids=["key", "number"])
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "out of order"])
def test_a_transfer_supersedes_the_old_city_and_keeps_the_history(user, exchange, link, order):
    turns = [("I work in Suzhou", JANUARY), ("I transferred to Chengdu", MARCH)][::order]
    for (said, at), details in zip(turns, [{"key": "work_city"}, link], strict=True):
        exchange(said, facts({"text": said, **details}), created_at=at)

    assert active(user) == ["I transferred to Chengdu"]
    in_february = recall(user=user, query="Suzhou Chengdu", kinds=["fact"], as_of=FEBRUARY)
    assert [hit.text for hit in in_february] == ["I work in Suzhou"]
    assert user.facts.get(text="I work in Suzhou").superseded_by.text == "I transferred to Chengdu"


def test_the_model_judges_facts_whose_vectors_are_close(with_embedder, user, exchange, chat_model):
    remember(user=user, text="The user likes window seats on flights.")
    remember(user=user, text="The user has a bike.")

    exchange(
        "I hate window seats on flights.",
        facts("The user hates window seats on flights."),
        {"contradicts": [1]},
    )

    assert "bike" not in chat_model.requests[1].text
    assert active(user) == ["The user has a bike.", "The user hates window seats on flights."]


def test_a_repeat_in_other_words_reinforces_but_a_negation_never_does(user, exchange):
    fact = remember(user=user, text="我喜欢靠窗的座位")
    exchange("我偏爱靠窗的座位", facts("我偏爱靠窗的座位"), {"same": ["1"]})
    assert (active(user), fact.mentions.count()) == (["我喜欢靠窗的座位"], 2)

    exchange("我不爱靠窗的座位", facts("我不爱靠窗的座位"), {"same": [1]})
    assert "我不爱靠窗的座位" in active(user)
    assert fact.mentions.count() == 2


def test_dates_that_the_user_gave_bound_the_fact(user, exchange):
    proposal = {"text": "The user is on leave.", "since": "2024-02-01", "until": "2024-04-01"}
    exchange("I am on leave since February, until April.", facts(proposal), created_at=MARCH)
    fact = user.facts.get()
    assert (str(fact.valid_from.date()), str(fact.expires_at.date())) == ("2024-02-01", "2024-04-02")


def test_a_word_that_only_starts_like_a_month_gives_the_model_no_date(user, exchange):
    exchange(
        "I decided to write a novel.", facts({"text": "The user decided to write a novel.", "until": "2099-01-01"})
    )
    assert user.facts.get().expires_at is None


def test_json_in_prose_with_braces_is_read(user, exchange):
    reply = 'Sure {as asked}, like {"facts": [...]}:\n```json\n{"facts": [{"text": "Has a bike"},]}\n``` Done :-}'
    exchange("I have a bike", reply)
    assert active(user) == ["Has a bike"]


def test_a_reply_without_json_fails_the_job_visibly_and_a_retry_learns(user, exchange, chat_model, command):
    job = exchange("I have a bike", "What a nice bike!")
    assert (job.status, active(user)) == ("failed", [])
    (failure,) = command("learning", "failed")
    assert (failure["run"], "no JSON object" in failure["error"]) == (str(job.run_id), True)

    chat_model.script(facts("Has a bike"))
    assert command("learning", "retry", "--user", "alice") == {"queued": 1}
    assert (active(user), command("learning", "failed")) == (["Has a bike"], [])


def test_a_retry_after_a_half_done_job_counts_nothing_twice(user, exchange, chat_model):
    remember(user=user, text="The user owns a red racing bike")
    reply = facts("Has a dog", "The user owns a blue racing bike")
    job = exchange("I have a dog and own a blue racing bike", reply, "No verdict.")
    assert job.status == "failed"

    chat_model.script(reply, UNRELATED)
    requeue(job)
    drain()
    assert len(active(user)) == 3
    assert user.facts.get(text="Has a dog").mentions.count() == 1


def test_no_transaction_is_open_while_the_embedder_works(user, exchange, embedding_server):
    main = connections["default"]
    outside, depths = len(main.atomic_blocks), []
    embedding_server.on_request = lambda: depths.append(len(main.atomic_blocks))

    exchange("I am allergic to peanuts.", facts("Allergic to peanuts."))

    assert "Allergic to peanuts." in embedding_server.texts
    assert set(depths) == {outside}


ENDINGS = [
    ("The user drinks coffee", "I gave up coffee", "The user no longer drinks coffee"),
    ("The user eats meat", "I stopped eating meat", "The user does not eat meat"),
    ("The user smokes", "I quit smoking", "The user is a non-smoker"),
    ("用户喝咖啡", "我把咖啡戒了", "用户不再喝咖啡"),
]


@pytest.mark.parametrize("model", ["right in other words", "wrong"])
@pytest.mark.parametrize(("before", "said", "reworded"), ENDINGS)
def test_an_ending_is_kept_in_the_users_words_and_ends_the_old_fact(
    user, exchange, chat_model, model, before, said, reworded
):
    old = remember(user=user, text=before)
    chat_model.default = {"same": [], "contradicts": [1]}

    exchange(said, facts(before if model == "wrong" else {"text": reworded, "replaces": [1]}))

    old.refresh_from_db()
    assert active(user) == [said]
    assert old.superseded_by.quote == said


@pytest.mark.parametrize(
    ("before", "said", "wrong"),
    [
        ("The user lives in York", "I used to live in Leeds", "The user lives in Leeds"),
        ("The user lives in York", "My sister lives in Leeds", "The user lives in Leeds"),
        ("The user lives in York", "Tom lives in Leeds", "The user lives in Leeds"),
        ("The user has no allergies", "My sister is allergic to nuts", "The user is allergic to nuts"),
        ("The user is 30 years old", "I have worked here for 3 years", "The user is 34 years old"),
        ("用户住在成都", "我以前住在苏州", "用户住在苏州"),
        ("用户住在成都", "我姐姐住在苏州", "用户住在苏州"),
    ],
)
def test_a_wrong_model_cannot_end_a_fact_with_the_past_or_another_person(
    user, exchange, chat_model, before, said, wrong
):
    remember(user=user, text=before, key="matter")
    chat_model.default = UNRELATED if "34" in wrong else {"contradicts": [1]}

    exchange(said, facts({"text": wrong, "key": "matter", "replaces": [1]}))

    assert active(user) == sorted([before, said])


def test_what_used_to_be_ends_the_fact_that_says_it_still_is(user, exchange):
    remember(user=user, text="The user lives in Leeds")
    exchange("I used to live in Leeds", facts("The user lives in Leeds"))
    assert active(user) == ["I used to live in Leeds"]


def test_a_correction_that_is_dated_back_still_ends_what_it_corrects(user, exchange):
    remember(user=user, text="The user lives in Leeds", at=FEBRUARY)
    moved = {"text": "The user lives in York", "replaces": [1], "since": "2024-01-01"}
    exchange("I moved to York in January", facts(moved), created_at=MARCH)
    assert active(user) == ["I moved to York in January"]


def test_a_plan_for_tomorrow_is_known_today_with_its_date(user, exchange):
    plan = {"text": "The user flies to Paris on 2024-03-11", "since": "2024-03-11"}
    exchange("I fly to Paris tomorrow", facts(plan), created_at=MARCH)
    assert [fact.text for fact in user.facts.active(MARCH)] == ["I fly to Paris tomorrow (2024-03-11)"]


def test_an_invented_entity_or_relation_is_refused_and_the_rest_is_kept(user, exchange):
    right = {"subject": "Tom", "predicate": "manages", "object": "Apollo", "subject_type": "person"}
    proposal = {
        "text": "Tom manages Apollo",
        "type": "entity",
        "entities": ["Zeus", {"name": "Tom"}, 5],
        "relations": [17, right | {"predicate": "owns"}, right],
    }

    job = exchange("Tom manages Apollo", facts(proposal))

    assert [each.get("refused") for each in job.outcomes] == [
        None,
        "entity",
        "entity",
        "malformed_relation",
        "relation",
    ]
    assert user.facts.get().relations == [right]
    assert sorted(user.memory.entities.values_list("name", "type")) == [("Apollo", ""), ("Tom", "person")]


def test_a_small_model_only_names_topics_and_relations(user, exchange, chat_model):
    chat_model.play_ollama()
    chat_model.pages["/api/show"]["model_info"] = {"general.parameter_count": 1_700_000_000}

    exchange(
        "Thanks. I live in Leeds and I like tea. Where is HR?",
        "none",
        "home; I | live in | Leeds",
        "tea; I | like | tea",
    )
    exchange("I like coffee too.", "tea")
    exchange("I moved to York.", "home; I | moved to | Lisbon")

    assert active(user) == ["I like coffee too.", "I like tea.", "I moved to York."]
    assert list(user.memory.entities.order_by("pk").values_list("name", flat=True)) == ["Leeds", "York"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("Tom works at Acme", "Tom"), ("Lena works at Acme", "Lena")),
        (("Tom lives in Leeds", "Tom"), ("I live in York", "the user")),
        (("我住在成都", "用户"), ("王芳住在苏州", "王芳")),
    ],
)
def test_one_key_for_two_people_replaces_nothing(user, exchange, chat_model, first, second):
    chat_model.default = UNRELATED
    for said, about in (first, second):
        exchange(said, facts({"text": said, "about": about, "key": "matter"}))
    assert active(user) == sorted([first[0], second[0]])


@pytest.mark.parametrize(
    ("before", "said", "reworded"),
    [
        ("Tom manages Apollo", "Lena manages Apollo", "Lena manages Apollo"),
        ("The user lives in Leeds", "Just moved to York", "The user lives in York"),
        ("The user has 2 children", "I have three kids now", "The user has 3 children"),
        ("The user's sister lives in Leeds", "Anna moved to York", "The user's sister Anna lives in York"),
        ("用户住在北京", "我老婆和我搬到上海了", "用户和妻子一起住在上海"),
    ],
)
def test_a_correction_ends_the_fact_that_the_model_names(user, exchange, chat_model, before, said, reworded):
    remember(user=user, text=before)
    chat_model.default = UNRELATED
    exchange(said, facts({"text": reworded, "replaces": [1]}))
    assert active(user) == [said]


@pytest.mark.parametrize(
    ("before", "said", "proposed"),
    [
        ("The user lives in Leeds", "I might move to York", "The user lives in York"),
        ("The user lives in Leeds", "I lived in York as a child", "The user lives in York"),
        ("The user eats meat", "My cousin stopped eating meat", "The user does not eat meat"),
        ("用户住在北京", "小王住在上海", "用户住在上海"),
    ],
)
def test_what_a_rewording_replaces_is_asked_again_of_the_users_own_words(
    user, exchange, chat_model, before, said, proposed
):
    remember(user=user, text=before, key="matter")
    exchange(said, facts({"text": proposed, "key": "matter", "replaces": [1]}), UNRELATED)
    assert active(user) == sorted([before, said])
    assert f"New statement: {said}" in chat_model.requests[1].text


@pytest.mark.parametrize(
    ("before", "said"),
    [
        ("The user likes Tom", "Tom does not like me"),
        ("Tom reports to Lena", "Lena doesn't report to Tom"),
        ("The user drinks coffee", "I haven't stopped drinking coffee"),
        ("用户喝咖啡", "我不是不喝咖啡"),
    ],
)
def test_code_alone_ends_no_fact_that_is_not_plainly_denied(user, exchange, chat_model, before, said):
    remember(user=user, text=before)
    chat_model.default = UNRELATED
    exchange(said, facts(said))
    assert active(user) == sorted([before, said])


def test_nonsense_in_a_field_costs_only_that_field(user, exchange):
    odd = {"entity_type": "spaceship", "categories": list("abcdefghijklmnopqrstuvwxyz"), "scope": "/agent-notes/hr"}
    job = exchange("I work on Apollo", facts({"text": "I work on Apollo", **odd}))
    assert (user.facts.get().scope, job.outcomes[1:]) == ("/", [{"refused": "entity_type"}])


def test_a_model_that_calls_a_denial_a_repeat_still_ends_the_fact(user, exchange):
    remember(user=user, text="I drink coffee.")
    exchange("I gave up coffee.", facts("I drink coffee."), {"same": [1]})
    assert active(user) == ["I gave up coffee."]
