import re
from datetime import date, timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.utils import timezone

from archive.forgetting.jobs import forget
from memory.facts.forgetting import Choice
from memory.jobs import wait_for
from memory.jobs.worker import drain
from memory.knowledge import versions
from memory.knowledge.access import set_readers
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document, Ingestion
from memory.knowledge.retrieval import search
from memory.models import Message
from memory.users import OPERATOR
from pipelines.assistant.questions import ask
from pipelines.reminders.delivery import deliver_reminders
from pipelines.reminders.models import Reminder

pytestmark = pytest.mark.django_db
QUESTION = "What may a hotel cost?"


def later(days):
    return timezone.localdate() + timedelta(days=days)


def load(limit, effective_on=None):
    text = f"Article 1 Hotels\nA hotel costs at most {limit} dollars.\n\nArticle 2 Trains\nBook second class."
    text += f"\n\n第三条 住宿\n酒店住宿每晚最多可以报销{limit}元。"
    ingest(content=text.encode(), filename="travel.txt", effective_on=effective_on, user=OPERATOR)
    return Document.objects.get()


def notices(user):
    deliver_reminders()
    return [(each.conversation.session, each.content) for each in Message.objects.reminders().filter(user=user)]


def test_a_version_of_tomorrow_is_compared_with_todays_and_shows_what_it_will_outdate(admin, user, command):
    load(300)
    wait_for(ask(user=user, question=QUESTION))
    document = load(500, later(5))

    page = admin.read(document, "compare")

    assert "<del>300</del><ins>500</ins>" in page
    assert f'?on={later(5)}">Outdated answers (1)' in page
    assert QUESTION in admin.read(document, "outdated", on=later(5))
    assert QUESTION not in admin.read(document, "outdated")
    assert command("documents", "diff", "travel.txt")["to"] == 2


def test_a_rollback_is_compared_as_the_change_that_it_made(admin, user, document):
    wait_for(ask(user=user, question=QUESTION))
    versions.roll_back(document=document)

    assert "<del>500</del><ins>300</ins>" in admin.read(document, "compare")
    assert QUESTION in admin.read(document, "outdated")


def test_answers_on_every_earlier_version_are_listed_a_page_at_a_time(admin, user, monkeypatch):
    monkeypatch.setattr("project.admin.versions.ANSWERS_A_PAGE", 1)
    for number, limit in enumerate((300, 400), 1):
        load(limit)
        wait_for(ask(user=user, question=f"What may hotel {number} cost?", session=str(number)))
    document = load(500)

    first, second = (admin.read(document, "outdated", page=page) for page in (1, 2))

    assert ("hotel 2" in first, "?page=2" in first, "hotel 1" in second) == (True, True, True)


@pytest.mark.slow
def test_those_who_asked_are_told_once_in_their_conversation_and_language(staff, user, other_user):
    document = load(300)
    wait_for(ask(user=user, question=QUESTION, session="trip"))
    wait_for(ask(user=other_user, question="酒店住宿每晚最多可以报销多少？", session="出差"))
    load(700)
    keeper = staff("change_document")

    assert QUESTION not in keeper.read(document, "outdated")
    staff("view_document").submit(document, "outdated")
    assert notices(user) == []
    assert "Notices sent: 2" in keeper.submit(document, "outdated").text
    assert "Notices sent: 0" in keeper.submit(document, "outdated").text

    [(session, text)], [(_, chinese)] = notices(user), notices(other_user)
    assert (session, QUESTION in text, "travel.txt (Article 1) has changed" in text) == ("trip", True, True)
    assert "已有变更" in chinese


def test_a_retirement_lists_and_tells_too_even_before_its_day(admin, user, document):
    wait_for(ask(user=user, question=QUESTION))
    versions.retire(document=document, on=later(5))

    assert QUESTION in admin.read(document, "outdated", on=later(5))
    admin.client.post(f"{admin.url(document, 'outdated')}?on={later(5)}")

    assert f"ends on {later(5)}" in notices(user)[0][1]


def test_nobody_is_told_of_a_document_that_they_may_no_longer_read(command, user, other_user, document):
    for person in (user, other_user):
        wait_for(ask(user=person, question=QUESTION))
    load(700)
    set_readers(collection=document.collection, groups=[user.groups.create(name="finance")])

    command("outdated_answers", "travel.txt", "--tell")

    assert (len(notices(user)), notices(other_user)) == (1, [])


