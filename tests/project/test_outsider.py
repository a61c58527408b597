"""Looks for a restricted clause on every admin page, API route and tool, as someone outside its groups.

The pages, routes and tools come from Django's and Crewkeep's own lists, so a new one is walked as soon as it is added.
"""

import json
import re
from datetime import timedelta
from inspect import signature

import anyio
import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from archive.archiving import archive
from archive.cold.journals import retry
from memory.chats.summaries import summarise
from memory.errors import CrewkeepError
from memory.facts.distillation import distill
from memory.jobs.worker import drain
from memory.knowledge.models import Document
from memory.models import Fact
from pipelines.engine.memory import memory_tools
from pipelines.engine.tools import TOOLS
from pipelines.models import Approval, Run
from pipelines.reminders.delivery import deliver_reminders
from project.accounts import issue_token
from project.api.urls import api
from project.mcp import tools as mcp_tools
from project.mcp.stdio import LocalCaller
from tests.support.assistant import DOWN, LEAVE, Assistant
from tests.support.chat_server import ToolCall
from tests.support.http import restrict

pytestmark = pytest.mark.django_db(transaction=True)

SECRET = "zebrafinch"
BONUS = f"The bonus of a director is one {SECRET}."
QUERY = "What is the bonus of a director?"


@pytest.fixture
def assistant(chat_model, user, settings):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = settings.CREWKEEP_RUNS_PER_MINUTE = 0
    made = Assistant(chat_model)
    made.load()
    restrict("board", user)
    made.load(f"Article 1 Bonus\n{BONUS}", f"{SECRET}.txt", collection="board")
    return made


@pytest.fixture
def story(assistant, user, other_user):
    """A member of the board takes the clause into everything that a run can write."""
    assistant.ask(other_user, "Leave?", ("Twenty days for everybody.", LEAVE), session="open")
    tools = [
        ToolCall("remember", {"text": BONUS, "importance": 0.1}),
        ToolCall("recall", {"query": BONUS}),
        ToolCall("append_core_note", {"label": "task", "text": BONUS}),
        ToolCall("set_reminder", {"text": BONUS, "in_minutes": 5}),
    ]
    first = assistant.ask(user, QUERY, *tools, (BONUS, BONUS), session="first", report="md")
    user.reminders.update(due_at=timezone.now() - timedelta(minutes=1))
    deliver_reminders()
    summarise(conversation=first.conversation)
    # This run finds no restricted clause itself, and has the words from the conversation before.
    second = assistant.ask(user, "Leave?", (f"Twenty days, and one {SECRET}.", LEAVE), session="second")
    second.row().update(status="waiting")
    Approval.objects.create(run=second, task="check", draft=BONUS)
    assistant.ask(user, QUERY, DOWN).row().update(error=BONUS)
    user.facts.update(expires_at=timezone.now())
    distill()
    user.facts.update(expires_at=None, retired_at=None)


def staff(*groups):
    person = User.objects.create(username=f"staff-{User.objects.count()}", is_staff=True)
    person.user_permissions.set(Permission.objects.all())
    person.groups.set(groups)
    return person


def text_of(response):
    assert response.status_code < 500
    return response.getvalue().decode(errors="replace") + response.get("Content-Disposition", "")


def admin_pages(person):
    """Each list, row, page of its own and confirmation, and the forms that show something when they are sent."""
    client = Client()
    client.force_login(person)
    yield "/admin/", text_of(client.get("/admin/"))
    for model, pages in admin.site._registry.items():
        listing = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        pks = (
            list(model._base_manager.values_list("pk", flat=True))
            if model._meta.app_label != "django_celery_beat"
            else []
        )
        own = pages.pages() if hasattr(pages, "pages") else []
        urls = [listing, *(pages.url(name) for name, page in own if not page.of_row)]
        for pk in pks:
            urls += [f"{listing}{pk}/change/", f"{listing}{pk}/history/"]
            urls += [pages.url(name, pk) for name, page in own if page.of_row]
            urls += [f"{listing}{pk}/change/?traces"] * (model._meta.model_name == "conversation")
        yield from ((url, text_of(client.get(url))) for url in urls)
        for action in pages.actions or ():
            operation = getattr(pages, action).operation
            for pk in pks if operation.form or operation.warning else ():
                yield f"{listing} {action}", text_of(client.post(listing, {"action": action, "_selected_action": pk}))
    for url in ("/admin/memory/fact/test-recall/", "/admin/memory/distillation/preview/"):
        Fact.objects.update(expires_at=timezone.now() if "preview" in url else None)
        yield url, text_of(client.post(url, {"user": "alice", "query": QUERY}))
    Fact.objects.update(expires_at=None)


def api_routes(person, owner):
    client = Client(headers={"Authorization": f"Bearer {issue_token(user=person)}"})
    ids = {
        "run_id": Run.objects.values_list("pk", flat=True),
        "memory_id": Fact.objects.values_list("pk", flat=True),
        "event_id": owner.messages.values_list("event_id", flat=True)[:3],
        "document_id": Document.objects.values_list("pk", flat=True),
        "reference": owner.artifacts.values_list("pk", flat=True),
        "session": ["first"],
    }
    bodies = {"/search": {"query": QUERY}, "/recall": {"query": QUERY}, "/fork": {"task": "1"}}
    for path, methods in api.get_openapi_schema()["paths"].items():
        name = re.search(r"{(\w+)}", path)
        for value in list(ids.get(name[1], [1, 2])) if name else [""]:
            url = re.sub(r"{\w+}", str(value), path, count=1)
            url = re.sub(r"{\w+}", "1", url)
            body = next((body for ending, body in bodies.items() if url.endswith(ending)), {})
            for method in methods:
                # The owner's walk must leave the story as it is.
                if method == "get" or body.get("query") or person != owner:
                    send = client.generic(method.upper(), url, json.dumps(body), content_type="application/json")
                    yield f"{method} {path}", text_of(send)


