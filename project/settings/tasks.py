"""Leases and Celery. The broker only wakes workers: rows in SQL say what is due."""

from project.settings.core import TIME_ZONE
from project.settings.environment import env
from project.settings.services import CREWKEEP_REDIS_URL

# A job whose worker has been silent this long is given to another.
CREWKEEP_LEASE_SECONDS = env.float("CREWKEEP_LEASE_SECONDS", 30, least=1)
# A job fails once it has lost its worker this many times.
CREWKEEP_MAX_ATTEMPTS = env.int("CREWKEEP_MAX_ATTEMPTS", 3, least=1)
# How many runs a worker, or `serve`, does at once.
CREWKEEP_CREWS_CONCURRENCY = env.int("CREWKEEP_CREWS_CONCURRENCY", 4, least=1)
# The same for ingestion, indexing, learning and the daily jobs.
CREWKEEP_BACKGROUND_CONCURRENCY = env.int("CREWKEEP_BACKGROUND_CONCURRENCY", 2, least=1)

if CREWKEEP_REDIS_URL:
    CELERY_BROKER_URL = CREWKEEP_REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        # Without time-outs, publishing to a frozen Redis blocks for over a minute.
        "socket_timeout": 3,
        "socket_connect_timeout": 2,
        "max_retries": 0,
        "global_keyprefix": "crewkeep:celery:",
    }
    CELERY_TASK_ACKS_LATE = True
    # A worker takes a message only when it has a free process. A prefetch limit would do that too, but an
    # acknowledgement that fails while Redis is down keeps its place under the limit, until the worker takes nothing.
    CELERY_WORKER_DISABLE_PREFETCH = True
    CELERY_WORKER_PREFETCH_MULTIPLIER = 0
    CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
else:
    CELERY_BROKER_URL = "memory://localhost"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.05}
    # This transport has no event loop, so any prefetch limit makes it wait seconds between tasks.
    CELERY_WORKER_PREFETCH_MULTIPLIER = 0

# Otherwise each task opens a database connection of its own. `project.celery` drops one that is broken or old.
CELERY_DB_REUSE_MAX = 1000
CELERY_IMPORTS = ["memory.jobs.tasks"]
CELERY_TASK_DEFAULT_QUEUE = "maintenance"
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_RESULT_EXPIRES = None
CELERY_BEAT_SCHEDULER = "project.processes.beat:Scheduler"
CELERY_TIMEZONE = TIME_ZONE
