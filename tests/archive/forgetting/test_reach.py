"""Forgetting reaches all that a fact went into, and nothing else. These go through the real assistant."""

from datetime import timedelta

import pytest
from django.utils import timezone

from archive.archiving import archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup
from archive.cold.decision import NOTE
from archive.cold.journals import retry, whole_trace
from archive.forgetting import jobs
from memory.blocks import read_blocks
from memory.chats.summaries import summarise
from memory.errors import Conflict
from memory.facts.distillation import distill
from memory.facts.editing import edit, pin, restore
from memory.facts.forgetting import forget
from memory.facts.remembering import remember, remember_for_team
from memory.jobs.worker import drain
from pipelines.assistant.answers import get_exchange
from pipelines.learning import context
from pipelines.learning.extraction import retry_failed
from pipelines.reminders.delivery import deliver_reminders
from tests.support.archives import contents, places_with, stored_keys
from tests.support.assistant import DOWN, HOTEL, LEAVE, LIMIT
from tests.support.chat_server import ToolCall
from tests.support.memories import active, recalled

pytestmark = pytest.mark.django_db(transaction=True)


def forget_now(user, fact, **options):
    """Without the job that follows, since all must be out of reach when the request returns."""
    return forget(user=user, id=fact.pk, **options)


def remind(text):
    return ToolCall("set_reminder", {"text": text, "in_minutes": 5})


def deliver(user):
    user.reminders.update(due_at=timezone.now() - timedelta(minutes=1))
    return deliver_reminders().delivered


@pytest.mark.slow
@pytest.mark.parametrize("days", [None, 90, 0], ids=["in SQL", "copied", "moved"])
def test_a_later_answer_that_rewords_the_fact_goes_and_leaves_a_note(assistant, user, pregnant, settings, days):
    run = assistant.ask(user, "How much leave?", ("Given your pregnancy, take 20 days.", LEAVE), session="second")
    if days is not None:
        settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_RUN_RETENTION_DAYS = days
        archive()

    forget_now(user, pregnant)

    assert contents(user) == ["How much leave?", NOTE]
    assert (get_exchange(user=user, run_id=run.pk).answer, get_exchange(user=user, run_id=run.pk).citations) == (
        NOTE,
        (),
    )
    assert "pregnan" not in repr([whole_trace(each) for each in user.runs.all()])
    assert "pregnan" not in assistant.everything_a_model_gets(user, "pregnancy leave", sessions=["", "second"])
    assert places_with("pregnancy,") == places_with("pregnant") == []


@pytest.mark.slow
def test_an_answer_that_saw_the_fact_without_repeating_it_stays_readable_and_reaches_no_model(
    assistant, user, pregnant
):
    run = assistant.ask(user, "How much leave?", ("Rest well for 20 days.", LEAVE), session="second", report="md")
    summarise(conversation=run.conversation)

    result = forget_now(user, pregnant)

    assert sorted(item.kind for item in result.withheld) == ["answer", "file"]
    assert contents(user) == ["How much leave?", "Rest well for 20 days [1]."]
    assert get_exchange(user=user, run_id=run.pk).citations
    assert get_exchange(user=user, run_id=run.pk).report in stored_keys()
    assert summarise(conversation=run.conversation).text == "user: How much leave?"
    assert "Rest well" not in assistant.everything_a_model_gets(user, "rest days", sessions=["", "second"])


@pytest.mark.slow
def test_the_mark_passes_through_an_answer_to_a_run_that_never_saw_the_fact_itself(assistant, user, pregnant):
    assistant.ask(user, "Am I pregnant, then?", "As you are pregnant, rest.", session="second")
    assistant.ask(user, "Hotel cost, please.", ("300, and mind the pregnancy.", HOTEL), session="second")
    last = assistant.ask(user, "Thanks, and again?", "Mind the pregnancy.", session="third")
    assert "The user is pregnant" not in repr(whole_trace(last))

    forget_now(user, pregnant)

    assert contents(user, session="third") == ["Thanks, and again?", NOTE]


@pytest.mark.slow
def test_the_same_sentence_goes_from_a_question_that_failed_or_was_not_learned_from(assistant, user, pregnant):
    failed = assistant.ask(user, "What about hotels, since I am pregnant?", DOWN)
    assistant.ask(user, "I'm pregnant, is that fine?", learn=DOWN)
    assistant.ask(user, "My sister says she is pregnant.")

    forget_now(user, pregnant)

    assert [text for text in contents(user) if "pregnant" in text] == ["My sister says she is pregnant."]
    assert retry_failed() == 0
    with pytest.raises(Conflict, match="has been forgotten"):
        retry(run=failed)


