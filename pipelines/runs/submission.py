"""Starting and finding runs, and checking what a person gives one: its inputs, token budget and time limit."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from memory import provenance
from memory.errors import Conflict, CrewkeepError, InvalidInput, NotFound, TooLarge
from memory.jobs.job import enqueue
from memory.models import Conversation
from memory.text import storable_json
from memory.users import OPERATOR, Reader
from memory.version import VERSION
from pipelines.models import Run
from pipelines.runs.crews import find_crew, missing_inputs_error
from pipelines.runs.readings import record_reading

MAX_INPUT_DEPTH = 32
DEFAULT_DEADLINE_SECONDS = 6 * 3600
MAX_DEADLINE_SECONDS = 366 * 24 * 3600
MAX_TOKENS = 10**15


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


def start_follow_up(run: Run) -> None:
    """Start the next crew of a chain, with this run's output.

    Call this in the transaction that finishes the run, so that the next one starts exactly once.
    """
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


def run_with_key(*, user: User, key: str, crew: str, inputs: Mapping[str, Any]) -> Run | None:
    """The run to join. A caller may leave the inputs out, but a key never stands for two different requests."""
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise InvalidInput(f"A key has at most {MAX_KEY_LENGTH} printable characters.")
    run = Run.objects.filter(user=user, key=key).first() if key else None
    if run and (run.crew != crew or (inputs and run.inputs != inputs)):
        raise Conflict(f"The key {key!r} belongs to run {run.pk}, which has another crew or other inputs.")
    return run


def visible_runs(*, user: Reader) -> QuerySet[Run]:
    """Newest first. The operator sees everybody's."""
    runs = Run.objects.select_related("user").order_by("-created_at")
    return runs if user is OPERATOR else runs.filter(user=user)


def find_run(run_id: UUID | str, *, user: Reader) -> Run:
    try:
        return visible_runs(user=user).get(pk=UUID(str(run_id).strip()))
    except (ValueError, Run.DoesNotExist):
        raise NotFound(f"There is no run {str(run_id)[:40]!r}. `crewkeep runs list` shows the ids.") from None


def check_crews(crew: str, follow_ups: Sequence[str], *, given: set[str]) -> None:
    if not (isinstance(follow_ups, list | tuple) and all(isinstance(name, str) for name in follow_ups)):
        raise InvalidInput("The follow-up crews must be a list of names.")
    if len(follow_ups) > MAX_FOLLOW_UPS:
        raise TooLarge(f"A run can have at most {MAX_FOLLOW_UPS} follow-up crews.")
    for found in map(find_crew, [crew, *follow_ups]):
        if missing := [name for name in found.required_inputs if name not in given]:
            raise missing_inputs_error(found.source, missing)
        given = given | {PREVIOUS_OUTPUT}


def clean_inputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise InvalidInput("The inputs must be a JSON object of names and values.")
    if _is_deeper(inputs, MAX_INPUT_DEPTH):
        raise TooLarge(f"The inputs are nested more than {MAX_INPUT_DEPTH} levels deep.")
    cleaned = storable_json(dict(inputs))
    try:
        size = len(json.dumps(cleaned, ensure_ascii=False))
    except TypeError as error:
        raise InvalidInput(f"The inputs must be JSON values: {error}.") from None
    limit = settings.CREWKEEP_MAX_INPUT_CHARS
    if size > limit:
        raise TooLarge(f"The inputs have {size:,} characters, and CREWKEEP_MAX_INPUT_CHARS allows {limit:,}.")
    return cleaned


def clean_budget(tokens: int | None) -> int | None:
    tokens = settings.CREWKEEP_RUN_MAX_TOKENS if tokens is None else tokens
    if not (isinstance(tokens, int) and 0 <= tokens <= MAX_TOKENS):
        raise InvalidInput("A token budget is a whole number of tokens, or 0 for no limit.")
    return tokens or None


def clean_time_limit(seconds: float | None) -> timedelta | None:
    choices = (seconds, settings.CREWKEEP_RUN_DEADLINE_SECONDS, DEFAULT_DEADLINE_SECONDS)
    seconds = next(choice for choice in choices if choice is not None)
    if not (isinstance(seconds, int | float) and 0 <= seconds <= MAX_DEADLINE_SECONDS):
        raise InvalidInput("A deadline is a number of seconds, up to a year, or 0 for no limit.")
    return timedelta(seconds=seconds) or None


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    items = value.values() if isinstance(value, Mapping) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)
