"""What a model call returned or raised, to JSON for the journal and back."""

import json
from functools import cache
from typing import Any

from crewai.llms.base_llm import EmptyLLMResponseError
from crewai.utilities.agent_utils import extract_tool_call_info, is_tool_call_list
from django.utils.module_loading import import_string
from pydantic import BaseModel, ValidationError

from pipelines.llm.replies import Reply


def dump_reply(reply: Any) -> dict[str, Any]:
    if isinstance(reply, BaseModel):
        return {"object": dump_object(reply)}
    if isinstance(reply, list) and is_tool_call_list(reply):
        described = [(call, extract_tool_call_info(call)) for call in reply]
        return {"tool_calls": [dump_tool_call(call, *info) for call, info in described if info]}
    return {"text": reply}


def load_reply(stored: dict[str, Any], expected: Any) -> Any:
    """`expected` is the pydantic class that the call asked for, if any."""
    match stored:
        case {"tool_calls": calls}:
            return [load_tool_call(call) for call in calls]
        case {"object": data}:
            return load_object(data, expected) or json.dumps(data, ensure_ascii=False)
    return stored["text"]


def dump_object(value: BaseModel) -> Any:
    return value.model_dump(mode="json", by_alias=False, round_trip=True)


def load_object(data: Any, expected: Any) -> BaseModel | None:
    if not (isinstance(expected, type) and issubclass(expected, BaseModel)):
        return None
    try:
        return expected.model_validate_json(json.dumps(data), by_name=True)
    except ValidationError:
        return None


def dump_tool_call(call: Any, call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    stored: dict[str, Any] = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    if type(call).__qualname__ == "Part":
        # Gemini wants its own object back, with the signature of its thoughts.
        stored["part"] = {"class": f"{type(call).__module__}.Part", "json": call.model_dump_json()}
    return stored


def load_tool_call(stored: dict[str, Any]) -> Any:
    part = stored.get("part")
    return import_string(part["class"]).model_validate_json(part["json"]) if part else stored


def dump_echoes(reply: Reply) -> dict[str, Any]:
    """What a provider wants back beside its tool calls, and CrewAI drops: thoughts, or Gemini's signature of them."""
    echoes = {}
    for call in reply.tool_calls:
        signature = {"extra_content": call["extra_content"]} if "extra_content" in call else {}
        if "id" in call and (signature or reply.thoughts):
            echoes[_echo_key(call)] = {"message": reply.thoughts, "call": signature}
    return {"echoes": echoes} if echoes else {}


def with_echoes(messages: list[dict[str, Any]], echoes: dict[str, Any]) -> list[dict[str, Any]]:
    completed = []
    for message in messages:
        thoughts: dict[str, Any] = {}
        calls = []
        for call in message.get("tool_calls") or []:
            echo = echoes.get(_echo_key(call), {})
            thoughts |= echo.get("message", {})
            calls.append(call | echo.get("call", {}))
        completed.append(message | thoughts | {"tool_calls": calls} if calls else message)
    return completed


def _echo_key(call: dict[str, Any]) -> str:
    return f"{call.get('id')} {(call.get('function') or {}).get('name')}"


def dump_error(error: Exception) -> dict[str, str]:
    return {"error": str(error), "type": type(error).__name__}


def load_error(stored: dict[str, str]) -> Exception:
    """CrewAI tells errors apart by their text, and shows the model only that."""
    if stored["type"] == EmptyLLMResponseError.__name__:
        return EmptyLLMResponseError("replayed")
    return error_class(stored["type"])(stored["error"])


@cache
def error_class(name: str) -> type[Exception]:
    return type(name, (Exception,), {})