def test_a_notice_is_forgotten_with_its_question(command, user, document):
    wait_for(ask(user=user, question=QUESTION, session="trip"))
    load(700)
    command("outdated_answers", "travel.txt", "--tell")
    assert notices(user)

    forget(Choice(user=user, ids=[Message.objects.get(role="user").event_id]))
    drain()

    assert not Reminder.objects.filter(text__contains=QUESTION).exists()
    assert not Message.objects.filter(content__contains=QUESTION).exists()


def hotel_limit(**options):
    return re.search(r"(\d+) dollars", search("hotel", user=OPERATOR, **options)[0].text)[1]


@pytest.mark.slow
def test_an_edition_with_a_recent_date_replaces_one_that_was_loaded_with_none(admin):
    document = load(300)
    assert hotel_limit() == "300"
    newer = SimpleUploadedFile("travel.txt", b"Article 1 Hotels\nA hotel costs at most 500 dollars.")
    admin.submit(Document, "upload", files=[newer], effective_on=str(later(-10)))
    drain()

    assert hotel_limit() == "500"
    assert "choose Change a date" in admin.read(Ingestion, "changelist")
    assert "<del>300</del><ins>500</ins>" in admin.read(document, "compare")

    admin.act("change_date", document, version=document.versions.get(number=1).pk, effective_on="2020-01-01")

    assert (hotel_limit(), hotel_limit(as_of=date(2021, 1, 1))) == ("500", "300")


def test_the_undated_edition_stays_behind_a_corrected_date_and_returns_with_a_rollback():
    load(300)
    document = load(500, later(-10))

    versions.change_date(version=document.versions.get(number=2), effective_on=later(-20))
    assert hotel_limit() == "500"

    versions.roll_back(document=document)
    assert hotel_limit() == "300"


def test_an_undated_edition_stays_in_force_over_one_that_is_known_to_be_older():
    load(400, date(2024, 1, 1))
    load(500)

    load(300, date(2020, 1, 1))

    assert [hotel_limit(as_of=day) for day in (date(2021, 1, 1), date(2025, 1, 1), None)] == ["300", "400", "500"]


def test_an_undated_edition_that_was_the_newer_one_is_put_back_by_its_date():
    load(500)
    document = load(300, later(-20))

    versions.change_date(version=document.versions.get(number=1), effective_on=later(-10))

    assert (hotel_limit(), hotel_limit(as_of=later(-15))) == ("500", "300")


def test_a_changed_date_neither_passes_a_retirement_nor_cancels_one_to_come(command, document):
    versions.retire(document=document, on=later(10))
    load(700, later(20))

    with pytest.raises(CommandError, match="is retired from"):
        command("documents", "date", "travel.txt", 2, later(10))
    rows = command("documents", "date", "travel.txt", 3, later(5))

    assert (rows[2]["effective"], rows[2]["retired_on"]) == (str(later(5)), str(later(10)))


def test_the_year_0027_is_refused_wherever_a_date_is_given(admin, command, document):
    upload = admin.submit(Document, "upload", files=[SimpleUploadedFile("a.md", b"Text.")], effective_on="0027-01-01")
    retire = admin.act("retire", document, on="0027-01-01")

    assert (list(upload.context["form"].errors), list(retire.context["form"].errors)) == (["effective_on"], ["on"])
    assert (
        "year must be" in ingest(content=b"Text.", filename="a.md", effective_on=date(27, 1, 1), user=OPERATOR)[0].error
    )
    for action in (["date", "travel.txt", 1, "0027-01-01"], ["retire", "travel.txt", "--effective", "0027-01-01"]):
        with pytest.raises(CommandError, match="year must be"):
            command("documents", *action)


def test_roll_back_starts_at_the_version_in_force_and_shows_the_dates(admin, document):
    load(700, later(5))

    choices = admin.act("roll_back", document, confirmed=False).context["form"]["version"]

    assert [each.choice_label for each in choices if each.data["selected"]] == [
        "Version 2, from Jan. 1, 2024 (In force)"
    ]
