"""What Crewkeep runs on and talks to: its home folder, the servers, the models, mail and Celery.

Where the address of the database, Redis, Chroma or S3 is unset, an embedded stand-in does that server's work.
"""

import json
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

# The home folder and the secret key
# ----------------------------------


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

# Django
# ------

DEBUG = env.bool("CREWKEEP_DEBUG", False)

# `web` adds the apps that only pages need.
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

# Logging
# -------


def log_level(text: str) -> str:
    if text.upper() not in ("DEBUG", "INFO", "WARNING", "ERROR"):
        raise ValueError(text)
    return text.upper()


# Servers log at this level. Other commands show warnings only.
CREWKEEP_LOG_LEVEL = env.read("CREWKEEP_LOG_LEVEL", "INFO", log_level, "DEBUG, INFO, WARNING or ERROR")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"job": {"()": "memory.logs.JobFilter"}},
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s%(job)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["job"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "WARNING"}},
}

# Libraries
# ---------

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

# The database
# ------------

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
chosen_database = env.read(
    "CREWKEEP_DATABASE_URL", embedded_database, database, "a URL like postgresql://USER:PASSWORD@HOST/NAME"
)
DATABASES = {"default": {**chosen_database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

# Redis and Chroma
# ----------------


def with_certificate_checks(url: str) -> str:
    """Celery accepts any certificate unless the URL says otherwise. Every Redis client is given this one URL."""
    if not url.lower().startswith("rediss:"):
        return url
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    for name, strict in [("ssl_cert_reqs", "required"), ("ssl_check_hostname", "true")]:
        if options.get(name, strict).lower().removeprefix("cert_") != strict:
            raise ValueError(name)
        options[name] = strict
    return f"{address}?{urlencode(options)}"


CREWKEEP_REDIS_URL = env.read(
    "CREWKEEP_REDIS_URL",
    "",
    with_certificate_checks,
    "a URL that leaves certificate checks on. To trust a private CA, end it with ?ssl_ca_certs=/path/to/ca.pem",
)
CREWKEEP_CHROMA_URL = env.str("CREWKEEP_CHROMA_URL")

# File storage
# ------------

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

# The chat model
# --------------


def json_object(text: str) -> dict[str, object]:
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError(text)
    return value


# Without a model, answers are quoted clauses.
CREWKEEP_LLM_MODEL = env.str("CREWKEEP_LLM_MODEL")
CREWKEEP_LLM_BASE_URL = env.str("CREWKEEP_LLM_BASE_URL")
CREWKEEP_LLM_API_KEY = env.str("CREWKEEP_LLM_API_KEY")
# Fields that are added to every request to the configured model, such as {"enable_thinking": false}.
CREWKEEP_LLM_EXTRA_BODY: dict[str, object] = env.read("CREWKEEP_LLM_EXTRA_BODY", {}, json_object, "a JSON object")

# How long one call to a model may take, from its first byte to its last.
CREWKEEP_LLM_TIMEOUT_SECONDS = env.float("CREWKEEP_LLM_TIMEOUT_SECONDS", 300, least=0.1)
# The configured model's context window, for a server that does not tell it. 0 then means 32,768.
CREWKEEP_LLM_CONTEXT_TOKENS = env.int("CREWKEEP_LLM_CONTEXT_TOKENS", 0)
# How often a model call is tried again after a rate limit, a server error or a lost connection.
CREWKEEP_LLM_RETRIES = env.int("CREWKEEP_LLM_RETRIES", 4)
# The wait before the first of those retries. It doubles each time, unless the server sends Retry-After.
CREWKEEP_LLM_BACKOFF_SECONDS = env.float("CREWKEEP_LLM_BACKOFF_SECONDS", 1)
# The longest wait before a retry. A server that asks for more fails the run.
CREWKEEP_LLM_MAX_WAIT_SECONDS = env.float("CREWKEEP_LLM_MAX_WAIT_SECONDS", 300)

# The embedder
# ------------

# default, onnx:NAME_OR_FOLDER, sentence-transformers:NAME, openai:NAME, or none for keywords alone.
CREWKEEP_EMBEDDER = env.str("CREWKEEP_EMBEDDER", "default")
# The server for openai:NAME. Unset, it is the chat model's server.
CREWKEEP_EMBEDDER_BASE_URL = env.str("CREWKEEP_EMBEDDER_BASE_URL")
# The key for that server. Unset, the chat model's key is used with the chat model's server.
CREWKEEP_EMBEDDER_API_KEY = env.str("CREWKEEP_EMBEDDER_API_KEY")
# Set it when an openai:NAME model knows no Chinese or Thai. For a local model this is detected.
CREWKEEP_EMBEDDER_ENGLISH_ONLY = env.bool("CREWKEEP_EMBEDDER_ENGLISH_ONLY", False)
# Put before each query and each document, for a model that expects this and does not say so itself.
CREWKEEP_EMBEDDER_QUERY_PREFIX = env.str("CREWKEEP_EMBEDDER_QUERY_PREFIX")
CREWKEEP_EMBEDDER_DOCUMENT_PREFIX = env.str("CREWKEEP_EMBEDDER_DOCUMENT_PREFIX")
# Threads that embed documents with an ONNX model. 0 means one a core, up to 8.
CREWKEEP_EMBEDDER_THREADS = env.int("CREWKEEP_EMBEDDER_THREADS", 0)

# Mail
# ----


def mail_server(url: str) -> dict[str, Any]:
    config = Env.email_url_config(url)
    if not url.startswith("smtp") or not config["EMAIL_HOST"]:
        raise ValueError(url)
    return config


# The mail server for alerts, reminders and approvers. Without one, no e-mail is sent.
mail: dict[str, Any] = env.read("CREWKEEP_EMAIL_URL", {}, mail_server, "a URL like smtp+tls://USER:PASSWORD@HOST:587")
CREWKEEP_EMAIL_URL = env.str("CREWKEEP_EMAIL_URL")
EMAIL_BACKEND = f"django.core.mail.backends.{'smtp' if mail else 'dummy'}.EmailBackend"
EMAIL_HOST = mail.get("EMAIL_HOST", "")
EMAIL_PORT = mail.get("EMAIL_PORT") or 25
EMAIL_HOST_USER = mail.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = mail.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_USE_TLS = mail.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = mail.get("EMAIL_USE_SSL", False)
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("CREWKEEP_EMAIL_FROM", "crewkeep@localhost")

# Webhooks and traces
# -------------------


def standard_traces_url() -> str:
    """What OpenTelemetry's own variables say."""
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return ""
    if url := os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        return url
    collector = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip().rstrip("/")
    return f"{collector}/v1/traces" if collector else ""


# How long the receiver of a webhook may take to answer.
CREWKEEP_WEBHOOK_TIMEOUT_SECONDS = env.float("CREWKEEP_WEBHOOK_TIMEOUT_SECONDS", 15, least=0.1)

# Where OpenTelemetry traces are posted. Unset, the standard variables decide, and without them there are none.
CREWKEEP_TRACES_URL = env.str("CREWKEEP_TRACES_URL", standard_traces_url())
# Whether traces hold prompts, replies, and the arguments and results of tools.
CREWKEEP_TRACES_TEXT = env.bool("CREWKEEP_TRACES_TEXT", False)

# Celery
# ------

# The broker only wakes workers. Rows in SQL say what is due.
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
# A Redis whose disk or memory is full refuses commands, which would otherwise end every worker.
CELERY_BROKER_CHANNEL_ERROR_RETRY = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_RESULT_EXPIRES = None
CELERY_BEAT_SCHEDULER = "project.processes.beat:Scheduler"
CELERY_TIMEZONE = TIME_ZONE
