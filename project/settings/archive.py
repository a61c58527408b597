"""How long data stays in each tier, and how many backups are kept."""

from project.settings.environment import env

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
