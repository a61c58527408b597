"""What a worker does with a run that it has claimed."""

from django.utils.module_loading import import_string

from memory.jobs import Lease
from memory.search.embedders import embedding_each_query_once
from pipelines.execution import executing
from pipelines.journal.limits import HandBack, missed_deadline
from pipelines.models import Run
from pipelines.runs.approvals import ApprovalNeeded, pause_for
from pipelines.runs.builtin import BUILTINS

# Named by path, so that a run which needs no crew does not import CrewAI.
PLAIN_DRIVER = "pipelines.engine.kickoff.run_crew"


def perform(lease: Lease[Run]) -> None:
    if missed := missed_deadline(lease.job):
        raise missed
    builtin = BUILTINS.get(lease.job.crew)
    drive = import_string(builtin.driver if builtin and builtin.driver else PLAIN_DRIVER)
    try:
        with executing(lease) as execution, embedding_each_query_once():
            drive(execution)
    except HandBack:
        lease.hand_back()
    except ApprovalNeeded as needed:
        pause_for(lease, needed.approval)
