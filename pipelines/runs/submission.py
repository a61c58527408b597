"""Starting and finding runs."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from memory import provenance
from memory.errors import Conflict, InvalidInput, NotFound, TooLarge
from memory.jobs import enqueue
from memory.models import Conversation
from memory.users import OPERATOR, Reader
from memory.version import VERSION
from pipelines.models import Run
from pipelines.runs.crews import find_crew, missing_inputs_error
from pipelines.runs.inputs import clean_budget, clean_inputs, clean_time_limit
from pipelines.runs.readings import record_reading

# The input in which a follow-up crew gets the output of the run before it.
PREVIOUS_OUTPUT = "previous_output"
MAX_KEY_LENGTH = 200
MAX_FOLLOW_UPS = 20
MAX_LIST_LENGTH = 1000


def submit(
    *,
    crew: str,
    user: User,
    inputs: Mapping[str, Any],
    conversation: Conversation | None = None,
    key: str = "",
    max_tokens: int | None = None,
    deadline_seconds: float | None = None,
    follow_ups: Sequence[str] = (),
    origin: Run.Origin = Run.Origin.REQUEST,
    parent: Run | None = None,
) -> Run:
    """Queue a run, or return the one that this user submitted with this key. A limit of 0 is no limit."""
    inputs = clean_inputs(inputs)
    if earlier := run_with_key(user=user, key=key, crew=crew, inputs=inputs):
        return earlier
    check_crews(crew, follow_ups, given=set(inputs))
    if conversation and conversation.user_id != user.pk:
        raise NotFound("There is no such conversation.")
    time_limit = clean_time_limit(deadline_seconds)
    run = Run(
        crew=crew,
        user=user,
        inputs=inputs,
        conversation=conversation,
        key=key,
        max_tokens=clean_budget(max_tokens),
        time_limit=time_limit,
        follow_ups=list(follow_ups),
        origin=origin,
        parent=parent,
        version=VERSION,
        links=parent.links if parent else Run.Links.RECORDED,
    )
    try:
        with transaction.atomic():
            run.save(force_insert=True)
            if parent:
                record_reading(run, [provenance.run(parent.pk)])
            enqueue(run)
    except IntegrityError:
        if winner := run_with_key(user=user, key=key, crew=crew, inputs=inputs):
            return winner
        raise
    return run


@transaction.atomic
def submit_each(*, inputs: Sequence[Any], key: str = "", **options: Any) -> list[Run]:
    """One run for each set of inputs, as `kickoff_for_each` makes them. If one is refused, none is queued."""
    if not inputs:
        raise InvalidInput("The list of inputs is empty.")
    if len(inputs) > MAX_LIST_LENGTH:
        raise TooLarge(f"A list has at most {MAX_LIST_LENGTH:,} sets of inputs.")
    runs = []
    for number, each in enumerate(inputs, 1):
        try:
            runs.append(submit(inputs=each, key=key and f"{key}#{number}", **options))
        except InvalidInput as error:
            raise type(error)(f"Item {number} of the list: {error}") from None
    return runs


def run_with_key(*, user: User, key: str, crew: str, inputs: Mapping[str, Any]) -> Run | None:
    """The run to join. A caller may leave the inputs out, but a key never stands for two different requests."""
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise InvalidInput(f"A key has at most {MAX_KEY_LENGTH} printable characters.")
    run = Run.objects.filter(user=user, key=key).first() if key else None
    if run and (run.crew != crew or (inputs and run.inputs != inputs)):
        raise Conflict(f"The key {key!r} belongs to run {run.pk}, which has another crew or other inputs.")
    return run


def check_crews(crew: str, follow_ups: Sequence[str], *, given: set[str]) -> None:
    if not (isinstance(follow_ups, list | tuple) and all(isinstance(name, str) for name in follow_ups)):
        raise InvalidInput("The follow-up crews must be a list of names.")
    if len(follow_ups) > MAX_FOLLOW_UPS:
        raise TooLarge(f"A run can have at most {MAX_FOLLOW_UPS} follow-up crews.")
    for found in map(find_crew, [crew, *follow_ups]):
        if missing := [name for name in found.required_inputs if name not in given]:
            raise missing_inputs_error(found.source, missing)
        given = given | {PREVIOUS_OUTPUT}


def visible_runs(*, user: Reader) -> QuerySet[Run]:
    """Newest first. The operator sees everybody's."""
    runs = Run.objects.select_related("user").order_by("-created_at")
    return runs if user is OPERATOR else runs.filter(user=user)


def find_run(run_id: UUID | str, *, user: Reader) -> Run:
    try:
        return visible_runs(user=user).get(pk=UUID(str(run_id).strip()))
    except (ValueError, Run.DoesNotExist):
        raise NotFound(f"There is no run {str(run_id)[:40]!r}. `crewkeep runs list` shows the ids.") from None
