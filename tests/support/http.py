"""Fixtures for tests of the chat page and the API. A conftest imports them by name."""

import json
import re

import pytest
from django.contrib.auth.models import Group
from django.test import Client

from memory.knowledge.access import get_collection, set_readers
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from pipelines.engine.registration import add_crew
from project.accounts import issue_token
from project.server import rates
from tests.support import shape_model
from tests.support.browser import PASSWORD

QUOTE = "Employees get 25 days of paid annual leave."
HANDBOOK = f"""# Handbook

## 1 Hours

Everyone works 40 hours a week.

## 2 Annual leave

This applies to everyone. {QUOTE} Five of them carry over.

## 3 Hotels

The limit for a hotel is $180 a night.
"""
QUESTION = "How many days of paid annual leave do employees get?"


class Api(Client):
    """Sends JSON, with a token, to paths below /api/v1."""

    def __init__(self, user, *, service=False):
        self.token = issue_token(user=user, service=service)
        super().__init__(headers={"Authorization": f"Bearer {self.token}"})

    def send(self, method, path, body=None, **options):
        data = "" if body is None else json.dumps(body)
        return self.generic(method, f"/api/v1{path}", data, "application/json", **options)

    def ok(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.status_code in (200, 201, 202), response.text
        return response.json()


def error_of(response):
    """The status and the code, of a response that must have the one shape of errors."""
    error = response.json()["error"]
    assert set(error) == {"code", "message", "fields"}
    assert error["message"]
    return response.status_code, error["code"]


def cited_reply(request, text="Employees get **25 days** of paid annual leave [{number}]."):
    """In the clause's own words, so that it needs no judging call."""
    return text.format(number=re.findall(r"\[(\d+)\] ", request.text[: request.text.index(QUOTE)])[-1])


def restrict(collection, *readers):
    group = Group.objects.create(name=collection)
    group.user_set.set(readers)
    set_readers(collection=get_collection(collection), groups=[group])


@pytest.fixture(autouse=True)
def fresh_rates():
    rates.counters.local.clear()


@pytest.fixture
def api(user):
    return Api(user)


@pytest.fixture
def member(user):
    """`user`, with a password."""
    user.set_password(PASSWORD)
    user.save()
    return user


@pytest.fixture
def handbook(db):
    [outcome] = ingest(content=HANDBOOK.encode(), filename="handbook.md", user=OPERATOR)
    assert outcome.status == "ready"


@pytest.fixture
def crew_that_asks(db, chat_model, monkeypatch):
    """A registered crew whose first task, of two, waits for approval. It needs the input `topic`."""
    monkeypatch.setenv("SCRIPTED_URL", chat_model.url)
    chat_model.default = shape_model.reply
    return add_crew(name="outline", source=shape_model.source("approved")).crew.name
