import logging

from celery import signals
from django.conf import settings


def log_as_server() -> None:
    """Raise Crewkeep's own loggers to the configured level. Libraries stay at warnings: their detail quotes prompts."""
    for name in ("project", "archive", "pipelines", "memory"):
        logging.getLogger(name).setLevel(settings.CREWKEEP_LOG_LEVEL)
    logging.getLogger("celery.apps.worker").setLevel(logging.INFO)
    # Celery leaves logging and standard output alone when this signal has a receiver.
    signals.setup_logging.connect(lambda **_: None, weak=False)
