from typing import Any

from celery import Task, shared_task

from memory.users import DEFAULT_USER
from pipelines.runs.schedules import start_scheduled_run


@shared_task(name="crewkeep.run_crew", bind=True)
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
    """The task to choose for a periodic task in the admin. Its arguments are written there by hand, as JSON."""
    start_scheduled_run(
        tick=str(self.request.id),
        crew=str(crew),
        user=str(user),
        inputs=inputs or {},
        session=str(session),
        max_tokens=max_tokens,
        deadline_seconds=deadline_seconds,
        follow_ups=follow_ups or [],
    )
