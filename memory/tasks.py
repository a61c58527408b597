from celery import shared_task

from memory.chats.flushing import flush
from memory.jobs import Queue


# A request that waited this long has been overtaken by a scheduled flush.
@shared_task(name="crewkeep.flush_chat_log", queue=str(Queue.MAINTENANCE), expires=10)
def flush_chat_log() -> None:
    flush()
