"""Every call that goes up the layers, or that is made by a name in a row. Each is imported when it is first needed."""

# The function that does each kind of job, given its lease.
JOB_PERFORMERS = {
    "pipelines.Run": "pipelines.attempts.perform",
    "pipelines.ApprovalMail": "pipelines.runs.approvals.send_mail_to_approver",
    "pipelines.TraceExport": "pipelines.runs.telemetry.export",
    "learning.Learning": "pipelines.learning.extraction.perform",
    "knowledge.Ingestion": "memory.knowledge.ingestion.perform",
    "knowledge.Reindex": "memory.knowledge.indexing.perform",
    "memory.Indexing": "memory.recall.embeddings.perform",
    "webhooks.Delivery": "project.webhooks.perform",
    "archive.Forgetting": "archive.forgetting.jobs.perform",
    "project.MaintenanceRun": "project.schedule.maintenance.perform",
}

# The messages that have left SQL, as `memory.archived.Archive` describes them.
MESSAGE_ARCHIVE = "archive.cold.recall.ColdMessages"

# What `memory.facts.forgetting.forget` calls. Forgetting reaches runs, files and the archive too.
FORGET_FUNCTION = "archive.forgetting.jobs.forget"
