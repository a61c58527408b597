"""The web process, e-mail, health checks and alerts."""

import json
import os
from typing import Any

from environ import Env

from project.settings.environment import at_least, env

# MERGED project.settings.product: How long data stays in each tier, and how many backups are kept.


# The days for which a message stays in SQL, counted from when it was stored there. 0 is allowed.
CREWKEEP_CHAT_RETENTION_DAYS = env.int("CREWKEEP_CHAT_RETENTION_DAYS", 90)
# The days after which a finished run's journal and agent traces move to the archive. 0 is allowed.
CREWKEEP_RUN_RETENTION_DAYS = env.int("CREWKEEP_RUN_RETENTION_DAYS", 7)
# The age in days at which archived data is deleted. 0 keeps it for ever.
CREWKEEP_ARCHIVE_RETENTION_DAYS = env.int("CREWKEEP_ARCHIVE_RETENTION_DAYS", 0)
# The most messages or journals in one archive object.
CREWKEEP_ARCHIVE_BATCH_SIZE = env.int("CREWKEEP_ARCHIVE_BATCH_SIZE", 5000, least=1)
# How long a command waits for other work on the archive to end.
CREWKEEP_ARCHIVE_WAIT_SECONDS = env.float("CREWKEEP_ARCHIVE_WAIT_SECONDS", 600)
# The days for which finished background jobs, such as uploads and learning, stay listed.
CREWKEEP_JOB_RETENTION_DAYS = env.int("CREWKEEP_JOB_RETENTION_DAYS", 30)
# How many database backups are kept.
CREWKEEP_BACKUP_COUNT = env.int("CREWKEEP_BACKUP_COUNT", 7, least=1)


# MERGED project.settings.product: The policy assistant and the tools that crews use.


def _json_object(text: str) -> dict[str, object]:
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError(text)
    return value


# The longest question that `ask` takes, in characters.
CREWKEEP_MAX_QUESTION_CHARS = env.int("CREWKEEP_MAX_QUESTION_CHARS", 4000, least=1)
# How many clauses a model is given at most at first, and by each search of its own.
CREWKEEP_ANSWER_CLAUSES = env.int("CREWKEEP_ANSWER_CLAUSES", 6, least=1)
# The largest file that a run may store, in megabytes.
CREWKEEP_MAX_ARTIFACT_MB = env.int("CREWKEEP_MAX_ARTIFACT_MB", 100, least=1)
# Fields that are added to every request to the configured model, such as {"enable_thinking": false}.
CREWKEEP_LLM_EXTRA_BODY: dict[str, object] = env.read("CREWKEEP_LLM_EXTRA_BODY", {}, _json_object, "a JSON object")


# MERGED project.settings.product: Conversations, the chat log and what is learned from them.


# The longest message that is accepted, in characters.
CREWKEEP_MAX_MESSAGE_CHARS = env.int("CREWKEEP_MAX_MESSAGE_CHARS", 100_000, least=1)
# The chat log is flushed as soon as this many entries wait in Redis.
CREWKEEP_LOG_FLUSH_ROWS = env.int("CREWKEEP_LOG_FLUSH_ROWS", 50, least=1)
# How many of a conversation's latest messages are in its hot window.
CREWKEEP_WINDOW_MESSAGES = env.int("CREWKEEP_WINDOW_MESSAGES", 20, least=1)
# How long an unused hot window stays in Redis.
CREWKEEP_WINDOW_SECONDS = env.int("CREWKEEP_WINDOW_SECONDS", 1800, least=1)
# A conversation is summarised once it has been idle for this long.
CREWKEEP_IDLE_MINUTES = env.int("CREWKEEP_IDLE_MINUTES", 30)
# The length of a summary, in words or Chinese characters.
CREWKEEP_SUMMARY_WORDS = env.int("CREWKEEP_SUMMARY_WORDS", 200, least=1)
# The most tokens that memory may add to a prompt.
CREWKEEP_CONTEXT_TOKENS = env.int("CREWKEEP_CONTEXT_TOKENS", 3000)
# Whether agents get the tools that change memory.
CREWKEEP_AGENT_WRITES = env.bool("CREWKEEP_AGENT_WRITES", True)
# Below this confidence (0 to 1), a recall searches again with queries rewritten by the model. 0 turns that off.
CREWKEEP_DEEP_RECALL_BELOW = env.float("CREWKEEP_DEEP_RECALL_BELOW", 0.4)


# MERGED project.settings.product: Embedding and policy search.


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


# MERGED project.settings.product: Long-term memory: facts, recall, core blocks and distillation.


