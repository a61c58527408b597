"""The functions that a lower package calls in a higher one, which it may not import.

Each is named here by its dotted path, and is imported when it is first needed. The scheduled jobs have a list of their
own, in `project.schedule.routines`.
"""

# For each model of a job, the function that a worker calls with the job's lease.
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

# The class that reads archived messages for `memory`. Its interface is `memory.archived.Archive`.
MESSAGE_ARCHIVE = "archive.cold.recall.ColdMessages"

# What `memory.facts.forgetting.forget` calls. Forgetting reaches runs, files and the archive too.
FORGET_FUNCTION = "archive.forgetting.jobs.forget"
