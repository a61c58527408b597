import pytest
from bs4 import BeautifulSoup
from django.contrib.auth.models import Permission, User
from django.test import Client

from memory.facts.forgetting import forget
from memory.jobs.worker import drain
from memory.models import Message
from pipelines.assistant.questions import ask
from pipelines.runs.resent import HISTORY
from project.web.models import Feedback
from tests.support.http import QUESTION, QUOTE, restrict

MARKED, UNCOVERED = "/admin/web/feedback/", "/admin/web/uncoveredquestion/"
GAP = "可以带宠物上班吗？"


@pytest.fixture
def runs(visitor, user, handbook):
    runs = [ask(user=user, question=question) for question in (QUESTION, GAP)]
    drain()
    visitor.post(f"/runs/{runs[0].pk}/feedback/", {"verdict": "wrong"})
    return runs


def operator(*more):
    person = User.objects.create(username=f"staff-{User.objects.count()}", is_staff=True)
    codenames = ["view_feedback", "view_uncoveredquestion", *more]
    person.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    client = Client()
    client.force_login(person)
    return client


def pages(client, runs):
    urls = [MARKED, f"{MARKED}{runs[0].feedback.pk}/change/", f"{UNCOVERED}?q=宠物", f"{UNCOVERED}{runs[1].pk}/change/"]
    return [client.get(url).text for url in urls]


def test_a_mark_is_changed_and_taken_back_by_its_owner_alone(runs, visitor, other_user):
    url, stranger = f"/runs/{runs[0].pk}/feedback/", Client()
    stranger.force_login(other_user)

    assert stranger.post(url, {"verdict": ""}).status_code == 404
    assert visitor.post(url, {"verdict": "great"}).status_code == 400
    visitor.post(url, {"verdict": "helpful"})
    assert Feedback.objects.get().verdict == "helpful"
    visitor.post(url, {"verdict": ""})
    assert not Feedback.objects.exists()


def test_who_asked_is_shown_only_to_staff_who_may_read_conversations(runs):
    marked, answer, uncovered, question = shown = pages(operator(), runs)

    assert all([QUESTION in marked, QUOTE in answer, GAP in uncovered, GAP in question])
    assert QUESTION not in operator().get(UNCOVERED).text
    assert not any("alice" in page for page in shown)
    assert all("alice" in page for page in pages(operator("view_conversation"), runs))


@pytest.mark.parametrize("lookup", ["run__user", "run__user_id", "run__user__id__exact", "run__user__username"])
def test_no_filter_tells_who_asked(runs, user, lookup):
    assert {operator().get(url, {lookup: user.pk}).status_code for url in (MARKED, UNCOVERED)} == {400}


def test_an_answer_from_a_restricted_collection_is_kept_from_outsiders(runs, user):
    restrict("general", user)

    assert QUESTION not in operator().get(MARKED).text


def test_a_deleted_conversation_leaves_both_lists(runs, user):
    for run in runs:
        forget(user=user, session=run.conversation.session)

    assert [operator().get(url).context["cl"].result_count for url in (MARKED, UNCOVERED)] == [0, 0]


def test_a_deleted_question_leaves_both_lists(runs, visitor):
    for question in Message.objects.filter(role="user"):
        url = f"/messages/{question.event_id}/delete/"
        fields = BeautifulSoup(visitor.get(url).text, "lxml").select(".forgetting [type=hidden]")
        assert visitor.post(url, {field["name"]: field.get("value", "") for field in fields}).status_code == 302

    assert [operator().get(url).context["cl"].result_count for url in (MARKED, UNCOVERED)] == [0, 0]


def test_a_search_reads_the_question_and_not_the_history_that_came_with_it(runs):
    runs[0].row().update(inputs=runs[0].inputs | {HISTORY: [{"role": "user", "content": "I am pregnant."}]})

    found = [operator().get(MARKED, {"q": words}).context["cl"].result_count for words in ("LEAVE annual", "pregnant")]

    assert found == [1, 0]
