"""The tools that a model may use on its way to an answer. CrewAI is slow to import, so it is loaded late."""

import json
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from memory.errors import CrewkeepError, InvalidInput
from memory.text import estimate_tokens
from memory.times import parse_day
from pipelines.evidence import Evidence, describe, fitted, search_more
from pipelines.execution import Execution
from pipelines.journal.calls import CallResult
from pipelines.journal.scopes import ENDS_THE_ATTEMPT
from pipelines.llm.replies import json_objects
from pipelines.models import Call
from pipelines.runs.readings import POLICY_TOOL

# Ten descriptions would double the prompt of every question, so this one tool stands for them until it is called.
OPEN_TOOLS = "open_personal_tools"
DESCRIPTIONS = {
    POLICY_TOOL: {
        "description": "Search the policies in other words or another language, or for a clause by its number.",
        "parameters": {
            "type": "object",
            "properties": {"query": {"type": "string"}, "as_of": {"type": "string", "description": "An ISO date"}},
            "required": ["query"],
        },
    },
    OPEN_TOOLS: {
        "description": "Get the tools for the user's own files, memory, past conversations and reminders.",
        "parameters": {"type": "object", "properties": {}},
    },
}
READING_TOOLS = {"recall", "search_conversations", "list_files", "read_file"}


@dataclass
class Toolbox:
    execution: Execution
    day: date | None
    offered: list[str] = field(default_factory=list)
    found: list[Evidence] = field(default_factory=list)
    # What each of the user's own tools returned, if it worked.
    results: list[tuple[str, str]] = field(default_factory=list)

    @property
    def schemas(self) -> list[dict[str, Any]]:
        described = {name: DESCRIPTIONS.get(name) or self._describe(name) for name in self.offered}
        return [{"type": "function", "function": {"name": name} | each} for name, each in described.items() if each]

    def use(self, name: str, arguments: Any, *, tokens: int) -> str:
        """The result for the model, in at most that many tokens. A mistake of the model's is told to it."""
        given = arguments if isinstance(arguments, dict) else next(iter(json_objects(str(arguments))), {})
        given = {key: value for key, value in given.items() if value is not None}
        if name == OPEN_TOOLS:
            self.offered = [POLICY_TOOL, *self._personal]
            return "You have them now."
        if name == POLICY_TOOL:
            return self._search(given, tokens)
        answer = self.execution.journal.call(Call.Kind.TOOL, name, given, lambda: self._run(name, given))
        text = _text_of(answer.result)
        while estimate_tokens(text) > max(tokens, 50):
            text = text[: len(text) * 4 // 5] + "…"
        if answer.outcome == Call.Outcome.OK:
            self.results.append((name, text))
        return text

    def _search(self, given: dict[str, Any], tokens: int) -> str:
        found: list[Evidence] = []
        try:
            day = parse_day(str(given["as_of"])) if given.get("as_of") else self.day
            found = fitted(search_more(self.execution, str(given.get("query", ""))[:1000], day), tokens)
            answer = CallResult({"value": describe(found, day=day)})
        except InvalidInput as error:
            answer = CallResult({"error": str(error), "type": type(error).__name__}, Call.Outcome.INVALID)
        # The search has its own row. This one is for the trace and the statistics of tools.
        self.execution.journal.call(Call.Kind.TOOL, POLICY_TOOL, given, lambda: answer)
        self.found += found
        return _text_of(answer.result)

    def _run(self, name: str, given: dict[str, Any]) -> CallResult:
        if name not in self._personal:
            return CallResult(
                {"error": f"There is no tool named {name[:50]!r}.", "type": "NotFound"}, Call.Outcome.INVALID
            )
        tool = self._personal[name]
        try:
            result = tool._run(**tool.args_schema.model_validate(given).model_dump())
        except ENDS_THE_ATTEMPT:
            raise
        except (ValidationError, CrewkeepError) as error:
            outcome = Call.Outcome.INVALID if isinstance(error, ValidationError) else Call.Outcome.FAILED
            return CallResult({"error": str(error), "type": type(error).__name__}, outcome)
        if isinstance(result, str):
            return CallResult({"value": result})
        return CallResult({"failure": result.model_dump(mode="json")}, Call.Outcome.FAILED)

    def _describe(self, name: str) -> dict[str, Any]:
        tool = self._personal.get(name)
        if tool is None:
            return {}
        schema = tool.args_schema.model_json_schema()
        properties = {
            argument: {"type": each.get("type", "string"), "description": each.get("description", "")}
            for argument, each in schema["properties"].items()
        }
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        return {"description": type(tool).model_fields["description"].default, "parameters": parameters}

    @cached_property
    def _personal(self) -> dict[str, Any]:
        from pipelines.engine.memory import memory_tools
        from pipelines.engine.tools import ListFiles, ReadFile, SetReminder

        return {tool.name: tool for tool in [ListFiles(), ReadFile(), SetReminder(), *memory_tools()]}


def written_call(reply: str) -> dict[str, Any] | None:
    """The call of a model whose server takes no tools, which was asked to write it as JSON."""
    return next((found for found in json_objects(reply) if isinstance(found.get("tool"), str)), None)


def written_out(schemas: list[dict[str, Any]]) -> str:
    return "\n".join(json.dumps(schema["function"], ensure_ascii=False) for schema in schemas)


def _text_of(result: dict[str, Any]) -> str:
    return str(result["failure"]["message"] if "failure" in result else result.get("value", result.get("error", "")))
