import pytest
from django.contrib.auth.models import Group, User

from memory.jobs.worker import drain, work
from memory.users import get_user
from pipelines.models import Approval, ApprovalMail, Crew
from pipelines.runs.approvals import approve, pending_approval
from tests.support.mail import MailServer
from tests.support.processes import free_port


@pytest.fixture
def smtp(settings):
    with MailServer() as server:
        settings.CREWKEEP_EMAIL_URL, settings.EMAIL_BACKEND = server.url, "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        yield server


@pytest.fixture
def crew(add_shape, settings, user, smtp):
    settings.CREWKEEP_PUBLIC_URL = "https://crewkeep.example"
    for name in ("alice", "bob", "carol", "dave"):
        User.objects.filter(pk=get_user(name).pk).update(email=f"{name}@example.com", is_active=name != "carol")
    return add_shape("approved")


def test_those_who_may_decide_get_a_link_and_none_of_the_draft(crew, run_crew, smtp):
    group = Group.objects.create(name="finance")
    group.user_set.set(map(get_user, ["alice", "bob", "carol", "erin"]))
    Crew.objects.update(approvers=group)

    run = run_crew(crew)
    drain()

    [(recipients, mail)] = smtp.received
    assert (recipients, mail["Subject"]) == (["bob@example.com"], "approved waits for your decision")
    assert "https://crewkeep.example/approvals/" in mail.get_content()
    assert pending_approval(run).draft not in mail.get_content()


def test_it_is_in_chinese_if_the_draft_is(crew, run_crew, smtp):
    run = run_crew(crew)
    Approval.objects.update(draft="请批准这份销售报告。")

    drain()

    [(_, mail)] = smtp.received
    assert "决定" in mail["Subject"]
    assert "决定" in mail.get_content()
    assert str(run.pk) in mail.get_content()


@pytest.mark.parametrize(("is_decided", "sent"), [(False, [["alice@example.com"]]), (True, [])])
def test_an_outage_is_logged_and_outlasted_unless_someone_has_decided(
    crew, run_crew, user, smtp, settings, caplog, is_decided, sent
):
    settings.EMAIL_PORT = free_port()
    run = run_crew(crew)
    drain()
    assert ApprovalMail.objects.filter(status="queued").update(due_at=None) == 1
    assert "The mail server failed: ConnectionRefusedError" in caplog.text
    settings.EMAIL_PORT = smtp.port
    if is_decided:
        approve(run=run, by=user)

    assert work(ApprovalMail, ApprovalMail.objects.get().pk)

    assert [recipients for recipients, _ in smtp.received] == sent
