"""The admin. It is in the top package because most pages span several: a transcript is in SQL and the archive."""

from project.admin import (  # noqa: F401
    archives,
    conversations,
    crews,
    documents,
    entities,
    facts,
    feedback,
    jobs,
    memory,
    people,
    runs,
    schedules,
    uploads,
    webhooks,
)
