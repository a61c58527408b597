"""One Celery task for each scheduled job, so that the admin can offer them by name."""

import logging
from contextlib import suppress

from celery import shared_task
from redis import RedisError

from memory.database import OUTAGES
from memory.errors import Conflict, first_line
from memory.jobs.locks import exclusive
from project.schedule.maintenance import start_maintenance
from project.schedule.routines import ROUTINES, Routine

logger = logging.getLogger(__name__)


def fire(routine: Routine) -> None:
    try:
        # A conflict means that the last one has not ended.
        with suppress(Conflict):
            if routine.long:
                start_maintenance(routine.name)
            else:
                with exclusive(routine.name):
                    routine.call()
    except (*OUTAGES, RedisError) as error:
        logger.warning("The job %s missed a turn: %s", routine.name, first_line(error))


def register(routine: Routine) -> None:
    @shared_task(name=routine.task)
    def task() -> None:
        fire(routine)


for each in ROUTINES:
    register(each)
