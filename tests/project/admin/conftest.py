from datetime import date

import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client
from django.urls import reverse

from memory.chats.conversations import add_message, get_conversation
from memory.facts.remembering import remember
from memory.jobs import wait_for
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document
from memory.users import OPERATOR
from pipelines.engine.registration import add_crew
from pipelines.runs.submission import submit
from tests.support import shape_model


class Admin:
    """Drives the admin as one member of staff."""

    def __init__(self, user):
        self.client = Client()
        self.client.force_login(user)

    def url(self, subject, page="changelist"):
        arguments = [] if isinstance(subject, type) else [subject.pk]
        return reverse(f"admin:{subject._meta.app_label}_{subject._meta.model_name}_{page}", args=arguments)

    def list(self, model, **filters):
        return list(self.client.get(self.url(model), filters).context["cl"].result_list)

    def read(self, row, page="change", /, **query):
        response = self.client.get(self.url(row, page), query)
        assert response.status_code == 200
        return response.text

    def submit(self, model, page, **values):
        return self.client.post(self.url(model, page), values, follow=True)

    def act(self, action, *rows, confirmed=True, **values):
        data = {"action": action, "_selected_action": [row.pk for row in rows], **values}
        return self.client.post(
            self.url(type(rows[0])), data | ({"confirmed": "yes"} if confirmed else {}), follow=True
        )


@pytest.fixture
def admin(admin_user):
    return Admin(admin_user)


@pytest.fixture
def staff(db):
    """Make a member of staff with these permissions."""

    def make(*codenames):
        user = User.objects.create(username=f"staff-{User.objects.count()}", is_staff=True)
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        return Admin(user)

    return make


@pytest.fixture
def message(user):
    conversation = get_conversation(user=user, session="monday")
    return add_message(conversation=conversation, role="user", content="I work in <b>Suzhou</b> now.")


@pytest.fixture
def fact(user, message):
    return remember(user=user, text="Works in Suzhou.", key="city", scope="/work/place", source=message)


@pytest.fixture
def document(db):
    for year, limit in [(2023, 300), (2024, 500)]:
        text = f"Article 1 Hotels\nA hotel costs at most {limit} dollars.\n\nArticle 2 Trains\nBook second class."
        ingest(content=text.encode(), filename="travel.txt", effective_on=date(year, 1, 1), user=OPERATOR)
    return Document.objects.get()


@pytest.fixture
def waiting_run(transactional_db, user, chat_model):
    chat_model.default = shape_model.reply
    add_crew(name="approved", source=shape_model.source("approved"))
    return wait_for(submit(crew="approved", user=user, inputs={"topic": "sheep"}))
