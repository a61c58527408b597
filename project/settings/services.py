"""The outside systems. Each one that is unset is replaced by its embedded form."""

from typing import Any

from environ import Env

from project.settings.environment import env, home

SQLITE = "django.db.backends.sqlite3"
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
    config = Env.db_url_config(url)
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

CREWKEEP_REDIS_URL = env.str("CREWKEEP_REDIS_URL")
CREWKEEP_CHROMA_URL = env.str("CREWKEEP_CHROMA_URL")

CREWKEEP_S3_BUCKET = env.str("CREWKEEP_S3_BUCKET")
CREWKEEP_S3_ENDPOINT_URL = env.str("CREWKEEP_S3_ENDPOINT_URL")
# Self-hosted servers want "path". Aliyun OSS and Tencent COS want "virtual".
CREWKEEP_S3_ADDRESSING_STYLE = env.str("CREWKEEP_S3_ADDRESSING_STYLE", "path" if CREWKEEP_S3_ENDPOINT_URL else "auto")
# Server-side encryption: "AES256", or "aws:kms" with an optional key.
CREWKEEP_S3_ENCRYPTION = env.str("CREWKEEP_S3_ENCRYPTION")
CREWKEEP_S3_KMS_KEY_ID = env.str("CREWKEEP_S3_KMS_KEY_ID")
CREWKEEP_S3_TIMEOUT_SECONDS = env.float("CREWKEEP_S3_TIMEOUT_SECONDS", 15, least=0.1)
MEDIA_ROOT = home / "files"
STORAGES = {
    "default": {"BACKEND": "memory.storage.bucket.Bucket" if CREWKEEP_S3_BUCKET else "memory.storage.folder.Folder"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

CREWKEEP_LLM_MODEL = env.str("CREWKEEP_LLM_MODEL")
CREWKEEP_LLM_BASE_URL = env.str("CREWKEEP_LLM_BASE_URL")
CREWKEEP_LLM_API_KEY = env.str("CREWKEEP_LLM_API_KEY")
