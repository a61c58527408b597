"""What a run wrote after it saw a restricted clause stays from outsiders, wherever its words have gone since."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.utils import timezone

from archive.archiving import archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup
from archive.cold.messages import restore
from memory.chats.summaries import summarise
from memory.facts import editing
from memory.facts.distillation import distill
from memory.facts.remembering import remember
from memory.models import Fact, Message
from pipelines.learning.episodes import scope_of
from pipelines.reminders.delivery import deliver_reminders
from pipelines.reminders.schedule import set_reminder
from pipelines.runs.crews import ASSISTANT
from tests.support.assistant import HOTEL, Assistant
from tests.support.chat_server import ToolCall
from tests.support.http import restrict

pytestmark = pytest.mark.django_db(transaction=True)

SECRET = "zebrafinch"


@pytest.fixture
def outsider(staff):
    return staff(*Permission.objects.values_list("codename", flat=True))


@pytest.fixture
def assistant(chat_model, user):
    made = Assistant(chat_model)
    made.load()
    restrict("board", user)
    made.load(f"Article 1 Bonus\nThe bonus is a {SECRET}.", "pay.txt", collection="board")
    return made


@pytest.mark.slow
@pytest.mark.parametrize("lost", [False, True], ids=["with its row", "lost in a restore"])
def test_a_reminder_stays_hidden_in_the_conversation_that_it_is_delivered_to(assistant, outsider, user, lost):
    key = backup().key if lost else None
    reminder = ToolCall("set_reminder", {"text": f"The bonus is a {SECRET}.", "in_minutes": 5})
    assistant.ask(user, "What is the bonus?", reminder, "Set.")
    # As for a run that has no conversation.
    user.reminders.update(conversation=None, due_at=timezone.now())
    deliver_reminders()
    if lost:
        archive()
        restore_backup(key=key)
        restore(first=timezone.localdate(), last=timezone.localdate())
    set_reminder(user=user, text="Buy milk.", due_at=timezone.now() + timedelta(days=1))
    user.reminders.update(due_at=timezone.now())
    deliver_reminders()
    conversation = user.conversations.get(session="reminders")
    assert SECRET in summarise(conversation=conversation).text

    pages = [outsider.read(conversation), outsider.read(Message, "changelist")]
    assert all("Buy milk." in page for page in pages)
    pages.append(outsider.submit(Fact, "test_recall", user="alice", query="bonus", limit=10).text)
    later = assistant.ask(user, "Hotels?", ("300.", HOTEL))
    assert any(SECRET in str(call.request) for call in later.calls.all())
    pages.append(outsider.client.get(outsider.url(later, "export")).text)

    assert [page for page in pages if SECRET in page] == []


@pytest.mark.parametrize("change", ["importance", "text", "restored"])
def test_a_new_version_of_an_agents_note_stays_hidden(assistant, outsider, user, change):
    assistant.ask(user, "What is the bonus?", ToolCall("remember", {"text": f"The bonus is a {SECRET}"}), "Noted.")
    note = user.facts.get()
    changes = {"importance": 0.9} if change == "importance" else {"text": f"A {SECRET} is the bonus"}

    editing.edit(user=user, fact_id=note.pk, **changes)
    if change == "restored":
        editing.restore(user=user, fact_id=note.pk)

    assert user.facts.count() > 1
    assert outsider.list(Fact) == []


@pytest.mark.slow
def test_the_confirmation_does_not_quote_a_fact_that_was_condensed_from_a_hidden_note(assistant, outsider, user):
    for part in ("cash", "shares"):
        own = remember(user=user, text=f"The yearly bonus is paid in {part}", scope=scope_of(ASSISTANT), type="episode")
    note = ToolCall("remember", {"text": f"The yearly bonus is paid in {SECRET}"})
    assistant.ask(user, "What is the bonus?", note, "Noted.")
    assert distill(condense=lambda facts: f"The yearly bonus is paid in cash, shares and {SECRET}").condensed == 3

    page = outsider.act("forget", own, confirmed=False).text

    assert own.text in page
    assert SECRET not in page
