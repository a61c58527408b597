"""The web process, e-mail, health checks and alerts."""

import os
from typing import Any

from environ import Env

from project.settings.environment import env

# How many HTTP requests `serve` answers at once.
CREWKEEP_WEB_THREADS = env.int("CREWKEEP_WEB_THREADS", 8, least=1)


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

# The address at which people reach the server, for links in e-mail.
CREWKEEP_PUBLIC_URL = env.str("CREWKEEP_PUBLIC_URL").rstrip("/")

# How long the receiver of a webhook may take to answer.
CREWKEEP_WEBHOOK_TIMEOUT_SECONDS = env.float("CREWKEEP_WEBHOOK_TIMEOUT_SECONDS", 15, least=0.1)
# Where OpenTelemetry traces are posted. Unset, the standard variables decide, and without them there are none.
collector = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip().rstrip("/")
standard_url = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (collector and f"{collector}/v1/traces")
is_turned_off = (
    os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or os.environ.get("OTEL_TRACES_EXPORTER") == "none"
)
CREWKEEP_TRACES_URL = env.str("CREWKEEP_TRACES_URL", "" if is_turned_off else standard_url)
# Whether traces hold prompts, replies, and the arguments and results of tools.
CREWKEEP_TRACES_TEXT = env.bool("CREWKEEP_TRACES_TEXT", False)

# Who is told when a check turns bad or recovers.
CREWKEEP_ALERT_EMAILS = env.list("CREWKEEP_ALERT_EMAILS", [])
CREWKEEP_ALERT_WEBHOOK_URL = env.str("CREWKEEP_ALERT_WEBHOOK_URL")
# A check that takes longer than this is bad.
CREWKEEP_HEALTH_TIMEOUT_SECONDS = env.float("CREWKEEP_HEALTH_TIMEOUT_SECONDS", 10, least=0.1)
# A run or a log entry that has waited longer than this makes its check bad.
CREWKEEP_HEALTH_BACKLOG_SECONDS = env.float("CREWKEEP_HEALTH_BACKLOG_SECONDS", 300)
# How long health samples and the records of scheduled jobs are kept.
CREWKEEP_HEALTH_RETENTION_DAYS = env.int("CREWKEEP_HEALTH_RETENTION_DAYS", 30, least=1)
