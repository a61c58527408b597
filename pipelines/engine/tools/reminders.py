from pydantic import BaseModel, Field

from pipelines.engine.services.reminders import remind
from pipelines.engine.tools.base import Arguments, RunTool, on_worker


class ReminderArguments(Arguments):
    text: str = Field(description="What to remind the user of, in their language, complete enough to read alone.")
    at: str = Field(default="", description="The local date and time, as YYYY-MM-DDTHH:MM. Empty with in_minutes.")
    in_minutes: int = Field(default=0, ge=0, le=10**7, description="Minutes from now. 0 when `at` is given.")


class SetReminder(RunTool):
    name: str = "set_reminder"
    description: str = (
        "Sets a reminder that reaches the user at its time. "
        "Use it only when the user asks to be reminded. "
        "`text` is the message. Give the time either as `at` or as `in_minutes`."
    )
    args_schema: type[BaseModel] = ReminderArguments

    def _run(self, text: str, at: str = "", in_minutes: int = 0) -> str:
        return on_worker(remind, text, at, in_minutes)
