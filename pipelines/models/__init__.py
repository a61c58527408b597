from pipelines.models.carried import FlowState, KnowledgeVector
from pipelines.models.crews import Crew
from pipelines.models.journal import Call, Checkpoint
from pipelines.models.outgoing import ApprovalMail, TraceExport
from pipelines.models.runs import Approval, Event, Reading, Run, Update, Usage
from pipelines.models.usage import CrewUsage

__all__ = [
    "Approval",
    "ApprovalMail",
    "Call",
    "Checkpoint",
    "Crew",
    "CrewUsage",
    "Event",
    "FlowState",
    "KnowledgeVector",
    "Reading",
    "Run",
    "TraceExport",
    "Update",
    "Usage",
]