def test_a_report_that_repeats_the_fact_is_deleted(assistant, user, pregnant):
    assistant.ask(user, "How much leave?", ("As you are pregnant, 20 days.", LEAVE), report="docx")
    forget_now(user, pregnant)
    assert (user.artifacts.count(), stored_keys("reports/")) == (0, [])


def test_a_reminder_that_the_same_run_set_is_neither_delivered_nor_recalled(assistant, user):
    assistant.ask(user, "I am pregnant. Remind me.", remind("Book the scan"), "Set.", learn=["The user is pregnant"])
    forget_now(user, user.facts.get())
    assert (deliver(user), recalled(user, "scan")) == (0, [])


@pytest.mark.parametrize("delivered_first", [False, True])
def test_a_later_reminder_goes_if_it_repeats_the_fact_and_is_otherwise_only_withheld(
    assistant, user, pregnant, delivered_first
):
    assistant.ask(user, "Remind me twice.", remind("Pregnancy check"), remind("Water the plants"), "Set.")
    if delivered_first:
        deliver(user)

    forget_now(user, pregnant)
    deliver(user)

    assert [text for text in contents(user) if "Reminder" in text] == ["Reminder: Water the plants"]
    assert recalled(user, "pregnancy check, water plants") == []


def test_what_an_agent_noted_after_seeing_the_fact_goes_unless_it_is_the_users_own_words(assistant, user, pregnant):
    notes = [
        ToolCall("append_core_note", {"label": "profile", "text": "Expecting a baby."}),
        ToolCall("append_core_note", {"label": "profile", "text": "Vegetarian."}),
        ToolCall("remember", {"text": "Should avoid night shifts"}),
        ToolCall("note_for_conversation", {"name": "topic", "value": "maternity"}),
        ToolCall("note_for_conversation", {"name": "order", "value": "7731"}),
    ]
    run = assistant.ask(user, "I am vegetarian, and my order is 7731.", *notes, "Noted.")

    forget_now(user, pregnant)

    run.conversation.refresh_from_db()
    assert ([block.text for block in read_blocks(user=user)], active(user)) == (["Vegetarian."], [])
    assert run.conversation.state == {"order": "7731"}
    assert places_with("Expecting") == places_with("night shifts") == places_with("maternity") == []


def test_an_identical_answer_given_earlier_is_untouched(assistant, user):
    earlier = assistant.ask(user, "How much leave do I get?", ("You get 20 days.", LEAVE), session="earlier")
    before = whole_trace(earlier), contents(user)
    assistant.ask(
        user,
        "I live in Leeds. How much leave do I get?",
        ("You get 20 days.", LEAVE),
        learn=["The user lives in Leeds"],
    )

    assert forget_now(user, user.facts.get()).withheld == []

    earlier.refresh_from_db()
    assert (whole_trace(earlier), contents(user)) == before
    assert "You get 20 days [1]." in recalled(user, "20 days")


def test_a_figure_that_the_policy_holds_too_does_not_cost_an_answer(assistant, user):
    assistant.ask(user, "我的月薪是5000元", learn=["我的月薪是5000元"])
    pin(user=user, fact_id=user.facts.get().pk)
    assistant.ask(user, "报销要批准吗？", ("超过5000元须经总经理批准。", LIMIT), session="policy")
    assistant.ask(user, "报销额度呢？", ("您的月薪是5000元，超过须批准。", LIMIT), session="salary")

    forget_now(user, user.facts.get())

    assert contents(user, session="policy")[1].startswith("超过5000元须经总经理批准")
    assert contents(user, session="salary")[1] == "此回答已随被遗忘的内容一并删除。"


def test_forgetting_a_pinned_fact_wipes_no_history_unless_that_is_asked_for(assistant, user):
    facts = [remember(user=user, text=f"The user works in {city}", pinned=True) for city in ("Leeds", "York")]
    assistant.ask(user, "Hotels?", ("For work, 300 dollars.", HOTEL))

    forget_now(user, facts[0])
    assert contents(user) == ["Hotels?", "For work, 300 dollars [1]."]

    forget_now(user, facts[1], delete_withheld=True)
    assert contents(user) == ["Hotels?", NOTE]


def test_a_dry_run_changes_nothing_and_lists_what_the_real_one_then_does(assistant, user, pregnant, command):
    assistant.ask(user, "Leave?", ("As you are pregnant, 20 days.", LEAVE))
    assistant.ask(user, "Hotels?", ("300 dollars.", HOTEL), session="first")
    before = places_with("pregnant"), contents(user)
    options = ("forget", "--user", "alice", "--id", pregnant.pk)

    dry, shown = command(*options, "--dry-run"), command(*options, "--dry-run", json=False)
    assert (places_with("pregnant"), contents(user)) == before
    real = command(*options)

    gone = {item["text"] for item in dry["removed"] if item["kind"] in ("message", "answer")}
    assert gone == set(before[1]) - set(contents(user))
    assert [item["text"] for item in dry["withheld"]] == ["300 dollars [1]."]
    assert all(text.splitlines()[0] in shown for text in [*gone, "300 dollars"])
    for name in ("removed", "withheld"):
        assert real[name] == [item | {"text": ""} for item in dry[name]]


