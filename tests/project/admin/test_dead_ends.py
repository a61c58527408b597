"""Every link and every offered action, for three kinds of staff. Pages are found by following links."""

from datetime import timedelta

import pytest
from django.contrib.admin import site
from django.contrib.auth.models import Group, Permission
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from archive.archiving import archive
from archive.erasure.jobs import erase_user
from memory.blocks import replace_block
from memory.chats.conversations import add_message, get_conversation
from memory.facts import editing
from memory.facts.remembering import remember
from memory.jobs import wait_for
from memory.jobs.worker import drain
from memory.knowledge import versions
from memory.knowledge.access import get_collection
from memory.knowledge.ingestion import ingest, upload_among_others
from memory.models import RejectedMessage
from memory.recall import recall
from memory.users import OPERATOR, get_user
from pipelines.assistant.questions import ask
from pipelines.learning.distillation import distill
from pipelines.learning.models import Learning
from pipelines.models import Run
from pipelines.reminders.models import Reminder
from pipelines.tasks import run_crew
from project.accounts import issue_token
from project.admin.base import OperatorAdmin
from project.health.alerts import scheduled_round
from project.schedule.maintenance import run_maintenance
from project.schedule.routines import install_defaults
from project.web.models import Feedback
from project.webhooks import add_webhook, send_test
from tests.support.crawler import Crawler
from tests.support.webhook import Webhook

pytestmark = pytest.mark.django_db(transaction=True)
DOCUMENTS = [
    "add_document",
    "change_document",
    "view_document",
    "view_ingestion",
    "add_collection",
    "change_collection",
]


@pytest.fixture
def installation(waiting_run, user, admin_user, message, fact, document, settings):
    """A row or more on every page, in the states that change what is offered."""
    settings.CREWKEEP_LLM_MODEL = ""
    fill_documents(document, user, admin_user)
    fill_memory(user, fact)
    fill_runs(user, waiting_run)
    install_defaults()
    PeriodicTask.objects.exclude(task__in=["crewkeep.backup", "crewkeep.sweep", run_crew.name]).delete()
    user.groups.add(Group.objects.create(name="finance"))
    issue_token(user=user)
    erase_user(name=get_user("gone").username)
    run_maintenance("backup")
    scheduled_round()
    with Webhook() as receiver:
        send_test(add_webhook(url=receiver.url, events=["run.failed"]))
        yield


def fill_documents(document, user, uploader):
    answered = wait_for(ask(user=user, question="What may a hotel cost?", session="monday", report="md"))
    Feedback.objects.create(run=answered, verdict="wrong")
    wait_for(ask(user=user, question="May I keep a parrot?"))
    tomorrow = timezone.localdate() + timedelta(days=1)
    ingest(content=b"Article 1 Hotels\nNo hotels.", filename="travel.txt", effective_on=tomorrow, user=OPERATOR)
    versions.roll_back(document=document, number=1)
    ingest(content=b"Old rules.", filename="old.txt", user=OPERATOR)
    versions.retire(document=type(document).objects.get(name="old.txt"))
    get_collection("board", restricted=True)
    ingest(content=b"Fees are secret.", filename="fees.txt", collection="board", user=OPERATOR)
    upload_among_others(content=SimpleUploadedFile("a.exe", b"x"), filename="a.exe", user=uploader)


def fill_memory(user, fact):
    editing.edit(user=user, fact_id=fact.pk, text="Works in Wuxi.")
    editing.retire(user=user, fact_id=remember(user=user, text="Likes tea.").pk)
    long_ago = timezone.now() - timedelta(days=400)
    remember(
        user=user,
        text="Is on leave from Acme.",
        entities=["Acme"],
        at=long_ago,
        expires_at=long_ago + timedelta(days=1),
    )
    remember(user=user, text="Reports to Dana.", entities=["Dana"])
    distill()
    forgotten = remember(user=user, text="Drinks coffee.")
    recall(user=user, query="coffee Wuxi")
    forgotten.delete()
    replace_block(user=user, label="profile", text="An engineer.", author="alice")
    add_message(conversation=get_conversation(user=user, session="old"), role="user", content="Hello.", at=long_ago)
    archive()
    RejectedMessage.objects.create(entry_id="1-1", user=user, payload="{}", reason="Unreadable.")
    drain()


def fill_runs(user, waiting):
    arguments = {"crew": "removed", "user": "alice"}
    run_crew.apply(kwargs=arguments, throw=True)
    daily = IntervalSchedule.objects.create(every=1, period="days")
    PeriodicTask.objects.create(name="Lost", task=run_crew.name, kwargs='{"crew": "removed"}', interval=daily)
    failed = {"user": user, "crew": "sales-analysis", "status": "failed", "attempt": 1, "links": Run.Links.RECORDED}
    Run.objects.create(**failed, error="It passed its limit. `crewkeep runs retry` goes on from here with a new one.")
    Run.objects.create(**failed, cleared=Run.Cleared.INPUTS)
    question = user.messages.filter(role="user").first()
    Learning.objects.create(user=user, run_id=waiting.pk, question_id=question.pk, status="failed", error="It broke.")
    Reminder.objects.create(user=user, run=waiting, text="Call.", due_at=timezone.now() + timedelta(days=1))


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_no_link_or_offered_action_leads_any_kind_of_staff_to_an_error(installation, admin, staff, monkeypatch):
    views = Permission.objects.filter(codename__startswith="view_").values_list("codename", flat=True)
    # One with few permissions meets the most links that are not for them.
    people = {
        "superuser": admin,
        "viewer": staff(*views),
        "documents": staff(*DOCUMENTS),
        "reader": staff("view_conversation", "view_recalllog", "view_artifact", "view_reminder", "view_token"),
    }
    # It is most of every page, and the front page has the same menu.
    monkeypatch.setattr(site, "enable_nav_sidebar", False)
    crawlers = {role: Crawler(person.client) for role, person in people.items()}

    # Links come first, since the rollback after each form does not bring a deleted file back.
    for step in (Crawler.follow_links, Crawler.send_forms):
        for crawler in crawlers.values():
            step(crawler)

    faults = [f"{role}: {fault}" for role, crawler in crawlers.items() for fault in crawler.faults]
    assert not faults, "\n".join(faults)
    assert unreached(crawlers["superuser"], admin) == [], "Give each of these pages a row, in `installation`."
    assert {"roll_back", "restore_version", "change_date", "retire", "restore"} <= crawlers["documents"].pressed
    assert crawlers["viewer"].pressed <= {None}


def unreached(crawler, admin):
    opened = {url.partition("?")[0] for url in crawler.pages}
    rows = [
        model
        for model in site._registry
        if not any(url.startswith(admin.url(model)) and "/change/" in url for url in opened)
    ]
    listed = [
        admin.url(model, name)
        for model, pages in site._registry.items()
        for name, page in (pages.pages() if isinstance(pages, OperatorAdmin) else [])
        if not page.of_row and page.is_linked
    ]
    return [*(model.__name__ for model in rows), *(url for url in listed if url not in opened)]
