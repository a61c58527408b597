from pipelines.models.crews import Crew
from pipelines.models.journal import Call, Checkpoint
from pipelines.models.runs import Approval, Event, Run, Usage

__all__ = ["Approval", "Call", "Checkpoint", "Crew", "Event", "Run", "Usage"]
