"""Checks a source before it is registered."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

from crewai import Crew

from memory.errors import InvalidInput
from pipelines.engine.default_model import ConfiguredModel, MissingModel
from pipelines.engine.definition import models_of, placeholders, task_names
from pipelines.engine.loading import build, is_python
from pipelines.llm.keys import protect_environment


@dataclass(frozen=True)
class Inspection:
    source: str
    tasks: tuple[str, ...]
    required_inputs: tuple[str, ...]
    warnings: tuple[str, ...]


def inspect_source(source: str) -> Inspection:
    protect_environment()
    try:
        source = absolute(source)
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidInput(f"Cannot find the crew in {source[:200]}: {error}") from None
    built = build(source)
    crew = built.crew
    # A callback may add inputs, so what is missing is known only when the crew starts.
    needed = [] if crew.before_kickoff_callbacks else placeholders(crew)
    # Each reason ends in the same advice, so the fullest says it all.
    missing_models = {llm.reason for llm in models_of(crew) if isinstance(llm, MissingModel)}
    return Inspection(
        source=source,
        tasks=tuple(task_names(crew)),
        required_inputs=tuple(name for name in needed if name not in built.default_inputs),
        warnings=(*sorted(missing_models, key=len)[-1:], *substitutions(crew), *unread_env_file(source)),
    )


def absolute(source: str) -> str:
    """The source as a worker will find it, whatever its working folder."""
    if not is_python(source):
        return str(Path(source).expanduser().resolve())
    place, _, name = source.rpartition(":")
    file = Path(place).expanduser() if place.endswith(".py") else local_file(place)
    return f"{file.resolve()}:{name}" if file else source


def local_file(module: str) -> Path | None:
    """The file of a module that is in the working folder or its `src`, and is not installed."""
    parts = module.split(".")
    if not all(map(str.isidentifier, parts)):
        return None
    installed = importlib.util.find_spec(parts[0])
    if installed and installed.origin and "site-packages" in installed.origin:
        return None
    places = [Path(folder, *parts) for folder in (".", "src")]
    files = [file for place in places for file in (place.with_suffix(".py"), place / "__init__.py")]
    return next(filter(Path.is_file, files), None)


def unread_env_file(source: str) -> list[str]:
    """`crewai run` reads the project's own file. A worker runs many crews, and has one environment for them all."""
    place = Path(source.rpartition(":")[0] if is_python(source) else source)
    project = next((folder for folder in (place, *place.parents) if (folder / "pyproject.toml").is_file()), place)
    if not (place.is_absolute() and (project / ".env").is_file()):
        return []
    return [f"Workers do not read {project / '.env'}. Put the keys that the crew needs in Crewkeep's environment."]


def substitutions(crew: Crew) -> list[str]:
    return sorted(
        {
            f"There is no OPENAI_API_KEY for {llm.stands_in_for}, so the configured model, {llm.model}, stands in."
            for llm in models_of(crew)
            if isinstance(llm, ConfiguredModel) and llm.stands_in_for
        }
    )
