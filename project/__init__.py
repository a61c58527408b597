"""Wiring: settings, processes, the schedule, health and the web entry points."""

# Shared tasks bind to the Celery app that exists when they are first used.
from project.celery import app as celery_app

__all__ = ["celery_app"]
