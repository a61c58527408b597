"""What a worker does with a run that it has claimed."""

from memory.jobs.lease import Lease
from memory.search.embedders import embedding_each_query_once
from pipelines.assistant.answering import answer
from pipelines.engine.processes.process import ProcessDied
from pipelines.engine.runner import run_crew
from pipelines.execution import executing
from pipelines.journal.scopes import HandBack
from pipelines.models import Run
from pipelines.runs.approvals import ApprovalNeeded, pause_for
from pipelines.runs.crews import ASSISTANT


def perform(lease: Lease[Run]) -> None:
    drive = answer if lease.job.crew == ASSISTANT else run_crew
    try:
        with executing(lease) as execution, embedding_each_query_once():
            drive(execution)
    except HandBack:
        lease.hand_back()
    except ProcessDied as death:
        lease.lose(str(death))
    except ApprovalNeeded as needed:
        pause_for(lease, *needed.args)
