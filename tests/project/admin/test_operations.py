import io
from datetime import UTC, datetime

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth import authenticate
from django.contrib.auth.models import Group, Permission, User

from archive.archiving import archive
from archive.models import Erasure, Segment
from memory.chats.conversations import add_message, get_conversation
from memory.jobs.worker import drain
from memory.models import Message
from pipelines.artifacts.store import save_artifact
from pipelines.models import Run
from project.accounts import authenticate as authenticate_token
from project.models import MaintenanceRun, Token

PASSWORD = "correct horse battery"


def test_a_user_made_on_first_use_gets_a_login_in_the_admin(admin, user):
    admin.client.post(
        f"/admin/auth/user/{user.pk}/password/",
        {"password1": PASSWORD, "password2": PASSWORD, "usable_password": "true"},
    )
    admin.submit(user, "change", email="alice@example.org", is_active="on")

    assert authenticate(username="alice", password=PASSWORD).email == "alice@example.org"


def test_a_user_made_on_first_use_gets_a_login_on_the_command_line(command, user, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\n"))

    result = command("user", "alice", "--email", "alice@example.org", "--password", "--role", "staff")

    assert result == {"user": "alice", "email": "alice@example.org", "role": "staff", "login": True}
    assert authenticate(username="alice", password=PASSWORD) == user


def test_staff_who_manage_people_cannot_gain_powers_by_it(staff, user, admin_user):
    clerk = staff("change_user", "add_token")

    clerk.submit(user, "change", is_superuser="on", is_staff="on", is_active="on")
    clerk.submit(Token, "issue", user="admin")
    clerk.submit(Token, "issue", user="alice", service="on")

    assert not User.objects.get(pk=user.pk).is_superuser
    assert clerk.client.get(f"/admin/auth/user/{admin_user.pk}/password/").status_code == 403
    assert not Token.objects.exists()


def test_only_a_superuser_changes_what_a_group_may_do(admin, staff):
    group, power = Group.objects.create(name="clerks"), Permission.objects.get(codename="delete_user")

    staff("change_group").submit(group, "change", name="office", permissions=[power.pk])
    assert not Group.objects.get(name="office").permissions.exists()

    admin.submit(group, "change", name="office", permissions=[power.pk])
    assert group.permissions.get() == power


@pytest.mark.django_db(transaction=True)
def test_a_deleted_file_is_logged_by_its_id_and_does_not_hinder_a_later_erasure(admin, user):
    artifact = save_artifact(run=Run.objects.create(user=user, crew="c"), name="notes.txt", content=b"text")

    admin.act("remove", artifact)
    assert LogEntry.objects.get().object_id == str(artifact.pk)

    admin.act("erase", user, name="alice")
    assert Erasure.objects.get().finished_at


def test_a_token_is_shown_once_and_revoked(admin, user):
    secret = admin.submit(Token, "issue", user="alice", name="editor").context["secret"]
    assert authenticate_token(secret).user == user
    assert secret not in admin.read(Token.objects.get())

    admin.act("revoke", Token.objects.get())

    assert authenticate_token(secret) is None


@pytest.mark.django_db(transaction=True)
def test_erasure_needs_the_name_typed_and_gives_a_receipt(admin, fact, user):
    admin.act("erase", user, name="bob")
    assert User.objects.filter(username="alice").exists()

    admin.act("erase", user, name="alice", from_detail="yes")

    assert not User.objects.filter(username="alice").exists()
    assert admin.list(Erasure)[0].finished_at


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_the_archive_is_run_and_restored_and_a_backup_is_listed(admin, message, settings):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    for name in ("archive", "verify_archive", "backup"):
        admin.submit(MaintenanceRun, "start", name=name)
    assert "already queued" in admin.submit(MaintenanceRun, "start", name="backup").text
    assert drain() == []

    assert "removed from the database: 1" in admin.read(MaintenanceRun, "changelist")
    assert "<code>backups/" in admin.read(Segment, "backups")
    admin.submit(Segment, "restore", first=message.created_at.date(), last=message.created_at.date())
    assert Message.objects.get().content == message.content


def test_a_service_token_acts_for_staff_only_if_that_is_ticked(admin, user):
    admin.submit(Token, "issue", user="alice", service="on")
    admin.submit(Token, "issue", user="alice", service="on", for_staff="on")

    assert [token.acts_for_staff for token in Token.objects.order_by("pk")] == [False, True]


@pytest.mark.django_db(transaction=True)
def test_an_archive_object_lists_the_local_day_that_restores_it(admin, user, settings):
    settings.TIME_ZONE, settings.CREWKEEP_CHAT_RETENTION_DAYS = "Asia/Shanghai", 0
    evening = datetime(2025, 3, 1, 20, tzinfo=UTC)
    add_message(conversation=get_conversation(user=user), role="user", content="Good morning.", at=evening)
    archive()

    page = admin.read(Segment, "changelist")

    assert ">2025-03-02</a>" in page
    assert "no message from those days" in admin.submit(Segment, "restore", first="2025-03-01", last="2025-03-01").text
    assert "restored: 1" in admin.submit(Segment, "restore", first="2025-03-02", last="2025-03-02").text
