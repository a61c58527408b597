"""Runs a source's code under the journal, and makes a result of what it did."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from memory.database import OUTAGES
from memory.errors import CrewkeepError
from pipelines.engine.flows.values import data_of, text_of
from pipelines.engine.processes.relay import PipeRelay
from pipelines.engine.program import Program
from pipelines.engine.projects.loading import explain, launch, load_failure, take_charge
from pipelines.engine.results import CrewFailed, CrewResult
from pipelines.execution import Execution
from pipelines.journal.calls import as_stored
from pipelines.journal.scopes import Scope


def run_source(execution: Execution, source: str, inputs: Mapping[str, Any], relay: PipeRelay) -> CrewResult:
    """Build the crew or Flow and run it, replaying whatever earlier attempts stored."""
    program, journal = Program(source, dict(inputs)), execution.journal
    try:
        with journal.scope.enter("crew", relay=relay, is_own_code=True) as scope:
            return relay.serve(partial(run_program, program, scope))
    except CrewFailed:
        # Planning comes before any task, so its calls have none.
        for task in program.failed or [""]:
            relay.ask(partial(journal.discard_dead_end, task))
        raise


def run_program(program: Program, scope: Scope) -> CrewResult:
    take_charge(program)
    try:
        returned = launch(program)
    except SystemExit as stop:
        if stop.code or not program.has_started:
            raise failure(program, stop) from None
        returned = None
    except Exception as error:
        raise failure(program, error) from None
    scope.refuse_if_stopping()
    # A script that prints its crew's error and goes on has still failed.
    if returned is None and program.error:
        raise failure(program, program.error)
    result = program.result if returned is None else returned
    return CrewResult(as_stored(text_of(result)), as_stored(data_of(result)), program.has_memory)


def failure(program: Program, error: BaseException) -> Exception:
    if isinstance(error, OUTAGES) or (isinstance(error, CrewkeepError) and program.has_started):
        return error
    if not program.has_started:
        return load_failure(program.source, error)
    where = "".join(f" in the {kind} {name}" for name, kind in list(program.failed.items())[:1])
    return CrewFailed(f"The crew failed{where}: {explain(error, program.source)}")
