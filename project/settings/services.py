"""The outside systems. Each one that is unset is replaced by its embedded form."""

from typing import Any
from urllib.parse import parse_qsl, urlencode

from environ import Env

from project.settings.environment import env, home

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
