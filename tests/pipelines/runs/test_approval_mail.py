import pytest
from django.contrib.auth.models import Group, User

from memory.jobs import drain, work
from memory.users import get_user
from pipelines.models import ApprovalMail, Crew
from pipelines.runs.approvals import approve, pending_approval
from tests.support.processes import free_port


@pytest.fixture
def crew(add_shape, settings, user):
    settings.CREWKEEP_EMAIL_URL, settings.CREWKEEP_PUBLIC_URL = "smtp://127.0.0.1", "https://crewkeep.example"
    for name in ("alice", "bob", "carol", "dave"):
        User.objects.filter(pk=get_user(name).pk).update(email=f"{name}@example.com", is_active=name != "carol")
    return add_shape("approved")


def test_those_who_may_decide_get_a_link_and_none_of_the_draft(crew, run_crew, mailoutbox):
    group = Group.objects.create(name="finance")
    group.user_set.set(map(get_user, ["alice", "bob", "carol", "erin"]))
    Crew.objects.update(approvers=group)

    run = run_crew(crew)
    drain()

    [mail] = mailoutbox
    assert (mail.to, mail.subject) == (["bob@example.com"], "approved waits for your decision")
    assert "https://crewkeep.example/approvals/" in mail.body
    assert pending_approval(run).draft not in mail.body


@pytest.mark.parametrize(("is_decided", "sent"), [(False, [["alice@example.com"]]), (True, [])])
def test_it_outlasts_an_outage_unless_someone_has_decided(crew, run_crew, user, mailoutbox, settings, is_decided, sent):
    working, settings.EMAIL_BACKEND = settings.EMAIL_BACKEND, "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    run = run_crew(crew)
    drain()
    assert ApprovalMail.objects.filter(status="queued", error__contains="mail server").update(due_at=None) == 1
    settings.EMAIL_BACKEND = working
    if is_decided:
        approve(run=run, by=user)

    assert work(ApprovalMail, ApprovalMail.objects.get().pk)

    assert [mail.to for mail in mailoutbox] == sent
