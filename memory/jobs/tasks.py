import logging

from celery import shared_task
from django.apps import apps

from memory.database import OUTAGES
from memory.jobs import worker

logger = logging.getLogger(__name__)


@shared_task(name="crewkeep.work")
def work(model: str, pk: str) -> None:
    try:
        worker.work(apps.get_model(model), pk)
    except OUTAGES:
        logger.warning("The database cannot be reached, so %s %s waits for the sweeper", model, pk)
