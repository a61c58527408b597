"""One attempt at a user's crew, on the worker's side."""

from functools import partial

from memory.jobs.connections import without_connection
from pipelines.engine.processes.process import run_process
from pipelines.engine.projects.dependencies import installed
from pipelines.engine.projects.layout import Project
from pipelines.engine.projects.workspace import workspace_for
from pipelines.engine.results import CrewResult
from pipelines.execution import Execution
from pipelines.journal.scopes import check_may_go_on
from pipelines.learning.extraction import learn_from_run
from pipelines.llm.keys import protecting
from pipelines.runs.crews import find_crew


def run_crew(execution: Execution) -> None:
    run, lease = execution.run, execution.lease
    crew = find_crew(run.crew)
    project = Project.of(crew.source)
    with (
        protecting(project.environment),
        workspace_for(project, run.pk) as workspace,
        run_process(workspace, watch=partial(check_may_go_on, lease)) as process,
    ):
        with execution.off_the_clock():
            with without_connection():
                path = [*project.path, *installed(project, crew.packages)]
            workspace.put_back(run)
            process.wait_until_started()
        execution.journal.keep_files = partial(workspace.keep_files, lease)
        result: CrewResult = process.perform(crew.source, run.inputs, path, execution)
        workspace.keep_files(lease)
        with execution.finishing(result.output, data=result.data):
            if result.has_memory:
                learn_from_run(run=run, output=result.output)
