"""Starts what a source names, as its author would: a definition, a script, a class, an object or a function."""

import asyncio
import importlib
import importlib.util
import inspect
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from crewai import Agent, Crew
from crewai.core.providers.human_input import set_provider
from crewai.flow.flow import Flow
from crewai.flow.runtime import Flow as AnyFlow
from crewai.project.crew_loader import load_crew
from crewai_core.printer import set_suppress_console_output
from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

import pipelines.engine.patches  # noqa: F401
from memory.errors import CrewkeepError, InvalidInput
from pipelines.engine.definition import placeholders
from pipelines.engine.patching import is_managed
from pipelines.engine.program import Program, current_program
from pipelines.engine.projects.layout import FUNCTIONS, EntryPoint, Project, above_packages
from pipelines.engine.questions import ApprovalProvider
from pipelines.llm.keys import redact
from pipelines.llm.retries import causes
from pipelines.runs.crews import missing_inputs_error

# It warns of its own checkpoints, which are off. Callbacks do work here.
warnings.filterwarnings("ignore", message=".*cannot be (saved in a checkpoint|JSON-serialized)")

# Pydantic quotes the values that it refused, and a definition's values may include a key.
PYDANTIC_DETAIL = re.compile(r" \[type=\w+, input_value=.*input_type=\w+\](\s+For further information visit \S+)?")
OWN_PACKAGES = ("archive", "memory", "pipelines", "project")
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def take_charge(program: Program) -> None:
    """Have CrewAI work for this program, for the rest of the calling thread's life."""
    program.thread = threading.current_thread()
    current_program.set(program)
    is_managed.set(True)
    set_provider(ApprovalProvider())
    set_suppress_console_output(True)


def launch(program: Program) -> Any:
    """Return what the project's own function did, or None if the last kickoff has the result."""
    project = Project.of(program.source)
    entry = project.entry
    if entry.file and entry.is_definition:
        return start(program, *load_definition(project, entry.file))
    module = load_module(project, as_script=not entry.name)
    # A script may start its crew as it loads.
    return None if program.has_started else launch_target(program, target_in(module, entry))


def launch_target(program: Program, target: Any) -> Any:
    built = build(program, target)
    if isinstance(built, Crew | AnyFlow):
        return start(program, built, {})
    if not program.has_started and not (parameters_of(target) and built is not None):
        name, kind = getattr(target, "__name__", "it"), type(built).__name__
        raise InvalidInput(f"{name} must be a @CrewBase class or a Flow, or return or start one, and it gave {kind}.")
    # A main function may return an exit code.
    return None if built == 0 and not parameters_of(target) else built


def start(program: Program, runnable: Crew | AnyFlow[Any], defaults: dict[str, Any]) -> None:
    program.is_script, runnable.stream = False, False
    if isinstance(runnable, Crew):
        if not runnable.tasks:
            raise InvalidInput("it has no tasks.")
        # A function may have written an input into a task. Braces in it are text, and no placeholder.
        braced = {name: f"{{{name}}}" for name in placeholders(runnable)}
        defaults = {name: text for name, text in braced.items() if text in str(program.arguments)} | defaults
    runnable.kickoff(inputs=defaults | program.inputs)


def load_definition(project: Project, file: Path) -> tuple[Crew | AnyFlow[Any], dict[str, Any]]:
    if file.suffix in (".yaml", ".yml") or project.manifest.get("tool", {}).get("crewai", {}).get("type") == "flow":
        return Flow.from_declaration(path=file), {}
    return load_crew(file)


