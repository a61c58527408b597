import logging

from celery import shared_task
from redis import RedisError

from memory.chats.flushing import flush
from memory.database import OUTAGES
from memory.jobs import Queue

logger = logging.getLogger(__name__)


# A request that waited this long has been overtaken by a scheduled flush.
@shared_task(name="crewkeep.flush_chat_log", queue=str(Queue.MAINTENANCE), expires=10)
def flush_chat_log() -> None:
    try:
        flush()
    except (RedisError, *OUTAGES) as error:
        logger.warning("The chat log waits for its next flush: %s", type(error).__name__)
