"""The register of crews."""

import re
from dataclasses import dataclass

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs.job import UNFINISHED
from pipelines.models import Crew, Run
from pipelines.runs.builtin import BUILTINS

NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class Registration:
    crew: Crew
    tasks: tuple[str, ...]
    warnings: tuple[str, ...]


def add_crew(*, name: str, source: str) -> Registration:
    """Check that the source builds a crew, and register it. This runs its code: never call it for a web request."""
    # CrewAI takes seconds to import, and most callers of this module run no crew.
    from pipelines.engine.inspection import inspect_source

    if not NAME.fullmatch(name):
        raise InvalidInput("A crew's name has up to 100 letters, digits, hyphens, dots and underscores.")
    if name in BUILTINS:
        raise Conflict(f"{name!r} is a built-in crew. Choose another name.")
    found = inspect_source(source)
    crew, _ = Crew.objects.update_or_create(
        name=name, defaults={"source": found.source, "required_inputs": list(found.required_inputs)}
    )
    return Registration(crew, found.tasks, found.warnings)


def remove_crew(*, name: str) -> None:
    """Take a crew off the register. Its finished runs stay."""
    if name in BUILTINS:
        raise Conflict(f"{name!r} is a built-in crew, so it cannot be removed.")
    crew = find_crew(name)
    if Run.objects.filter(crew=name, status__in=UNFINISHED).exists():
        raise Conflict(f"The crew {name!r} has unfinished runs. Let them finish, or cancel them.")
    crew.delete()


def find_crew(name: str) -> Crew:
    """A built-in crew comes as an unsaved row."""
    if builtin := BUILTINS.get(name):
        return Crew(name=name, source=builtin.source, required_inputs=list(builtin.required_inputs))
    if NAME.fullmatch(name) and (crew := Crew.objects.filter(name=name).first()):
        return crew
    known = ", ".join(crew.name for crew in list_crews())
    raise NotFound(f"There is no crew named {name[:100]!r}. Register it with `crewkeep add_crew`. Known: {known}.")


def list_crews() -> list[Crew]:
    return [*map(find_crew, BUILTINS), *Crew.objects.all()]


def missing_inputs_error(source: str, missing: list[str]) -> InvalidInput:
    flags = " ".join(f"--input {name}=..." for name in missing)
    return InvalidInput(f"The crew in {source} needs a value for {', '.join(missing)}. Give it with {flags}")
