"""Finds out what a source needs and does, by running its code as far as its first kickoff. No model is called."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from crewai import Agent, Crew
from crewai.flow.runtime import Flow
from crewai.flow.runtime._actions import _resolve_crew_declaration
from crewai.project.crew_loader import load_crew, load_crew_from_definition
from crewai.project.json_loader import load_agent_from_definition
from crewai.utilities import llm_utils

from memory.errors import InvalidInput
from pipelines.engine import loading
from pipelines.engine.default_model import ConfiguredModel, MissingModel
from pipelines.engine.definition import agents_of, placeholders, substitutions, task_names
from pipelines.engine.flows.state import fields_of, snapshot
from pipelines.engine.flows.values import Unstorable
from pipelines.engine.patches.crews import make_unattended
from pipelines.engine.program import KickoffRefused, Program, Reached
from pipelines.engine.projects.layout import EntryPoint, Project
from pipelines.engine.questions import AskedOutsideRun
from pipelines.engine.results import AgentModel, Inspection
from pipelines.execution import OutsideRun
from pipelines.llm.keys import redact
from pipelines.llm.retries import causes


def inspect_source(source: str) -> Inspection:
    program = Program(source, {}, is_inspection=True)
    loading.take_charge(program)
    try:
        return inspect_program(program, Project.of(source))
    except KickoffRefused as refusal:
        raise loading.load_failure(source, *refusal.args) from None
    except (Exception, SystemExit) as error:
        raise loading.load_failure(source, error) from None


def inspect_program(program: Program, project: Project) -> Inspection:
    entry = project.entry
    try:
        if entry.is_definition:
            loading.launch(program)
        target = loading.target_in(loading.load_module(project, as_script=not entry.name), entry)
        if loading.parameters_of(target):
            return inspect_function(program, project, target)
        loading.launch_target(program, target)
    except (Exception, SystemExit, Reached) as error:
        # A kickoff that streams is reached on another thread, and the script then fails in a way of its own.
        if program.reached is None:
            return inspect_without_script(program, project, error)
    if program.reached is None:
        raise InvalidInput("it started no crew.")
    return describe(program.source, project, *program.reached)


def inspect_function(program: Program, project: Project, function: Any) -> Inspection:
    """It is tried with each input's name for its value, which many a function will not accept."""
    parameters = [each for each in loading.parameters_of(function) if each.name != "inputs"]
    required = tuple(each.name for each in parameters if each.default is each.empty)
    optional = tuple(each.name for each in parameters if each.default is not each.empty)
    samples: dict[Any, Any] = {int: 1, float: 1.0, bool: False}
    program.inputs = {
        each.name: samples.get(each.annotation, each.name) for each in parameters if each.name in required
    }
    found = Inspection(program.source, warnings=("Its tasks and models are known only once it has its inputs.",))
    try:
        loading.launch_target(program, function)
    except Reached:
        pass
    except (ImportError, NameError, SyntaxError):
        raise
    except Exception:
        if not (required or program.reached):
            raise
    if program.reached:
        found = describe(program.source, project, *program.reached)
    # Placeholders are left to the inputs only when the function returns its crew.
    needed = () if program.is_script else found.required_inputs
    return replace(found, required_inputs=(*required, *needed), optional_inputs=optional)


def inspect_without_script(program: Program, project: Project, error: BaseException) -> Inspection:
    """A main function or a script that asks at the keyboard or reads its arguments gives way to the crew itself."""
    outside = next((cause for cause in causes(error) if isinstance(cause, OutsideRun)), None)
    is_chosen = program.source == str(project.entry) and project.entry.name
    calls_a_model = outside and not isinstance(outside, AskedOutsideRun)
    if not (is_chosen or project.entry.is_definition or calls_a_model or isinstance(error, ImportError | SyntaxError)):
        with suppress(Exception, SystemExit):
            source = str(crew_behind_script(project))
            if source != str(project.entry):
                program.source, program.is_script = source, True
                found = inspect_program(program, Project.of(source))
                cause = "asks at the keyboard" if outside else f"stops with {loading.explain(error, source)}"
                return replace(
                    found, warnings=(f"{project.entry} {cause}, so {source} is run without it.", *found.warnings)
                )
    if outside is None:
        raise error
    return Inspection(str(project.entry), warnings=("Its tasks and models are known only once it runs.",))


