from pipelines.models.crews import Crew
from pipelines.models.journal import Call, Checkpoint, FlowState, KnowledgeVector
from pipelines.models.runs import Approval, ApprovalMail, CrewUsage, Event, Reading, Run, TraceExport, Update, Usage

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