def test_a_run_that_has_seen_the_fact_is_cancelled_and_its_retry_starts_afresh(assistant, user, pregnant):
    def forget_meanwhile(request):
        assert "pregnant" in request.text
        forget_now(user, pregnant)
        return "As you are pregnant, rest."

    run = assistant.ask(user, "Any advice?", forget_meanwhile)
    assert (run.status, places_with("pregnant")) == ("cancelled", [])

    first = len(assistant.model.requests)
    retry(run=run)
    drain()
    run.refresh_from_db()
    assert run.status == "succeeded"
    assert "pregnant" not in "".join(request.text for request in assistant.model.requests[first:])


def test_a_fact_that_is_forgotten_between_its_reading_and_its_use_is_not_used(assistant, user, pregnant, monkeypatch):
    fit, forgotten = context.fit, []

    def forget_then_fit(*arguments):
        forgotten.append(forgotten or forget_now(user, pregnant))
        return fit(*arguments)

    monkeypatch.setattr(context, "fit", forget_then_fit)
    first = len(assistant.model.requests)

    assert assistant.ask(user, "Any advice?").status == "succeeded"
    assert "pregnant" not in "".join(request.text for request in assistant.model.requests[first:])


def test_a_run_that_reads_the_fact_while_the_plan_is_made_is_caught_up_with(assistant, user, pregnant, monkeypatch):
    make_plan = jobs.make_plan

    def plan_then_ask(choice):
        plan = make_plan(choice)
        assistant.ask(user, "Leave?", ("As you are pregnant, 20 days.", LEAVE))
        return plan

    monkeypatch.setattr(jobs, "make_plan", plan_then_ask)
    forget_now(user, pregnant)

    assert (contents(user), places_with("pregnant")) == (["Leave?", NOTE], [])


def test_a_team_fact_leaves_the_answers_of_everybody_who_was_given_it(assistant, user, other_user):
    fact = remember_for_team(team="policy-assistant", text="The hotel discount code is QX-7788")
    for person in (user, other_user):
        assistant.ask(person, "Hotel discount?", ("300 dollars, less with QX-7788.", HOTEL))

    forget(team="policy-assistant", id=fact.pk)

    assert contents(user) == contents(other_user) == ["Hotel discount?", NOTE]
    assert places_with("QX-7788") == []


def test_a_conversation_goes_with_all_that_its_runs_made(assistant, user, command, no_stay):
    assistant.ask(user, "Leave?", ("20 days.", LEAVE), session="other")
    said = "My badge is KX-4417. Hotels?"
    assistant.ask(user, said, ("300.", HOTEL), session="gone", report="md", learn=["The user's badge is KX-4417"])
    archive()

    command("forget", "--user", "alice", "--session", "gone")

    assert [each.session for each in user.conversations.all()] == ["other"]
    assert (contents(user), places_with("KX-4417")) == (["Leave?", "20 days [1]."], [])


def test_a_deleted_file_leaves_the_runs_that_read_it_and_spares_its_own_answer(assistant, user, command):
    written = assistant.ask(user, "Leave?", ("20 days.", LEAVE), report="md", session="first")
    key = user.artifacts.get().key
    reader = assistant.ask(user, "Read it.", ToolCall("read_file", {"name": key}), "It is short.")
    assert "Policy report" in repr(whole_trace(reader))

    command("artifacts", "delete", key, "--user", "alice")

    assert (stored_keys("reports/"), places_with("Policy report")) == ([], [])
    assert get_exchange(user=user, run_id=written.pk).answer == "20 days [1]."
    assert "20 days [1]." in recalled(user, "20 days")


@pytest.mark.parametrize(
    ("earlier", "asked", "reply", "fact"),
    [
        ("Is a hotel at 300 dollars allowed?", "What is your rent?", "300 dollars", "The user's rent is 300 dollars"),
        ("Hotels in York, Manchester and Leeds?", "Where do you live?", "Manchester", "The user lives in Manchester"),
        ("住房补贴是每月5000元吗？", "您的工资是多少？", "每月5000元", "用户的工资是每月5000元"),
    ],
    ids=["figure", "word", "Chinese"],
)
def test_a_fact_from_a_short_reply_spares_earlier_uses_of_those_words(assistant, user, earlier, asked, reply, fact):
    assistant.ask(user, earlier, ("300.", HOTEL) if earlier.isascii() else "好。", session="earlier", report="md")
    before = contents(user, session="earlier")
    assistant.ask(user, "Hotel cost?", (f"It depends. {asked}", HOTEL), session="later")
    assistant.ask(user, reply, session="later", learn=[fact])

    assert forget_now(user, user.facts.get(text=fact)).withheld == []

    assert (contents(user, session="earlier"), user.artifacts.count()) == (before, 1)
    assert reply not in contents(user)