def load_module(project: Project, *, as_script: bool) -> ModuleType:
    file = project.entry.file
    if file is None:
        return importlib.import_module(project.entry.module)
    make_way_for(project)
    name = ".".join(file.relative_to(above_packages(file)).with_suffix("").parts).removesuffix(".__init__")
    package = name.rpartition(".")[0]
    # A module in a package may import its siblings as a script would. They come last, so that they hide nothing.
    sys.path.append(str(file.parent))
    if not as_script and (package or name not in sys.modules):
        return importlib.import_module(name)
    if package:
        importlib.import_module(package)
    # A file named like a module that is in use, as `email.py` would be, goes by another name.
    spec = importlib.util.spec_from_file_location("__main__" if as_script else f"crewkeep_crew_{name}", file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    module.__package__, module.__spec__ = package, None
    spec.loader.exec_module(module)
    return module


def make_way_for(project: Project) -> None:
    """A project may have a `memory.py` of its own. Crewkeep's modules are loaded by now, and do not miss the name."""
    for name in OWN_PACKAGES:
        ours = Path(getattr(sys.modules.get(name), "__file__", None) or "").parent
        for folder in project.path:
            if (folder / f"{name}.py").is_file() or (folder / name != ours and any((folder / name).glob("*.py"))):
                sys.modules.pop(name, None)


def target_in(module: ModuleType, entry: EntryPoint) -> Any:
    if not entry.name:
        return getattr(module, sole_target(module))
    if not hasattr(module, entry.name):
        raise InvalidInput(f"{module.__file__} defines no {entry.name}.")
    return getattr(module, entry.name)


def sole_target(module: ModuleType) -> str:
    """The name of what a script is about. A Flow comes before the crews that it uses."""
    everything = vars(module)
    own = {name: value for name, value in everything.items() if getattr(value, "__module__", None) == module.__name__}
    candidates: list[tuple[dict[str, Any], Callable[[Any], bool]]] = [
        (everything, lambda value: isinstance(value, AnyFlow)),
        (own, is_flow_class),
        (everything, lambda value: isinstance(value, Crew)),
        (own, is_crew_class),
        (own, lambda value: inspect.isfunction(value) and value.__name__ in FUNCTIONS and bool(parameters_of(value))),
        (own, lambda value: inspect.isfunction(value) and "Crew" in value.__code__.co_names),
        (everything, is_flow_class),
        (everything, is_crew_class),
        (own, lambda value: inspect.isfunction(value) and value.__name__ in FUNCTIONS),
    ]
    for values, fits in candidates:
        names = list({id(value): name for name, value in values.items() if fits(value)}.values())
        if len(names) == 1:
            return names[0]
        if names:
            raise InvalidInput(
                f"it has {' and '.join(names)}. Name one, as in {Path(str(module.__file__)).name}:{names[0]}."
            )
    raise InvalidInput(
        "it neither starts a crew or a Flow nor defines one. Name the class or function, as FILE.py:NAME."
    )


def is_flow_class(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, AnyFlow) and not value.__module__.startswith("crewai.")


def is_crew_class(value: Any) -> bool:
    return inspect.isclass(value) and getattr(value, "is_crew_class", False) is True


def build(program: Program, target: Any) -> Any:
    if isinstance(target, Crew | AnyFlow | Agent) or not callable(target):
        return target
    arguments = arguments_for(program, target)
    if arguments:
        program.arguments = arguments
    built = target(**arguments)
    if inspect.iscoroutine(built):
        built = asyncio.run(built)
    if inspect.isclass(target) and not isinstance(built, AnyFlow):
        return crew_of(built)
    return built


def crew_of(instance: Any) -> Any:
    # The @crew method may have any name, and CrewAI leaves no mark on it but the function that wraps it.
    for name, method in vars(type(instance)).items():
        wrapper = getattr(getattr(method, "__wrapped__", None), "__code__", None)
        if wrapper and wrapper.co_qualname.startswith("crew.<locals>"):
            return getattr(instance, name)()
    methods = [getattr(instance, name) for name in ("crew", *FUNCTIONS) if callable(getattr(instance, name, None))]
    return methods[0]() if methods else instance


def parameters_of(target: Any) -> list[inspect.Parameter]:
    """Those that inputs can fill."""
    if not callable(target) or is_crew_class(target) or is_flow_class(target):
        return []
    try:
        signature = inspect.signature(target, eval_str=True)
    except NameError:
        signature = inspect.signature(target)
    return [parameter for parameter in signature.parameters.values() if parameter.kind in NAMED]


def arguments_for(program: Program, target: Any) -> dict[str, Any]:
    """A parameter named `inputs` gets them all."""
    given, parameters = {"inputs": dict(program.inputs)} | program.inputs, parameters_of(target)
    if missing := [each.name for each in parameters if each.default is each.empty and each.name not in given]:
        raise missing_inputs_error(program.source, missing)
    return {each.name: converted(given[each.name], each) for each in parameters if each.name in given}


def converted(value: Any, parameter: inspect.Parameter) -> Any:
    """The command line gives only text."""
    if parameter.annotation is parameter.empty or isinstance(parameter.annotation, str):
        return value
    try:
        adapter = TypeAdapter(parameter.annotation)
    except PydanticSchemaGenerationError:
        return value
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        with suppress(ValidationError):
            return adapter.validate_json(value) if isinstance(value, str) else adapter.validate_python(str(value))
        raise InvalidInput(f"the input {parameter.name} does not fit: {error.errors()[0]['msg']}.") from None


def load_failure(source: str, error: BaseException) -> InvalidInput:
    cause = str(error) if isinstance(error, CrewkeepError) else explain(error, source)
    return InvalidInput(
        cause if source in cause and isinstance(error, InvalidInput) else f"Cannot load the crew in {source}: {cause}"
    )


def explain(error: BaseException, source: str) -> str:
    """The error, with its first cause and the last line of the project's own code that led to it."""
    # CrewAI starts a Flow while it handles this error of its own, so every step's error follows from it.
    chain = [cause for cause in causes(error) if str(cause) != "no running event loop"] or [error]
    texts = [f"{type(error).__name__}: {error}"]
    if str(chain[-1]) not in texts[0]:
        texts.append(f"({type(chain[-1]).__name__}: {chain[-1]})")
    root = Project.of(source).root
    frames = [frame for cause in chain for frame in traceback.extract_tb(cause.__traceback__)]
    if own := [frame for frame in frames if is_own(Path(frame.filename), root)]:
        texts.append(f"[{own[-1].filename}, line {own[-1].lineno}]")
    return redact(PYDANTIC_DETAIL.sub("", " ".join(texts)))


def is_own(file: Path, root: Path | None) -> bool:
    return bool(root and file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts)
