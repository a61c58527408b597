import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError, connection
from django.test import Client
from django.utils import timezone

from memory.facts.remembering import remember
from memory.knowledge.models import Ingestion
from pipelines.assistant.questions import ask
from project.models import Token
from project.web import repeats
from project.web.views import reminders

REMINDER = {"text": "Book leave", "due_at": f"{timezone.now() + timedelta(days=9):%Y-%m-%dT%H:%M}"}


def filled(visitor, url, **values):
    """The values that a browser would send from a newly loaded page."""
    token = BeautifulSoup(visitor.get(url).text, "lxml").select_one("[name=csrfmiddlewaretoken]")["value"]
    return {"csrfmiddlewaretoken": token, **values}


@pytest.fixture
def superuser(user):
    user.is_staff = user.is_superuser = True
    user.save()


def test_a_form_sent_twice_acts_once_and_a_changed_or_newly_loaded_one_acts_again(visitor, user):
    form = filled(visitor, "/", question="Leave?")
    forms = [form, form, form | {"question": "Hotels?"}, filled(visitor, "/", question="Leave?")]

    urls = [visitor.post("/", each).url for each in forms]

    assert urls[0] == urls[1]
    assert len(set(urls)) == user.runs.count() == 3


def test_a_second_forget_leads_where_the_first_did(visitor, user):
    url = f"/memory/{remember(user=user, text='I like tea').pk}/forget/"
    form = filled(visitor, url)

    assert [visitor.post(url, form).url for _ in range(2)] == ["/memory/", "/memory/"]
    assert "sent already" in visitor.get("/memory/").text


def test_a_refused_form_can_be_sent_again_once_the_cause_is_gone(visitor, user, monkeypatch):
    form = filled(visitor, "/reminders/", **REMINDER)
    with monkeypatch.context() as patch:
        patch.setattr("pipelines.reminders.schedule.MAX_PENDING", 0)
        assert visitor.post("/reminders/", form).status_code == 200

    visitor.post("/reminders/", form)

    assert user.reminders.count() == 1


@pytest.mark.django_db(transaction=True)
def test_a_repeat_does_not_act_while_the_first_is_still_at_work(visitor, user, monkeypatch):
    form, entered, released = filled(visitor, "/reminders/", **REMINDER), threading.Event(), threading.Event()
    set_reminder = reminders.set_reminder

    def slowly(**values):
        entered.set()
        released.wait(60)
        return set_reminder(**values)

    def send():
        client = Client()
        client.cookies.update(visitor.cookies)
        try:
            return client.post("/reminders/", form).status_code
        finally:
            connection.close()

    monkeypatch.setattr(reminders, "set_reminder", slowly)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(send)
        assert entered.wait(60)
        monkeypatch.setattr(repeats, "PATIENCE_SECONDS", 0)
        assert pool.submit(send).result() == 409
        monkeypatch.setattr(repeats, "PATIENCE_SECONDS", 60)
        patient = pool.submit(send)
        released.set()

    assert (first.result(), patient.result(), user.reminders.count()) == (302, 302, 1)


def test_a_reload_issues_no_second_token_and_does_not_show_the_first_again(visitor, superuser):
    url = "/admin/project/token/issue/"
    form = filled(visitor, url, user="alice", service="on")

    first, second = (visitor.post(url, form, follow=True).text for _ in range(2))

    secret = BeautifulSoup(first, "lxml").pre.text
    assert secret.startswith(Token.objects.get().prefix)
    assert secret not in second
    assert "sent already" in second


def test_an_operation_in_the_admin_acts_once(visitor, user, superuser):
    run, url = ask(user=user, question="Leave?"), "/admin/pipelines/run/"
    form = filled(visitor, url, action="cancel", _selected_action=run.pk, confirmed="yes")
    visitor.post(f"{url}?q=", form)
    run.row().update(status="queued")

    visitor.post(f"{url}?q=", form)

    assert (user.runs.get().status, user.submissions.get().location) == ("queued", url)


def test_a_pop_up_in_the_admin_adds_once(visitor, superuser):
    url = "/admin/auth/group/add/?_popup=1"
    form = filled(visitor, url, name="Finance", _popup="1")
    assert "data-popup-response" in visitor.post(url, form).text
    # Otherwise the form itself would refuse the name a second time.
    Group.objects.update(name="Accounts")

    repeat = visitor.post(url, form, follow=True)

    assert [group.name for group in Group.objects.all()] == ["Accounts"]
    assert "sent already" in repeat.text


def test_a_corrected_file_of_the_same_name_and_size_is_no_repeat(visitor, superuser):
    url = "/admin/knowledge/document/upload/"
    form = filled(visitor, url)

    for text in (b"A hotel costs 500.", b"A hotel costs 500.", b"A hotel costs 700."):
        assert visitor.post(url, form | {"files": SimpleUploadedFile("travel.txt", text)}).status_code == 302

    assert Ingestion.objects.count() == 2


def test_an_action_that_worked_is_not_reported_as_failed_when_its_record_cannot_be_written(visitor, user, monkeypatch):
    def fail(*arguments):
        raise OperationalError("database is locked")

    monkeypatch.setattr(repeats, "settle", fail)

    assert visitor.post("/reminders/", filled(visitor, "/reminders/", **REMINDER)).status_code == 302
    assert user.reminders.count() == 1
