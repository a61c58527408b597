from pipelines.models.carried import FlowState, KnowledgeVector
from pipelines.models.crews import Crew
from pipelines.models.journal import Call, Checkpoint
from pipelines.models.runs import Approval, Event, Reading, Run, Usage

__all__ = ["Approval", "Call", "Checkpoint", "Crew", "Event", "FlowState", "KnowledgeVector", "Reading", "Run", "Usage"]
