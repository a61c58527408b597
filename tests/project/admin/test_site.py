"""What holds for every page and action of the admin, found from its registry."""

import pytest
from django.contrib.admin import site
from django.contrib.auth.models import Group, Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memory.chats.conversations import add_message, get_conversation
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.models import Fact, Message
from memory.recall import recall
from memory.users import OPERATOR, get_user
from pipelines.assistant.questions import ask
from project.accounts import issue_token
from project.admin.base import OperatorAdmin


def fill(number):
    user = get_user(f"person-{number}")
    ingest(content=f"# Leave\nLeave is {number} days.".encode(), filename=f"leave-{number}.md", user=OPERATOR)
    said = add_message(conversation=get_conversation(user=user), role="user", content="I like tea.")
    remember(user=user, text="Likes tea.", source=said)
    recall(user=user, query="tea")
    ask(user=user, question="How many days is leave?", report="md")
    issue_token(user=user)
    drain()


def test_the_admin_passes_djangos_checks():
    assert site.check(None) == []


@pytest.mark.slow
def test_every_list_takes_a_fixed_number_of_queries_and_every_row_opens(admin):
    def queries():
        counts = {}
        for model in site._registry:
            with CaptureQueriesContext(connection) as captured:
                admin.list(model)
            counts[model.__name__] = len(captured)
        return counts

    fill(1)
    before = queries()
    fill(2), fill(3)

    assert queries() == before
    for model in site._registry:
        admin.list(model, q="a \0")
        for row in admin.list(model)[:1]:
            admin.read(row)


def test_a_nul_in_a_filter_matches_nothing(admin, fact):
    assert admin.list(Fact, user__username="alice") == [fact]
    for name in ("user__username", "memory__team", "type__exact"):
        assert admin.list(Fact, **{name: "alice\0"}) == []


def test_a_pattern_in_the_address_is_a_bad_request(admin, fact):
    assert admin.client.get(admin.url(Fact), {"text__regex": "("}).status_code == 400


def test_an_action_on_a_malformed_id_is_a_bad_request(admin):
    for model, action in ((Fact, "pin"), (Message, "forget"), (Group, "delete_selected")):
        for id in ("x", "\0", "9" * 30):
            assert admin.client.post(admin.url(model), {"action": action, "_selected_action": id}).status_code == 400


def test_a_time_beyond_the_last_date_is_refused_by_its_field(admin, user):
    form = admin.submit(Fact, "test_recall", user="alice", query="tea", as_of="9999-12-31T23:00-08:00").context["form"]

    assert list(form.errors) == ["as_of"]


def test_a_long_list_is_not_counted_to_its_end(admin, message, monkeypatch):
    monkeypatch.setattr("project.admin.fields.COUNT_AHEAD", 60)
    row = {"conversation": message.conversation, "user": message.user, "role": "user"}
    Message.objects.bulk_create(Message(**row) for _ in range(150))

    assert "60+ messages" in admin.read(Message, "changelist")
    assert "151 messages" in admin.read(Message, "changelist", p=3)


@pytest.mark.slow
def test_staff_who_may_only_view_are_offered_no_action_and_no_form(staff):
    viewer = staff(*Permission.objects.filter(codename__startswith="view_").values_list("codename", flat=True))
    opened = []

    for model, pages in site._registry.items():
        assert pages.get_actions(viewer.client.get(viewer.url(model)).wsgi_request) == {}
        for name, page in pages.pages() if isinstance(pages, OperatorAdmin) else []:
            if not page.of_row and viewer.client.post(viewer.url(model, name)).status_code != 403:
                opened.append(name)

    assert sorted(opened) == ["backups", "test_recall", "tools"]


def test_the_stock_delete_is_left_only_where_no_index_or_file_is_at_stake(admin):
    request = admin.client.get("/admin/login/").wsgi_request

    deletable = {model.__name__ for model, pages in site._registry.items() if pages.has_delete_permission(request)}

    assert deletable == {"Collection", "Group", "PeriodicTask"}


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_the_front_page_shows_each_person_only_what_they_may_view(admin, staff):
    fill(1)
    headings = ["Health", "Waiting for approval", "Failures", "Scheduled jobs", "Storage tiers", "Tokens used"]
    headings += ["Documents in force", "Failed uploads"]

    def shown(who):
        page = who.client.get("/admin/").text
        return [heading for heading in headings if f"<h2>{heading}" in page]

    assert shown(admin) == headings
    assert shown(staff("view_maintenancerun")) == ["Scheduled jobs"]
    assert shown(staff("add_document", "change_document")) == ["Documents in force", "Failed uploads"]
