import os
from typing import Any

from celery import Celery, Task, signals
from django.db import close_old_connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")

app = Celery("crewkeep")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@signals.task_prerun.connect
@signals.task_postrun.connect
def renew_connections(*, task: Task, **kwargs: Any) -> None:
    """As Django does around a request. An eager task runs inside its caller's transaction."""
    if not task.request.is_eager:
        close_old_connections()
