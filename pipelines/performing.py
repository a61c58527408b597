"""What a worker does with a run that it has claimed."""

from django.utils.module_loading import import_string

from memory.jobs import Lease
from memory.search.embedders import embedding_each_query_once
from pipelines.engine.attempts import run_crew
from pipelines.engine.processes.process import ProcessDied
from pipelines.execution import executing
from pipelines.journal.limits import HandBack
from pipelines.models import Run
from pipelines.runs.approvals import ApprovalNeeded, pause_for
from pipelines.runs.builtin import BUILTINS


def perform(lease: Lease[Run]) -> None:
    builtin = BUILTINS.get(lease.job.crew)
    drive = import_string(builtin.driver) if builtin and builtin.driver else run_crew
    try:
        with executing(lease) as execution, embedding_each_query_once():
            drive(execution)
    except HandBack:
        lease.hand_back()
    except ProcessDied as death:
        lease.lose(str(death))
    except ApprovalNeeded as needed:
        pause_for(lease, *needed.args)
