"""Chains of crews, each started with the output of the one before."""

from memory.errors import CrewkeepError
from pipelines.models import Run
from pipelines.runs.submission import PREVIOUS_OUTPUT, submit


def start_follow_up(run: Run) -> None:
    """Call this in the transaction that finishes the run, so that the next one starts exactly once."""
    if not run.follow_ups:
        return
    crew, *rest = run.follow_ups
    try:
        child = submit(
            crew=crew,
            user=run.user,
            inputs=run.inputs | {PREVIOUS_OUTPUT: run.output},
            conversation=run.conversation,
            max_tokens=run.max_tokens or 0,
            deadline_seconds=run.time_limit.total_seconds() if run.time_limit else 0,
            follow_ups=rest,
            origin=Run.Origin.FOLLOW_UP,
            parent=run,
        )
    except CrewkeepError as error:
        # This run's own work is done and paid for, so it still succeeds.
        run.note("follow_up_refused", str(error))
    else:
        run.note("follow_up_started", str(child))