# The longest fact, in characters.
CREWKEEP_MAX_FACT_CHARS = env.int("CREWKEEP_MAX_FACT_CHARS", 2000, least=1)
# The longest core block, in characters.
CREWKEEP_MAX_BLOCK_CHARS = env.int("CREWKEEP_MAX_BLOCK_CHARS", 1000, least=1)
# The kinds of thing that a fact may be about.
CREWKEEP_ENTITY_TYPES = env.list(
    "CREWKEEP_ENTITY_TYPES",
    default=["person", "team", "organisation", "customer", "project", "product", "place", "document", "policy"],
)
# The similarity from which a model is asked whether a new fact repeats or contradicts an old one.
CREWKEEP_CONSOLIDATION_SIMILARITY = env.float("CREWKEEP_CONSOLIDATION_SIMILARITY", 0.85, least=0)

# How much recency can add to a hit's score, as a share of its relevance.
CREWKEEP_RECALL_RECENCY_WEIGHT = env.float("CREWKEEP_RECALL_RECENCY_WEIGHT", 0.05, least=0)
# How much importance can add to a hit's score, as a share of its relevance.
CREWKEEP_RECALL_IMPORTANCE_WEIGHT = env.float("CREWKEEP_RECALL_IMPORTANCE_WEIGHT", 0.1, least=0)
# The days after which recency has halved.
CREWKEEP_RECALL_HALF_LIFE_DAYS = env.float("CREWKEEP_RECALL_HALF_LIFE_DAYS", 30, least=0.01)
# How many facts, messages and summaries a process keeps indexed, at 2 to 3 KB each.
CREWKEEP_RECALL_CACHE_ITEMS = env.int("CREWKEEP_RECALL_CACHE_ITEMS", 60_000, least=1)
# The days for which the recall log is kept.
CREWKEEP_RECALL_LOG_DAYS = env.int("CREWKEEP_RECALL_LOG_DAYS", 30, least=1)

# Distillation retires an unimportant fact that was neither stated nor recalled for this many days.
CREWKEEP_DISTILL_UNUSED_DAYS = env.int("CREWKEEP_DISTILL_UNUSED_DAYS", 180, least=1)
# A fact is unimportant to distillation when its importance is below this.
CREWKEEP_DISTILL_IMPORTANCE = env.float("CREWKEEP_DISTILL_IMPORTANCE", 0.4, least=0)


# MERGED project.settings.product: Limits on the documents that are read.


# The largest file that is read, in megabytes.
CREWKEEP_MAX_DOCUMENT_MB = env.int("CREWKEEP_MAX_DOCUMENT_MB", 100, least=1)
# The most that a PDF or an Office file may hold once it is unpacked, in megabytes.
CREWKEEP_MAX_UNPACKED_MB = env.int("CREWKEEP_MAX_UNPACKED_MB", 200, least=1)
# The most pages in a PDF.
CREWKEEP_MAX_DOCUMENT_PAGES = env.int("CREWKEEP_MAX_DOCUMENT_PAGES", 5000, least=1)
# The most lines, paragraphs or rows in one file.
CREWKEEP_MAX_DOCUMENT_LINES = env.int("CREWKEEP_MAX_DOCUMENT_LINES", 500_000, least=1)
# The most memory that reading one file may take, in megabytes.
CREWKEEP_MAX_PARSING_MB = env.int("CREWKEEP_MAX_PARSING_MB", 1500, least=1)
# The longest that reading one file may take. Each page that needs OCR starts the time again.
CREWKEEP_MAX_PARSING_SECONDS = env.float("CREWKEEP_MAX_PARSING_SECONDS", 300, least=1)


# MERGED project.settings.product: Limits and retries of runs.


# The tokens that a run may use unless it is given its own budget. 0 is no limit.
CREWKEEP_RUN_MAX_TOKENS = env.int("CREWKEEP_RUN_MAX_TOKENS", 0)
# The seconds of running time that a run may take unless it is given its own deadline. 0 is no limit.
# Unset, it is six hours, and the API lets anybody ask for more.
CREWKEEP_RUN_DEADLINE_SECONDS = env.read(
    "CREWKEEP_RUN_DEADLINE_SECONDS", None, lambda text: at_least(0, int(text)), "a whole number, 0 or more"
)
# The memory that a run's process and its children may hold, beyond what they share with other runs. 0 is no limit.
CREWKEEP_RUN_MEMORY_MB = env.int("CREWKEEP_RUN_MEMORY_MB", 2048)
# The size of a run's inputs, as JSON.
CREWKEEP_MAX_INPUT_CHARS = env.int("CREWKEEP_MAX_INPUT_CHARS", 1_000_000, least=1)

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


# MERGED project.settings.product: The web process, e-mail, health checks and alerts.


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
