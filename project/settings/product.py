"""How Crewkeep behaves: its limits, its tuning, and how long it keeps things."""

from project.settings.environment import at_least, env

# Runs
# ----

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
# The largest file that a run may store, in megabytes.
CREWKEEP_MAX_ARTIFACT_MB = env.int("CREWKEEP_MAX_ARTIFACT_MB", 100, least=1)

# Jobs and workers
# ----------------

# A job whose worker has been silent this long is given to another.
CREWKEEP_LEASE_SECONDS = env.float("CREWKEEP_LEASE_SECONDS", 30, least=1)
# A job fails once it has lost its worker this many times.
CREWKEEP_MAX_ATTEMPTS = env.int("CREWKEEP_MAX_ATTEMPTS", 3, least=1)
# How many runs a worker, or `serve`, does at once.
CREWKEEP_CREWS_CONCURRENCY = env.int("CREWKEEP_CREWS_CONCURRENCY", 4, least=1)
# The same for ingestion, indexing, learning and the daily jobs.
CREWKEEP_BACKGROUND_CONCURRENCY = env.int("CREWKEEP_BACKGROUND_CONCURRENCY", 2, least=1)

# The policy assistant
# --------------------

# The longest question that `ask` takes, in characters.
CREWKEEP_MAX_QUESTION_CHARS = env.int("CREWKEEP_MAX_QUESTION_CHARS", 4000, least=1)
# How many clauses a model is given at most at first, and by each search of its own.
CREWKEEP_ANSWER_CLAUSES = env.int("CREWKEEP_ANSWER_CLAUSES", 6, least=1)

# Documents
# ---------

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

# Conversations
# -------------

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

# Facts and core blocks
# ---------------------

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

# Recall
# ------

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

# Distillation
# ------------

# Distillation retires an unimportant fact that was neither stated nor recalled for this many days.
CREWKEEP_DISTILL_UNUSED_DAYS = env.int("CREWKEEP_DISTILL_UNUSED_DAYS", 180, least=1)
# A fact is unimportant to distillation when its importance is below this.
CREWKEEP_DISTILL_IMPORTANCE = env.float("CREWKEEP_DISTILL_IMPORTANCE", 0.4, least=0)

# Retention, the archive and backups
# ----------------------------------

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

# Health checks and alerts
# ------------------------

# Who is told when a check turns bad or recovers.
CREWKEEP_ALERT_EMAILS = env.list("CREWKEEP_ALERT_EMAILS", [])
CREWKEEP_ALERT_WEBHOOK_URL = env.str("CREWKEEP_ALERT_WEBHOOK_URL")
# A check that takes longer than this is bad.
CREWKEEP_HEALTH_TIMEOUT_SECONDS = env.float("CREWKEEP_HEALTH_TIMEOUT_SECONDS", 10, least=0.1)
# A run or a log entry that has waited longer than this makes its check bad.
CREWKEEP_HEALTH_BACKLOG_SECONDS = env.float("CREWKEEP_HEALTH_BACKLOG_SECONDS", 300)
# How long health samples and the records of scheduled jobs are kept.
CREWKEEP_HEALTH_RETENTION_DAYS = env.int("CREWKEEP_HEALTH_RETENTION_DAYS", 30, least=1)
