"""Journals the tools that agents call, natively or in text, and those that a project's own code calls."""

import asyncio
import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from crewai import Agent
from crewai.tools import BaseTool, tool_failure
from crewai.tools.base_tool import Tool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure, ToolFailureReason, ToolFailureRecord
from crewai.utilities import agent_utils
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import ValidationError

from pipelines.engine.definition import tools_of
from pipelines.engine.flows.steps import current_step
from pipelines.engine.flows.values import Unstorable, dump, load
from pipelines.engine.patching import Original, around
from pipelines.engine.services.checkpoints import tool_results
from pipelines.engine.stored_forms import dump_error, load_error
from pipelines.execution import active, current
from pipelines.journal.calls import CallResult, as_stored
from pipelines.journal.scopes import ENDS_THE_ATTEMPT
from pipelines.models import Call

NEVER_RAN = (ToolFailureReason.UNKNOWN_TOOL, ToolFailureReason.INVALID_INPUT)


class Formatted(str):
    """A result that JSON could not hold, as the text that the model was shown."""


def call_tool(tool: Any, arguments: Any, run: Callable[[], Any]) -> Any:
    journal = current().journal
    replayed = True

    def produce() -> CallResult:
        nonlocal replayed
        replayed = False
        try:
            result = run()
        except ENDS_THE_ATTEMPT as error:
            # It is not stored, so it is tried again later.
            raise journal.scope.stop(error) from None
        except Exception as error:
            return CallResult(dump_error(error), Call.Outcome.FAILED if fits(tool, arguments) else Call.Outcome.INVALID)
        return dump_result(tool, result)

    answer = journal_tool(tool, arguments, produce)
    if replayed and answer.outcome != Call.Outcome.INVALID:
        count_use(tool)
    return load_result(deepcopy(answer.result))


def journal_tool(tool: Any, arguments: Any, produce: Callable[[], CallResult]) -> CallResult:
    """Inside a Flow's step, what the tool does to the state is stored with its result, and replays with it."""
    step, name = current_step.get(), sanitize_tool_name(tool.name)
    log = step.flow_run.log if step else None
    if step is None or log is None or current().journal.scope.in_call:
        return current().journal.call(Call.Kind.TOOL, name, arguments, produce)
    replayed = True

    def produce_with_changes() -> CallResult:
        nonlocal replayed
        replayed = False
        with log.changes_of_tool(step.name) as changes:
            answer = produce()
        return replace(answer, result=answer.result | {"changes": changes}) if changes else answer

    answer = current().journal.call(Call.Kind.TOOL, name, arguments, produce_with_changes)
    if replayed and "changes" in answer.result:
        log.replay(step.name, answer.result["changes"])
    return answer


def fits(tool: Any, arguments: Any) -> bool:
    try:
        tool.args_schema.model_validate(arguments)
    except ValidationError:
        return False
    return True


def count_use(tool: Any) -> None:
    """A replayed call counts towards the tool's max_usage_count, as it did the first time."""
    if isinstance(tool, CrewStructuredTool):
        tool._increment_usage_count()
    else:
        tool._claim_usage()


def refill_tool_cache(agent: Any, task: str) -> None:
    """With `cache=True`, later tasks reuse the results of a task that is now skipped, and must not run them again."""
    cache = agent.tools_handler and agent.tools_handler.cache
    if not cache:
        return
    tools = tools_of(agent.crew)
    for call in current().journal.scope.on_worker(tool_results, task, list(tools)):
        result = load_result(call.result)
        if tools[call.name].cache_function(call.request, result):
            cache.add(tool=call.name, input=json.dumps(call.request) if call.request else "", output=result)


def dump_result(tool: Any, result: Any) -> CallResult:
    if isinstance(result, ToolFailure):
        return CallResult({"failure": result.model_dump(mode="json")}, Call.Outcome.FAILED)
    if isinstance(result, str) or survives_json(result):
        return CallResult({"value": result})
    return CallResult({"text": agent_utils.format_native_tool_output_for_agent(tool, result)})


def survives_json(value: Any) -> bool:
    match value:
        case list():
            return type(value) is list and all(map(survives_json, value))
        case dict():
            return type(value) is dict and all(type(key) is str and survives_json(item) for key, item in value.items())
    return value is None or type(value) in (str, int, bool) or (type(value) is float and as_stored(value) == value)


def load_result(stored: dict[str, Any]) -> Any:
    match stored:
        case {"value": value}:
            return value
        case {"text": text}:
            return Formatted(text)
        case {"failure": failure}:
            return ToolFailure.model_validate(failure)
    raise load_error(stored)


@around(agent_utils, "convert_tools_to_openai_schema")
def offer_native_tools(original: Original, tools: Any) -> Any:
    schemas, functions, by_name = original(tools)
    return schemas, {name: partial(run_native, by_name[name], run) for name, run in functions.items()}, by_name


def run_native(tool: Any, run: Callable[..., Any], /, **arguments: Any) -> Any:
    return call_tool(tool, arguments, lambda: run(**arguments))


@around(CrewStructuredTool, "invoke")
def run_from_text(original: Original, tool: CrewStructuredTool, input: Any, *args: Any, **kwargs: Any) -> Any:
    return call_tool(tool, input, lambda: original(tool, input, *args, **kwargs))


@around(agent_utils, "format_native_tool_output_for_agent")
@around(CrewStructuredTool, "format_output_for_agent")
def format_once(original: Original, tool: Any, raw_result: Any) -> str:
    return str(raw_result) if isinstance(raw_result, Formatted) else original(tool, raw_result)


@around(tool_failure, "_record_failure")
def record_refused_call(original: Original, agent: Any, record: ToolFailureRecord) -> None:
    """A call to an unknown tool, or with arguments that are not JSON, belongs in the statistics too."""
    original(agent, record)
    if record.failure.reason in NEVER_RAN:
        answer = CallResult({"failure": record.failure.model_dump(mode="json")}, Call.Outcome.INVALID)
        current().journal.call(Call.Kind.TOOL, record.tool_name, {"refused": record.tool_args}, lambda: answer)


@around(Agent, "_handle_execution_error")
def start_task_again(original: Original, agent: Agent, *args: Any, **kwargs: Any) -> Any:
    """After an error an agent starts its task from the top. The tool calls that it repeats are replayed."""
    current().journal.scope.rewind(Call.Kind.TOOL)
    return original(agent, *args, **kwargs)


@around(BaseTool, "run")
@around(Tool, "run")
def run_from_own_code(original: Original, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    """A step that calls a tool itself gets the result with its types. One that cannot be stored is not journalled."""
    if active.get() is None or not current().journal.scope.is_own_code:
        return original(tool, *args, **kwargs)
    live = []

    def produce() -> CallResult:
        live.append(original(tool, *args, **kwargs))
        outcome = Call.Outcome.FAILED if isinstance(live[0], ToolFailure) else Call.Outcome.OK
        return CallResult({"kept": dump(live[0], "result")}, outcome)

    try:
        arguments = kwargs | {"arguments": args} if args else kwargs
        answer = journal_tool(tool, arguments, produce)
    except Unstorable:
        return live[0]
    return live[0] if live else load(answer.result["kept"])


@around(BaseTool, "arun")
@around(Tool, "arun")
async def await_from_own_code(original: Original, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    loop = asyncio.get_running_loop()

    def run(*args: Any, **kwargs: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(original(*args, **kwargs), loop).result()

    return await asyncio.to_thread(run_from_own_code, run, tool, *args, **kwargs)
