from datetime import UTC, datetime, timedelta

from memory.chats.conversations import get_conversation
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