def tool_results(assistant, person, owner):
    arguments = {
        "query": QUERY,
        "name": owner.artifacts.first().key,
        "text": "Lunch.",
        "content": "Lunch is at noon.",
        "label": "task",
        "value": "1",
        "in_minutes": 5,
    }
    offered = [*(tool() for tool in TOOLS.values()), *memory_tools()]
    for tool in offered:
        first = len(assistant.model.requests)
        given = {name: value for name, value in arguments.items() if name in tool.args_schema.model_fields}
        assistant.ask(person, "Hello.", ToolCall(tool.name, given), "Done.")
        yield tool.name, "".join("".join(request.tool_results) for request in assistant.model.requests[first:])
    arguments |= {"question": QUERY, "crew": "policy-assistant", "run": str(owner.runs.earliest("created_at").pk)}
    for tool in mcp_tools.TOOLS:
        needed = [name for name, each in signature(tool).parameters.items() if each.default is each.empty]
        yield f"mcp {tool.__name__}", anyio.run(over_mcp, person, tool, {name: arguments[name] for name in needed})


async def over_mcp(person, tool, arguments):
    local = LocalCaller(person.username)
    mcp_tools.caller.set(local)
    try:
        return repr(await tool(**arguments))
    except CrewkeepError as error:
        return str(error)
    finally:
        for thread in list(local.working.values()):
            thread.join()


def leaks(places):
    return {place for place, text in places if SECRET in text}


@pytest.mark.slow
@pytest.mark.parametrize("days", [None, 0], ids=["in SQL", "archived"])
def test_no_admin_page_shows_it_to_staff_outside_its_groups(story, settings, days):
    if days is not None:
        settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_RUN_RETENTION_DAYS = days
        archive()
    pages = dict(admin_pages(staff()))

    assert leaks(pages.items()) == set()
    assert any("Twenty days for everybody" in text for text in pages.values())


@pytest.mark.slow
def test_no_route_or_tool_gives_it_to_an_outsider(story, assistant, user):
    outsider, first = staff(), len(assistant.model.requests)
    assert leaks([*api_routes(outsider, user), *tool_results(assistant, outsider, user)]) == set()
    assert not any(SECRET in request.text for request in assistant.model.requests[first:])


@pytest.mark.slow
def test_the_same_walks_find_it_for_those_who_may_read_it(story, assistant, user):
    """Otherwise an outsider's walk would prove nothing."""
    pages = {
        re.sub(r"/[\d-][\w-]*/|/[\da-f-]{36}/", "/ID/", url) for url in leaks(admin_pages(staff(*user.groups.all())))
    }
    models = ["pipelines/run", "memory/conversation", "memory/message", "memory/fact", "memory/block"]
    models += ["memory/recalllog", "memory/distillation", "reminders/reminder"]
    assert {f"/admin/{model}/ID/change/" for model in models} <= pages
    assert {"/admin/", "/admin/artifacts/artifact/ID/download/", "/admin/memory/fact/test-recall/"} <= pages
    assert {"/admin/memory/distillation/preview/", "/admin/memory/conversation/ forget"} <= pages
    assert {"post /api/v1/search", "get /api/v1/messages"} <= leaks(api_routes(user, user))
    assert {"search_policies", "read_file", "mcp search_policies", "mcp get_run"} <= leaks(
        tool_results(assistant, user, user)
    )


@pytest.mark.slow
def test_a_retry_searches_again_with_the_rights_of_today(assistant, user):
    search = ToolCall("search_policies", {"query": "director bonus"})
    remind = ToolCall("set_reminder", {"text": "Ask again", "in_minutes": 5})
    run = assistant.ask(user, QUERY, search, remind, DOWN)
    assert SECRET in assistant.model.requests[-1].text
    user.groups.clear()
    first = len(assistant.model.requests)

    assistant.replies.extend([search, remind, "I do not know."])
    retry(run=run)
    drain()

    run.refresh_from_db()
    assert (run.status, run.calls.filter(name="set_reminder").count()) == ("succeeded", 1)
    assert not any(SECRET in text for text in [run.output, *(each.text for each in assistant.model.requests[first:])])


@pytest.mark.slow
def test_staff_who_may_view_only_facts_see_no_message_or_question(assistant, user):
    assistant.ask(user, "I live in Leeds. My divorce is final.", session="divorce", learn=["The user lives in Leeds"])
    assistant.ask(user, "Where do I live after the divorce?")
    fact, viewer, client = user.facts.get(), staff(), Client()
    client.force_login(viewer)

    def pages():
        confirmation = client.post("/admin/memory/fact/", {"action": "forget", "_selected_action": fact.pk})
        return [client.get(f"/admin/memory/fact/{fact.pk}/change/").text, confirmation.text]

    assert all("divorce" in page for page in pages())
    viewer.user_permissions.set(Permission.objects.filter(codename__in=["view_fact", "delete_fact"]))
    assert all("Leeds" in page and "divorce" not in page for page in pages())
