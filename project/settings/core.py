"""The home folder, the secret key, the apps and logging."""

import os
import secrets
from pathlib import Path
from zoneinfo import ZoneInfo

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

from project.settings.environment import env, home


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
