"""The register of crews."""

import re

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs.job import UNFINISHED
from pipelines.models import Crew, Run
from pipelines.runs.builtin import BUILTINS

NAME = re.compile(r"\w[\w.-]{0,99}")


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