def crew_behind_script(project: Project) -> EntryPoint:
    module = loading.load_module(project, as_script=False)
    return replace(project.entry, name=loading.sole_target(module))


def describe(source: str, project: Project, runnable: Any, inputs: dict[str, Any]) -> Inspection:
    if isinstance(runnable, Crew):
        make_unattended(runnable)
        # A callback may add inputs, so what is missing is known only when the crew starts.
        needed = [] if runnable.before_kickoff_callbacks else placeholders(runnable)
        found = Inspection(
            source,
            tasks=tuple(task_names(runnable)),
            required_inputs=tuple(name for name in needed if name not in inputs),
            optional_inputs=tuple(name for name in placeholders(runnable) if name in inputs),
        )
        return with_models(found, [runnable])
    if isinstance(runnable, Flow):
        try:
            names = tuple(name for name in fields_of(snapshot(runnable)) if name != "id")
        except Unstorable as error:
            raise InvalidInput(str(error)) from None
        found = Inspection(source, tasks=tuple(runnable._definition.methods), optional_inputs=names)
        return with_models(found, [*declared_in(runnable), *defined_in(project)])
    return with_models(Inspection(source), [runnable])


def with_models(found: Inspection, parts: list[Crew | Agent]) -> Inspection:
    pairs = [(part.role, part.llm) for part in parts if not isinstance(part, Crew)]
    for crew in (part for part in parts if isinstance(part, Crew)):
        pairs += [(agent.role, agent.llm) for agent in agents_of(crew)]
        others = {"The manager": crew.manager_llm, "The planner": crew.planning and crew.planning_llm}
        pairs += [(role, llm_utils.create_llm(llm)) for role, llm in others.items() if llm]
    models = [llm for _, llm in pairs]
    # Each reason ends in the same advice, so the fullest says it all.
    missing = sorted({llm.reason for llm in models if isinstance(llm, MissingModel)}, key=len)[-1:]
    listed = dict.fromkeys(AgentModel(" ".join(role.split()), name_of(llm)) for role, llm in pairs)
    return replace(found, models=tuple(listed), warnings=(*missing, *substitutions(models)))


def name_of(llm: Any) -> str:
    if isinstance(llm, MissingModel):
        return "none"
    return f"{llm.model} (configured)" if isinstance(llm, ConfiguredModel) else redact(llm.model)


def declared_in(flow: Flow[Any]) -> list[Crew | Agent]:
    """The crews and agents of a declarative Flow."""
    root = flow._definition.source_dir or Path()
    actions: list[Any] = [method.do for method in flow._definition.methods.values()]
    parts: list[Crew | Agent] = []
    for action in actions:
        if action.call == "each":
            actions += [step.action for step in action.do]
        elif action.call == "agent":
            parts.append(load_agent_from_definition(action.with_, source="agent action", project_root=root)[0])
        elif action.call == "crew" and action.with_:
            parts.append(load_crew_from_definition(action.with_, source="crew action", project_root=root)[0])
        elif action.call == "crew":
            parts.append(load_crew(_resolve_crew_declaration(action.from_declaration, base_dir=root))[0])
    return parts


def defined_in(project: Project) -> list[Crew | Agent]:
    """The crews and agents at the top of the project's modules. Those that a step makes for itself are not seen."""
    files = {name: Path(str(getattr(module, "__file__", ""))) for name, module in sys.modules.copy().items()}
    modules = [sys.modules[name] for name, file in files.items() if loading.is_own(file, project.root)]
    values = {id(value): value for module in modules for value in vars(module).values()}.values()
    parts = [value for value in values if isinstance(value, Crew | Agent)]
    for crew_class in filter(loading.is_crew_class, values):
        # It may need arguments, which only its step has.
        with suppress(Exception):
            parts.append(loading.crew_of(crew_class()))
    return parts