def test_a_source_that_shares_no_word_with_its_fact_goes_alone(assistant, user):
    assistant.ask(user, "How much leave? Thank you very much.", ("20 days.", LEAVE), session="earlier")
    before = contents(user)
    run = assistant.ask(user, "I am expecting a baby. Thank you very much.", session="later")
    source = user.messages.get(run_id=run.pk, role="user")

    forget_now(user, remember(user=user, text="The user is pregnant", source=source))

    assert contents(user) == before


@pytest.mark.parametrize(
    ("again", "stays_readable"),
    [
        ("Hi I am pregnant", False),
        ("I am pregnant with twins. Hotels?", False),
        ("我怀孕了能请几天假？", False),
        ("Guess why I am pregnant again", True),
    ],
)
def test_the_sentence_inside_a_longer_one_reaches_no_model(assistant, user, again, stays_readable):
    said, fact = ("I am pregnant.", "The user is pregnant") if again.isascii() else ("我怀孕了。", "用户怀孕了")
    assistant.ask(user, said, learn=[fact])
    failed = assistant.ask(user, again, DOWN)

    result = forget_now(user, user.facts.get())

    assert (contents(user) == [again], len(result.withheld)) == (stays_readable, stays_readable)
    given = assistant.everything_a_model_gets(user, "hello")
    assert "pregnant" not in given
    assert "怀孕" not in given
    with pytest.raises(Conflict, match="has been forgotten"):
        retry(run=failed)


@pytest.mark.parametrize("change", ["importance", "text", "restored", "condensed"])
def test_a_new_version_of_an_agents_note_goes_as_the_note_would(assistant, user, pregnant, change):
    notes = [ToolCall("remember", {"text": f"No night shifts on {day}"}) for day in ("Monday", "Tuesday", "Friday")]
    assistant.ask(user, "Hello.", *(notes if change == "condensed" else notes[:1]), "Noted.")
    if change == "condensed":
        assert distill(condense=lambda facts: "No night shifts on Monday, Tuesday and Friday").condensed == 3
    note = user.facts.active().get(text__contains="night")
    edit(user=user, fact_id=note.pk, **({"importance": 0.9} if change == "importance" else {"text": "No night work"}))
    if change == "restored":
        restore(user=user, fact_id=note.pk)

    forget_now(user, pregnant)

    assert list(user.facts.all()) == []


def test_an_agents_copy_of_the_fact_does_not_keep_its_sentence_alive(assistant, user, pregnant):
    assistant.ask(user, "Hello.", ToolCall("remember", {"text": "I am pregnant"}), "Noted.")
    assistant.ask(user, "I am pregnant. Hotels?", DOWN)
    assert user.facts.count() == 2

    forget_now(user, pregnant)
    drain()

    assert places_with("pregnant") == []


@pytest.mark.slow
@pytest.mark.parametrize("restored", [False, True])
def test_the_second_fact_of_a_message_is_followed_after_the_first_has_taken_the_message(assistant, user, restored):
    facts = ["The user is pregnant", "The user's badge is KX-4417"]
    assistant.ask(user, "I am pregnant. My badge is KX-4417.", learn=facts)
    run = assistant.ask(user, "Hotels?", ("300 dollars with badge KX-4417.", HOTEL), session="second")
    assert facts[1] not in repr(whole_trace(run))
    key = backup().key if restored else None
    forget_now(user, user.facts.get(text=facts[0]))
    drain()
    if restored:
        restore_backup(key=key)
    assistant.ask(user, "Leave?", ("20 days.", LEAVE), session="third")

    assert forget_now(user, user.facts.get()).withheld == []

    drain()
    assert [place for place in places_with("KX-4417") if "backups/" not in place] == []
    assert "20 days [1]." in recalled(user, "20 days")


def test_deleting_a_conversation_spares_the_one_that_held_its_facts_earlier_version(assistant, user):
    leeds, york = ({"text": f"The user lives in {city}", "key": "home_city"} for city in ("Leeds", "York"))
    assistant.ask(user, "I live in Leeds. Leave?", ("20 days.", LEAVE), session="old", report="md", learn=[leeds])
    before = contents(user)
    assistant.ask(user, "I live in York now.", session="new", learn=[york])

    forget(user=user, session="new")

    assert (contents(user), user.artifacts.count(), user.facts.get().text) == (before, 1, leeds["text"])
