"""The states that Flows with `@persist` keep from one run to the next."""

from typing import Any

from django.utils import timezone

from memory import provenance
from pipelines.execution import current
from pipelines.journal.scopes import digest
from pipelines.models import FlowState


def save_state(state_id: str, state: Any) -> None:
    execution = current()
    with execution.journal.writing():
        execution.run.flow_states.update_or_create(
            key=digest(state_id), defaults={"state": state, "saved_at": timezone.now()}
        )


def load_state(state_id: str) -> Any:
    """Ids are often plain words, so each user has their own, for each crew."""
    run = current().run
    states = FlowState.objects.filter(key=digest(state_id), run__user=run.user_id, run__crew=run.crew)
    if (newest := states.order_by("saved_at").last()) is None:
        return None
    provenance.seen([provenance.run(newest.run_id)])
    return newest.state
