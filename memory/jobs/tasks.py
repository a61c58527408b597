import logging

from celery import shared_task
from django.apps import apps

from memory.database import OUTAGES
from memory.jobs import turns, worker
from memory.jobs.job import awake

logger = logging.getLogger(__name__)


@shared_task(name="crewkeep.work")
def work(model: str, pk: str) -> None:
    kind = apps.get_model(model)
    if kind.takes_turns and turns.serving.is_set():
        awake.set()
        return
    try:
        worker.work(kind, pk)
    except OUTAGES:
        logger.warning("The database cannot be reached, so %s %s waits for the sweeper", model, pk)
