from typing import Any

from celery import Task, shared_task

from memory.users import DEFAULT_USER
from pipelines.runs.crews import SCHEDULED_TASK
from pipelines.runs.schedules import start_scheduled_run


@shared_task(name=SCHEDULED_TASK, bind=True)
def run_crew(
    self: Task,
    crew: str,
    user: str = DEFAULT_USER,
    inputs: dict[str, Any] | None = None,
    session: str = "",
    max_tokens: int | None = None,
    deadline_seconds: float | None = None,
    follow_ups: list[str] | None = None,
) -> None:
    """What a crew's schedule publishes. The admin's form writes these arguments."""
    start_scheduled_run(
        tick=str(self.request.id),
        crew=str(crew),
        user=user,
        inputs=inputs or {},
        session=str(session),
        max_tokens=max_tokens,
        deadline_seconds=deadline_seconds,
        follow_ups=follow_ups or [],
    )
