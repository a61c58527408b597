import re

import pytest

from archive.cold.decision import NOTE
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from tests.support.archives import contents, stored_keys
from tests.support.assistant import HOTEL, LEAVE, Assistant

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def assistant(chat_model):
    made = Assistant(chat_model)
    made.load()
    return made


def link(page, ending):
    return re.search(rf'href="([^"]*{ending})"', page.text)[1]


@pytest.mark.slow
def test_the_confirmation_lists_what_goes_and_what_stays_and_can_delete_both(visitor, assistant, user):
    url = f"/memory/{remember(user=user, text='I am pregnant', pinned=True).pk}/forget/"
    run = assistant.ask(user, "Leave?", ("As you are <b>pregnant</b>, 20 days.", LEAVE), session="s")
    assistant.ask(user, "Hotels?", ("Up to 300 dollars.", HOTEL), session="s")

    goes, stays = visitor.get(url).text.split("What stays readable")
    assert "As you are &lt;b&gt;pregnant" in goes
    assert ("Up to 300" in goes, "Up to 300" in stays) == (False, True)

    visitor.post(url, {"delete_withheld": "on"})
    page = visitor.get(f"/conversations/{run.conversation_id}/").text
    assert (page.count(NOTE), "pregnant" in page, "300 dollars" in page) == (2, False, False)


def test_a_confirmation_that_is_out_of_date_is_shown_again(visitor, assistant, user):
    url = f"/memory/{remember(user=user, text='I am pregnant', pinned=True).pk}/forget/"

    def confirm(page):
        return visitor.post(url, {"shown": re.search(r'name="shown" value="(\w+)"', page.text)[1]})

    first = visitor.get(url)
    assistant.ask(user, "Leave?", ("As you are pregnant, 20 days.", LEAVE))
    second = confirm(first)
    assert ("The lists have changed" in second.text, user.facts.count()) == (True, 1)
    assert (confirm(second).status_code, user.facts.count()) == (302, 0)


@pytest.mark.slow
def test_a_person_deletes_a_file_a_message_and_a_conversation(visitor, assistant, user):
    run = assistant.ask(user, "Leave?", ("20 days.", LEAVE), session="s", report="md")
    assistant.ask(user, "Hotels?", ("Up to 300 dollars.", HOTEL), session="s")

    visitor.post(link(visitor.get("/files/"), "/delete/"))
    assert (stored_keys("reports/"), len(contents(user))) == ([], 4)

    visitor.post(link(visitor.get(f"/conversations/{run.conversation_id}/"), "/delete/"))
    assert contents(user) == ["Hotels?", "Up to 300 dollars [1]."]

    visitor.post(link(visitor.get("/conversations/"), "/delete/"))
    drain()
    assert (user.conversations.count(), contents(user)) == (0, [])


def test_the_api_deletes_a_message_or_a_conversation_and_has_a_dry_run(api, user):
    said = [{"role": "user", "content": text} for text in ("First thing.", "Second thing.")]
    first, _ = api.ok("POST", "/messages", {"session": "a/b 会话", "messages": said})["ids"]

    dry = api.ok("DELETE", "/conversations/a/b 会话?dry_run=true")
    assert [item["text"] for item in dry["removed"] if item["kind"] == "message"] == contents(user) != []
    assert api.ok("DELETE", f"/messages/{first}")["messages"] == 1
    assert contents(user) == ["Second thing."]
    api.ok("DELETE", "/conversations/a/b 会话")
    assert api.ok("GET", "/conversations")["count"] == 0
