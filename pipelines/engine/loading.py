"""Builds a crew from its source: a JSON project's folder, `FILE.py:ATTR` or `MODULE:ATTR`."""

import importlib
import re
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from crewai import Crew
from crewai.hooks.dispatch import _global_hooks
from crewai.project.crew_loader import load_crew
from crewai.project.json_loader import find_crew_json_file
from crewai.utilities import llm_utils

import pipelines.engine.memory  # so that `memory=True` opens no LanceDB
import pipelines.engine.patches  # noqa: F401
from memory.errors import CrewkeepError, InvalidInput
from pipelines.engine import imports
from pipelines.engine.definition import agents_of
from pipelines.engine.patching import managed
from pipelines.llm.keys import redact
from pipelines.llm.retries import causes

# It warns of its own checkpoints, which are off. Callbacks do work here.
warnings.filterwarnings("ignore", message=".*cannot be (saved in a checkpoint|JSON-serialized)")

# Pydantic quotes the values that it refused, and a definition's values may include a key.
PYDANTIC_DETAIL = re.compile(r" \[type=\w+, input_value=.*input_type=\w+\](\s+For further information visit \S+)?")
KINDS = "Give a CrewAI JSON project's folder, FILE.py:NAME or MODULE:NAME."


@dataclass(frozen=True)
class Built:
    crew: Crew
    default_inputs: dict[str, Any]
    hooks: dict[Any, list[Any]]


def build(source: str) -> Built:
    """A crew that shares no agent or task with any other run."""
    try:
        with managed(), imports.lock:
            built = build_from_python(source) if is_python(source) else build_from_json(Path(source))
            make_unattended(built.crew)
    except CrewkeepError as error:
        raise InvalidInput(f"Cannot load the crew in {source}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"Cannot load the crew in {source}: {explain(error)}") from None
    if not built.crew.tasks:
        raise InvalidInput(f"The crew in {source} has no tasks.")
    return built


def is_python(source: str) -> bool:
    return ":" in source and source.rpartition(":")[2].isidentifier() and not Path(source).exists()


def build_from_json(path: Path) -> Built:
    if path.suffix == ".py":
        raise InvalidInput(f"name the class or function too, as in {path.name}:NAME.")
    file = path if path.suffix in (".json", ".jsonc") and path.is_file() else find_crew_json_file(path)
    if file is None:
        found = "has no crew.jsonc or crew.json" if path.is_dir() else "is not a folder"
        raise InvalidInput(f"it {found}. {KINDS}")
    with imports.importing_from(file.parent):
        crew, inputs = load_crew(file)
    return Built(crew, inputs, {})


def build_from_python(source: str) -> Built:
    place, _, name = source.rpartition(":")
    if not place.endswith(".py"):
        return build_from_module(importlib.import_module(place), name)
    if not Path(place).is_file():
        raise InvalidInput("there is no such file.")
    root, module_name = imports.locate(Path(place))
    with imports.importing_from(root):
        return build_from_module(imports.import_file(Path(place), module_name), name)


def build_from_module(module: Any, name: str) -> Built:
    if not hasattr(module, name):
        raise InvalidInput(f"{module.__file__} defines no {name}.")
    started = datetime.now()  # noqa: DTZ005 (CrewAI's own times are naive)
    with captured_hooks() as hooks:
        crew = crew_from(getattr(module, name))
    if not isinstance(crew, Crew):
        raise InvalidInput(f"{name} must be a @CrewBase class or return a Crew, and it gave {type(crew).__name__}.")
    # Agents and tasks made at import time would carry one user's inputs and outputs into another's run.
    if any(part.fingerprint.created_at < started for part in (*agents_of(crew), *crew.tasks)):
        crew = crew.copy()
    return Built(crew, {}, hooks)


def crew_from(target: Any) -> Any:
    if not getattr(target, "is_crew_class", False):
        return target() if callable(target) else target
    # The @crew method may have any name, and CrewAI leaves no mark on it but the function that wraps it.
    for name, method in vars(target).items():
        wrapper = getattr(getattr(method, "__wrapped__", None), "__code__", None)
        if wrapper and wrapper.co_qualname.startswith("crew.<locals>"):
            return getattr(target(), name)()
    return target().crew()


@contextmanager
def captured_hooks() -> Iterator[dict[Any, list[Any]]]:
    """Each instance of a @CrewBase class adds its hooks for the whole process. Take them back, for its run alone."""
    before = {point: len(hooks) for point, hooks in _global_hooks.items()}
    captured: dict[Any, list[Any]] = {}
    try:
        yield captured
    finally:
        for point, hooks in _global_hooks.items():
            captured[point] = hooks[before[point] :]
            del hooks[before[point] :]


def make_unattended(crew: Crew) -> None:
    """Turn off what prints, streams, or writes a run's data elsewhere. CrewAI's checkpoints hold API keys."""
    crew.verbose = crew._logger.verbose = crew.stream = crew.tracing = False
    crew.checkpoint = crew.output_log_file = None
    for agent in agents_of(crew):
        agent.verbose = agent._logger.verbose = False
        agent.checkpoint = None
    if crew.manager_llm:
        crew.manager_llm = llm_utils.create_llm(crew.manager_llm)
    if crew.planning:
        crew.planning_llm = llm_utils.create_llm(crew.planning_llm)


def explain(error: BaseException) -> str:
    """The error, with its first cause and the last line of the crew's own code that led to it."""
    chain = list(causes(error))
    texts = [f"{type(error).__name__}: {error}"]
    if str(chain[-1]) not in texts[0]:
        texts.append(f"({type(chain[-1]).__name__}: {chain[-1]})")
    frames = [frame for cause in chain for frame in traceback.extract_tb(cause.__traceback__)]
    if own := [frame for frame in frames if any(map(Path(frame.filename).is_relative_to, list(imports.imported)))]:
        texts.append(f"[{own[-1].filename}, line {own[-1].lineno}]")
    return redact(PYDANTIC_DETAIL.sub("", " ".join(texts)))
