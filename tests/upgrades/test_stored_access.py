"""Documents, uploads and tokens as the first release stored them."""

from datetime import date, timedelta

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import Permission, User
from django.contrib.contenttypes.models import ContentType
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from archive.models import Erasure
from memory.jobs.worker import work
from memory.knowledge.access import visible_uploads
from memory.knowledge.models import Collection, Document, Ingestion, Version
from memory.knowledge.originals import store_original
from project.models import MaintenanceRun, Token

FIRST_RELEASE = [("knowledge", "0001_initial"), ("project", "0001_initial")]


@pytest.fixture
def old(transactional_db):
    """Stores a row of the first release's model of that name."""
    executor = MigrationExecutor(connection)
    executor.migrate(FIRST_RELEASE)
    apps = executor.loader.project_state(FIRST_RELEASE).apps
    yield lambda model, **values: apps.get_model(model).objects.create(**values)
    call_command("migrate", verbosity=0)


@pytest.mark.slow
def test_what_the_first_release_stored_opens_with_the_safe_behaviour(old, user, command):
    def document(name, collection, *spans, filename="rules.md", **values):
        row = old("knowledge.Document", name=name, collection=collection, **values)
        for number, (start, end) in enumerate(spans, start=1):
            days = {"effective_on": date(start, 1, 1), "retired_on": end and date(end, 1, 1)}
            version = row.versions.create(number=number, filename=filename, clause_count=1, **days)
            version.clauses.create(position=1, label="1", text="Leave is twenty days.")

    def queue(filename, **values):
        key = store_original(b"Article 1 Cars are left in the yard.", filename)
        return old("knowledge.Ingestion", filename=filename, source_key=key, **values).pk

    demo, _ = (old("knowledge.Collection", name=name) for name in ("demo", "Board"))
    board = old("knowledge.Collection", name="board", is_restricted=True)
    document("demo-staff-handbook.md", demo, (2020, None), filename="staff-handbook.md")
    document("real", demo, (2020, None))
    document("retired", demo, (2020, 2021), (2022, None), retired_on=date(2023, 1, 1))
    document("never begun", demo, (2020, 2019), (2018, None))
    document("pay", board, (2020, None))
    results = [{"document": "pay"}]
    old("knowledge.Ingestion", filename="pay.md", collection="trustees", status="succeeded", results=results)
    old("project.Token", user_id=user.pk, is_service=True)
    logged = {"content_type": ContentType.objects.get_for_model(Collection), "action_flag": CHANGE}
    LogEntry.objects.create(user=user, object_id=board.pk, object_repr="governors", **logged)
    uploads = [queue("maybe-erased.md", created_at=timezone.now() - timedelta(hours=1))]
    Erasure.objects.create(id=1, finished_at=timezone.now() - timedelta(minutes=1))
    uploads += [queue("operators.md")]

    call_command("migrate", verbosity=0)

    assert {hit["document"] for hit in command("search", "leave", "--user", "alice")} == {"real"}
    years = [
        year
        for year in range(2017, 2025)
        if Version.objects.in_force(date(year, 6, 1)).filter(document__name="retired")
    ]
    assert years == [2020, 2022]
    assert Document.objects.get(name="retired").retired_on == date(2023, 1, 1)
    assert [row["collection"] for row in command("collections", "list") if row["restricted"]] == ["board"]
    for name in ("trustees", "governors"):
        with pytest.raises(CommandError, match="has or had a name like"):
            command("collections", "open", name)
    assert Ingestion.objects.get(filename="pay.md").documents.get().name == "pay"
    assert not visible_uploads(user=user).filter(filename="pay.md").exists()
    assert not Token.objects.get().acts_for_staff
    for pk in uploads:
        work(Ingestion, pk)
    assert [each.name for each in Document.objects.filter(collection__name="general")] == ["operators.md"]


@pytest.mark.slow
def test_whoever_could_see_the_maintenance_runs_still_can(old, user):
    old("project.Chore", name="backup", status="succeeded")
    user.user_permissions.add(Permission.objects.get(codename="view_chore"))

    call_command("migrate", verbosity=0)

    assert User.objects.get(pk=user.pk).get_all_permissions() == {"project.view_maintenancerun"}
    assert Permission.objects.filter(codename="view_maintenancerun").count() == 1
    assert MaintenanceRun.objects.get().name == "backup"
