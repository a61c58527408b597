"""The outside systems. Each one that is unset is replaced by its embedded form."""

import os
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode
from zoneinfo import ZoneInfo

from django.core.exceptions import ImproperlyConfigured
from environ import Env
from filelock import FileLock

from project.settings.environment import env, home

# MERGED project.settings.services: The home folder, the secret key, the apps and logging.


def prepare_home() -> str:
    """Make the home folder if it is new, and return the secret key that it keeps."""
    path = home / "secret-key"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home / "secret-key.lock"):
            path.touch(mode=0o600)
            if not path.read_text():
                path.write_text(secrets.token_urlsafe(48))
            return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot write to {home}: {error.strerror}. Set CREWKEEP_HOME to a folder that you can write to."
        ) from None


CREWKEEP_HOME = home
stored_key = prepare_home()
SECRET_KEY = env.str("CREWKEEP_SECRET_KEY", stored_key)
DEBUG = env.bool("CREWKEEP_DEBUG", False)

INSTALLED_APPS = [
    "project",
    "archive",
    "pipelines",
    "pipelines.artifacts",
    "pipelines.assistant",
    "pipelines.learning",
    "pipelines.reminders",
    "memory",
    "memory.knowledge",
    "memory.webhooks",
    "django_celery_beat",
    "django.contrib.auth",
    "django.contrib.contenttypes",
]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

TIME_ZONE = env.read("CREWKEEP_TIME_ZONE", "UTC", lambda name: ZoneInfo(name).key, "a zone such as Asia/Shanghai")
# The catalogue for the admin and the names of models. The chat page has its own.
LOCALE_PATHS = [Path(__file__).parents[1] / "locale"]

# Servers log at this level. Other commands show warnings only.
CREWKEEP_LOG_LEVEL = env.read(
    "CREWKEEP_LOG_LEVEL",
    "INFO",
    lambda text: {level: level for level in ("DEBUG", "INFO", "WARNING", "ERROR")}[text.upper()],
    "DEBUG, INFO, WARNING or ERROR",
)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"job": {"()": "memory.logs.JobFilter"}},
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s%(job)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["job"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "WARNING"}},
}

# Libraries read these when they are imported. No telemetry leaves the machine.
os.environ.update(
    ANONYMIZED_TELEMETRY="False",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
)
os.environ.setdefault("CREWAI_STORAGE_DIR", str(home / "crewai"))


# MERGED project.settings.services: The outside systems. Each one that is unset is replaced by its embedded form.


SQLITE = "memory.sqlite"
POSTGRESQL = "django.db.backends.postgresql"
DATABASE_OPTIONS: dict[str, dict[str, Any]] = {
    # With SQLite's defaults, concurrent writers fail with "database is locked".
    SQLITE: {"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 60},
    POSTGRESQL: {
        "connect_timeout": 5,
        # A worker that freezes inside a transaction must not keep its job's row locked.
        "options": "-c idle_in_transaction_session_timeout=60s",
    },
}


def database(url: str) -> dict[str, Any]:
    if not url.startswith(("postgres://", "postgresql://", "sqlite:///")):
        raise ValueError(url)
    config = Env.db_url_config(url, engine=SQLITE if url.startswith("sqlite") else POSTGRESQL)
    return config | {"OPTIONS": DATABASE_OPTIONS[config["ENGINE"]] | config.get("OPTIONS", {})}


embedded_database = {"ENGINE": SQLITE, "NAME": home / "crewkeep.sqlite3", "OPTIONS": DATABASE_OPTIONS[SQLITE]}
DATABASES = {
    "default": {
        **env.read(
            "CREWKEEP_DATABASE_URL", embedded_database, database, "a URL like postgresql://USER:PASSWORD@HOST/NAME"
        ),
        "CONN_MAX_AGE": 600,
        "CONN_HEALTH_CHECKS": True,
    }
}


def verified(url: str) -> str:
    """Every Redis client is given this one URL. Unless it says otherwise, Celery's accepts any certificate."""
    if not url.lower().startswith("rediss:"):
        return url
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    for name, strict in {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}.items():
        if options.get(name, strict).lower().removeprefix("cert_") != strict:
            raise ValueError(name)
        options[name] = strict
    return f"{address}?{urlencode(options)}"


CREWKEEP_REDIS_URL = env.read(
    "CREWKEEP_REDIS_URL",
    "",
    verified,
    "a URL that leaves certificate checks on. To trust a private CA, end it with ?ssl_ca_certs=/path/to/ca.pem",
)
CREWKEEP_CHROMA_URL = env.str("CREWKEEP_CHROMA_URL")

CREWKEEP_S3_BUCKET = env.str("CREWKEEP_S3_BUCKET")
CREWKEEP_S3_ENDPOINT_URL = env.str("CREWKEEP_S3_ENDPOINT_URL")
# Self-hosted servers want "path". Aliyun OSS and Tencent COS want "virtual".
CREWKEEP_S3_ADDRESSING_STYLE = env.str("CREWKEEP_S3_ADDRESSING_STYLE", "path" if CREWKEEP_S3_ENDPOINT_URL else "auto")
# Server-side encryption: "AES256", or "aws:kms" with an optional key.
CREWKEEP_S3_ENCRYPTION = env.str("CREWKEEP_S3_ENCRYPTION")
CREWKEEP_S3_KMS_KEY_ID = env.str("CREWKEEP_S3_KMS_KEY_ID")
CREWKEEP_S3_TIMEOUT_SECONDS = env.float("CREWKEEP_S3_TIMEOUT_SECONDS", 15, least=0.1)
# Whether docker/vacuum.sh runs beside the server, which is SeaweedFS, to clear deleted bytes from its disk.
CREWKEEP_S3_VACUUM = env.bool("CREWKEEP_S3_VACUUM", False)
MEDIA_ROOT = home / "files"
STORAGES = {
    "default": {"BACKEND": "memory.storage.bucket.Bucket" if CREWKEEP_S3_BUCKET else "memory.storage.folder.Folder"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

CREWKEEP_LLM_MODEL = env.str("CREWKEEP_LLM_MODEL")
CREWKEEP_LLM_BASE_URL = env.str("CREWKEEP_LLM_BASE_URL")
CREWKEEP_LLM_API_KEY = env.str("CREWKEEP_LLM_API_KEY")


# MERGED project.settings.services: Leases and Celery. The broker only wakes workers: rows in SQL say what is due.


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
