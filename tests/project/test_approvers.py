"""A crew whose approvals a group decides, from every door."""

import pytest
from django.contrib.auth.models import Group, Permission
from django.core.management import CommandError
from django.test import Client

from memory.jobs import wait_for
from memory.knowledge.models import Document
from memory.users import get_user
from pipelines.models import Crew
from pipelines.runs.submission import submit
from tests.support.http import Api, crew_that_asks, error_of, fresh_rates, handbook, restrict  # noqa: F401
from tests.support.shape_model import source


@pytest.fixture
def run(crew_that_asks, command, user, other_user):  # noqa: F811
    """Alice's run, which waits. She and Bob are the approvers."""
    Group.objects.create(name="finance").user_set.set([user, other_user])
    Crew.objects.update(approvers=Group.objects.get())
    return wait_for(submit(crew=crew_that_asks, user=user, inputs={"topic": "sheep"}))


def visitor(user):
    client = Client()
    client.force_login(user)
    return client


def on_the_page(user, run, decision="approve", comment="Fine."):
    values = {"decision": decision, "comment": comment, "approval_id": run.approvals.get().pk}
    return visitor(user).post(f"/approvals/{run.pk}/", values)


def in_the_admin(user, run):
    user.is_staff = True
    user.save()
    user.user_permissions.add(Permission.objects.get(codename="view_run"))
    values = {"action": "approve", "_selected_action": run.pk, "confirmed": "yes", "comment": "Fine."}
    return visitor(user).post("/admin/pipelines/run/", values)


def by_the_api(user, run):
    return Api(user).send("POST", f"/runs/{run.pk}/approve", {"comment": "Fine."})


@pytest.mark.parametrize("door", [on_the_page, in_the_admin, by_the_api])
def test_only_another_member_decides_and_the_timeline_says_who(door, run, user, other_user, admin_user, command):
    for refused in (user, get_user("carol"), admin_user):
        door(refused, run)
        assert run.row().get().status == "waiting"

    door(other_user, run)

    assert wait_for(run).status == "succeeded"
    assert [e["detail"] for e in command("runs", "show", run.pk)["events"] if e["kind"] == "approved"] == ["bob: Fine."]


@pytest.mark.slow
def test_members_see_the_draft_but_not_the_runs_results(run, user, other_user):
    draft = run.approvals.get().draft

    assert [draft in visitor(each).get("/approvals/").text for each in (other_user, user, get_user("carol"))] == [
        True,
        False,
        False,
    ]
    assert [(each["run"], each["user"]) for each in Api(other_user).ok("GET", "/approvals")["items"]] == [
        (str(run.pk), "alice")
    ]
    assert [error_of(by_the_api(each, run)) for each in (user, get_user("carol"))] == [
        (403, "forbidden"),
        (404, "not_found"),
    ]
    assert "needs a comment" in on_the_page(other_user, run, "reject", "").text

    by_the_api(other_user, run)
    wait_for(run)

    assert (
        by_the_api(other_user, run).json()["output"],
        Api(other_user).send("GET", f"/runs/{run.pk}").status_code,
    ) == ("", 404)
    assert error_of(Api(user).send("POST", f"/runs/{run.pk}/fork", {"task": "outline", "output": "Mine."})) == (
        409,
        "conflict",
    )


def test_a_member_who_may_not_read_the_runs_documents_is_not_asked(run, handbook, user, other_user):  # noqa: F811
    restrict(Document.objects.get().collection.name, user)
    run.documents.set(Document.objects.all())

    assert Api(other_user).ok("GET", "/approvals")["count"] == 0
    assert error_of(by_the_api(other_user, run)) == (404, "not_found")


def test_the_command_line_names_the_group_and_the_member(run, command):
    with pytest.raises(CommandError, match="no group named 'legal'"):
        command("add_crew", run.crew, source("approved"), "--approvers", "legal")
    assert command("add_crew", run.crew, source("approved"))["approvers"] == "finance"
    for options in ([], ["--user", "alice"]):
        with pytest.raises(CommandError, match="group finance"):
            command("runs", "approve", run.pk, *options)

    assert command("runs", "approve", run.pk, "--user", "bob")["status"] == "succeeded"
