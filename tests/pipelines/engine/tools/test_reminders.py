from datetime import UTC, datetime, timedelta

from memory.chats.conversations import get_conversation
from pipelines.engine.tools import SetReminder
from pipelines.reminders.schedule import note_zone
from tests.support.chat_server import ToolCall


def test_a_reminder_is_set_once_for_the_runs_user_and_conversation(use_tools, user):
    call = ToolCall("set_reminder", {"text": "Send the claim", "at": None, "in_minutes": 90})
    conversation = get_conversation(user=user)

    run, _ = use_tools(call, call, conversation=conversation)

    reminder = user.reminders.get()
    assert (reminder.conversation, reminder.due_at) == (conversation, run.created_at + timedelta(minutes=90))


def test_a_time_is_local_and_a_wrong_one_tells_the_model_the_date(use_tools, user, settings):
    settings.TIME_ZONE = "Asia/Shanghai"
    year = datetime.now(UTC).year + 2
    times = ["2001-01-01T09:00", "tomorrow", "", f"{year}-03-01 09:00"]

    _, results = use_tools(*(ToolCall("set_reminder", {"text": "交报告", "at": at}) for at in times))

    for result, words in zip(results, ["It is now", "ISO 8601", "exactly one", f"{year}-03-01 09:00"], strict=True):
        assert words in result
    assert user.reminders.get().due_at == datetime(year, 3, 1, 1, tzinfo=UTC)


def test_a_time_is_the_persons_own_and_no_email_is_promised_without_a_mail_server(use_tools, user, model):
    note_zone(user=user, name="Asia/Tokyo")
    year = datetime.now(UTC).year + 2

    _, [result] = use_tools(ToolCall("set_reminder", {"text": "Call home", "at": f"{year}-03-01T09:00"}))

    assert user.reminders.get().due_at == datetime(year, 3, 1, 0, tzinfo=UTC)
    assert "09:00 JST" in result
    assert "e-mail" not in result + model.requests[-1].text + SetReminder().description
