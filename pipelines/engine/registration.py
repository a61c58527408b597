"""Adds a project to the register of crews, once it has been seen to load."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic

from django.contrib.auth.models import Group

from memory.errors import Conflict, InvalidInput, NotFound
from memory.text import storable
from pipelines.engine.processes.process import ProcessDied, run_process
from pipelines.engine.projects.dependencies import Progress, installed, resolve
from pipelines.engine.projects.layout import Project, absolute
from pipelines.engine.projects.workspace import workspace_for
from pipelines.engine.results import Inspection
from pipelines.models import Crew
from pipelines.runs.crews import BUILTINS, NAME

LOADING_SECONDS = 300


@dataclass(frozen=True)
class Registration:
    crew: Crew
    found: Inspection
    warnings: tuple[str, ...]


def add_crew(
    *,
    name: str,
    source: str,
    approvers: str | None = None,
    statements: Sequence[str] | None = None,
    progress: Progress = lambda _: None,
) -> Registration:
    """This runs the project's code, so never call it for a web request.

    Without `approvers`, a crew that is added again keeps its group. An empty name removes it. The same goes for
    `statements`, the inputs in which a person speaks.
    """
    if not NAME.fullmatch(name):
        raise InvalidInput("A crew's name has up to 100 letters, digits, hyphens, dots and underscores.")
    if name in BUILTINS:
        raise Conflict(f"{name!r} is a built-in crew. Choose another name.")
    fields: dict[str, object] = {} if approvers is None else {"approvers": find_group(approvers)}
    source = absolute(source)
    project = Project.of(source)
    # The template imports CrewAI while the dependencies are installed.
    with workspace_for(project, "inspection") as workspace, run_process(workspace) as process:
        resolution = resolve(project, progress)
        path = [*project.path, *installed(project, resolution.packages, progress)]
        process.watch = partial(check_patience, source, monotonic())
        try:
            process.wait_until_started()
            found: Inspection = process.perform(source, {}, path, None)
        except ProcessDied as death:
            raise InvalidInput(f"Cannot load the crew in {source}: {death}") from None
    if statements is not None:
        fields["statement_inputs"] = check_statements(statements, found)
    fields |= {"source": found.source, "required_inputs": list(found.required_inputs), "packages": resolution.packages}
    crew, _ = Crew.objects.update_or_create(name=name, defaults=fields)
    return Registration(crew, found, (*resolution.warnings, *found.warnings))


def check_statements(names: Sequence[str], found: Inspection) -> list[str]:
    known = [*found.required_inputs, *found.optional_inputs]
    for name in filter(None, names):
        # The inputs of a Flow without a typed state cannot be known.
        if known and name not in known:
            raise InvalidInput(f"The crew has no input named {name[:100]!r}. It has: {', '.join(known)}.")
    return [storable(name) for name in dict.fromkeys(names) if name]


def find_group(name: str) -> Group | None:
    group = Group.objects.filter(name=storable(name)).first()
    if name and group is None:
        known = ", ".join(Group.objects.order_by("name").values_list("name", flat=True)[:20]) or "none"
        raise NotFound(f"There is no group named {name[:150]!r}. Create it in the admin. Groups: {known}.")
    return group


def check_patience(source: str, started: float) -> None:
    if monotonic() - started > LOADING_SECONDS:
        raise InvalidInput(f"Cannot load the crew in {source}: it started no crew within {LOADING_SECONDS} s.")
