"""Walks every route of the URLconf, so a new one is covered as soon as it is added.

All of alice's data holds one word. No stranger may see it, or change a row.
"""

import re
import uuid
from itertools import product

import pytest
from django.apps import apps
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.contrib.auth.models import User
from django.test import Client
from django.urls import get_resolver
from django.utils import timezone

from memory.blocks import replace_block
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document, Ingestion
from memory.users import get_user
from pipelines.assistant.models import Citation
from pipelines.assistant.questions import ask
from pipelines.models import Approval
from pipelines.reminders.schedule import set_reminder
from pipelines.runs.submission import submit
from project.accounts import issue_token
from tests.support.http import restrict
from tests.support.rights import let_upload

SECRET = "zebrafinch"
PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")
PUBLIC = {
    *("/login/", "/logout/", "/language/", "/admin/login/", "/livez", "/healthz"),
    *("/api/v1/", "/api/v1/docs", "/api/v1/openapi.json"),
}
FOR_ANY_STAFF = {
    *("/admin/", "/admin/login/", "/admin/logout/", "/admin/jsi18n/"),
    *("/admin/password_change/", "/admin/password_change/done/"),
}
# The API checks a body before it looks for the row, so these need sound ones.
BODIES = {
    "/fork": {"task": "1"},
    "/reject": {"comment": "No."},
    "/recall": {"query": SECRET},
    "/search": {"query": SECRET},
}


@pytest.fixture
def ids(user, settings):
    """Alice's data, and the values that a parameter of each name can take to reach it."""
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 0
    restrict("board", user)
    let_upload(user)
    for days in (20, 25):
        text = f"Article 1 Leave\nA {SECRET} keeper gets {days} days of leave.\n\nArticle 2 Pay\nPay is monthly."
        ingest(content=text.encode(), filename=f"{SECRET}.txt", collection="board", user=user)
    run = ask(user=user, question=f"How much leave does a {SECRET} keeper get?", session=SECRET, report="md")
    drain()
    waiting, failed = (submit(crew="sales-analysis", user=user, inputs={"figures": SECRET}) for _ in range(2))
    waiting.row().update(status="waiting")
    failed.row().update(status="failed", error=SECRET, finished_at=timezone.now())
    Approval.objects.create(run=waiting, task=SECRET, draft=SECRET)
    issue_token(user=user, name=SECRET)
    due_at = timezone.now().replace(year=timezone.now().year + 1, day=1)
    fact = remember(user=user, text=f"I keep a {SECRET}", entities=[SECRET])
    return {
        "entity_id": [user.memory.entities.get().pk],
        "run_id": [run.pk, waiting.pk, failed.pk],
        "conversation_id": [run.conversation_id],
        "event_id": [user.messages.first().event_id],
        "session": [SECRET],
        "file_id": [run.artifacts.get().pk],
        "citation_id": [Citation.objects.first().pk],
        "reference": [run.artifacts.get().pk, run.artifacts.get().key],
        "reminder_id": [set_reminder(user=user, text=SECRET, due_at=due_at).pk],
        "label": [replace_block(user=user, label="profile", text=SECRET).label],
        "document_id": [Document.objects.get().pk],
        "upload_id": [Ingestion.objects.first().pk],
        **dict.fromkeys(["fact_id", "memory_id"], (fact.pk,)),
        "app_label": ["memory", "knowledge", "pipelines"],
    }


def routes(ids):
    """Each route, with each address at which it reaches alice's data."""
    for _, regex, *_ in extract_views_from_urlpatterns(get_resolver().url_patterns):
        route = simplify_regex(regex)
        choices = [ids.get(name) or any_ids(route) for name in PARAMETER.findall(route)]
        for values in product(*choices):
            yield route, PARAMETER.sub("{}", route).format(*values)


def any_ids(route):
    """For a page of the admin, a row of its model. For another route, ids of both kinds."""
    if match := re.match(r"/admin/(\w\w+)/(\w+)/", route):
        return apps.get_model(*match.groups())._base_manager.values_list("pk", flat=True).order_by("pk")[:1] or [1]
    return [User.objects.get(username="alice").pk, uuid.UUID(int=0)]


def walk(ids, user, methods):
    """Logs in again after a route has logged out. Only the API is sent the token."""
    client = Client()
    token = {"Authorization": f"Bearer {issue_token(user=user)}"} if user else {}
    for (route, url), method in product(list(routes(ids)), methods):
        if user and not getattr(client.cookies.get("sessionid"), "value", ""):
            client.force_login(user)
        if url.startswith("/api/"):
            body = next((body for ending, body in BODIES.items() if url.endswith(ending)), {})
            send = getattr(client, method)
            response = send(url, None if method == "get" else body, content_type="application/json", headers=token)
        elif method in ("get", "post"):
            response = getattr(client, method)(
                url, {"text": "Changed", "version": 1, "post": "yes"} if PARAMETER.search(route) else {}
            )
        else:
            continue
        yield (
            route,
            method,
            response,
            SECRET in (response.getvalue().decode() + response.get("Content-Disposition", "")),
        )


def rows():
    tables = {model: model._base_manager.all() for model in apps.get_models(include_auto_created=True)}
    # Logging in changes the stranger's own row.
    tables[User] = User.objects.exclude(username="bob")
    return {(model, repr(row)) for model, table in tables.items() for row in table.values_list()}


@pytest.mark.slow
@pytest.mark.parametrize("stranger", ["nobody", "another user", "staff without permissions"])
def test_no_route_shows_or_changes_a_users_data_for(stranger, ids):
    visitor = None if stranger == "nobody" else get_user("bob")
    if visitor:
        User.objects.filter(pk=visitor.pk).update(is_staff=stranger.startswith("staff"))
    before, faults = rows(), []

    for route, method, response, shows_secret in walk(ids, visitor, ["get", "post", "patch", "delete"]):
        is_open = route in PUBLIC or (visitor and "<" not in route and not route.startswith("/admin/"))
        is_open = is_open or (stranger.startswith("staff") and route in FOR_ANY_STAFF)
        if shows_secret or not (is_open or is_refusal(response)) or response.status_code == 500:
            faults.append((method, route, response.status_code, shows_secret))

    assert faults == []
    assert before <= rows()


def is_refusal(response):
    if response.status_code == 302:
        # The admin sends an old form of address on to the page itself, which is walked too.
        return response.url.startswith(("/login/", "/admin/"))
    return response.status_code in (401, 403, 404, 405)


@pytest.mark.slow
def test_the_walk_reaches_the_data_for_its_owner(ids, user):
    """Otherwise a stranger's 404 would prove nothing."""
    user.is_staff = user.is_superuser = True
    user.save()

    walked = list(walk(ids, user, ["get"]))

    reached = {route for route, _, response, _ in walked if response.status_code != 404}
    shown = {route for route, _, _, shows_secret in walked if shows_secret}
    # Only a PDF has pages. `test_cited_pages.py` opens that route as its owner and as a stranger.
    missed = {route for route, *_ in walked if not route.startswith("/admin/")} - reached
    # Sign-in is there only with a provider, and `test_sign_in.py` has one.
    assert missed == {"/citations/<int:citation_id>/page/", "/login/sso/", "/login/sso/callback/"}
    assert {"/", "/admin/", "/admin/memory/fact/<path:object_id>/change/", "/api/v1/runs/<uuidstr:run_id>"} <= shown
