"""A step's results and state, to JSON and back with their types.

Whatever is not plain JSON becomes {"$type": "MODULE:CLASS", "value": ...}. Unlike a pickle, that can be read, masked
and forgotten, and loading it builds nothing but the kinds of value that are listed here.
"""

import dataclasses
import importlib
import json
import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import reduce
from pathlib import PosixPath
from typing import Any, cast
from uuid import UUID

from crewai import Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.flow.runtime import Flow
from crewai.llms.base_llm import BaseLLM
from crewai.tools import BaseTool
from pydantic import AnyUrl, BaseModel, ConfigDict, HttpUrl, TypeAdapter, create_model
from pydantic_core import to_jsonable_python

from pipelines.engine.stored_forms import dump_object

TYPE = "$type"
MAX_DEPTH = 64
SEQUENCES = (tuple, set, frozenset, deque)
MAPPINGS = (dict, OrderedDict, Counter)
# Pydantic knows their JSON forms.
SCALARS: dict[Any, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind, config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
    for kind in (AnyUrl, bytes, date, datetime, Decimal, Fraction, HttpUrl, PosixPath, time, timedelta, UUID)
}
FACTORIES = (list, set, dict, int, float, str)
# They are models too, but hold clients and keys.
LIVE = (BaseAgent, BaseLLM, BaseTool, Crew, Flow, Task)


class Unstorable(Exception):
    pass


def dump(value: Any, place: str, depth: int = 0) -> Any:
    """`place` names the value in an error."""
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if depth > MAX_DEPTH:
        raise Unstorable(f"{place[:100]} contains itself, or is nested more than {MAX_DEPTH} levels deep")
    if kind is list:
        return [dump(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value)]
    if kind is dict and TYPE not in value and all(type(key) is str for key in value):
        return {key: dump(item, f"{place}.{key}", depth + 1) for key, item in value.items()}
    return {TYPE: name_of(kind), "value": dump(contents_of(value, place), place, depth + 1)}


def contents_of(value: Any, place: str) -> Any:
    kind: Any = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel) and not isinstance(value, LIVE):
        fields = vars(value) | (value.model_extra or {})
        # An output carries every prompt that led to it, which the journal has already.
        return fields | {"messages": []} if "messages" in fields and hasattr(value, "raw") else fields
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if kind in SEQUENCES or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return sorted(value, key=repr) if kind in (set, frozenset) else list(value)
    if kind in MAPPINGS:
        return [list(pair) for pair in value.items()]
    if kind is defaultdict and value.default_factory in FACTORIES:
        return {"factory": value.default_factory.__name__, "items": dict(value)}
    if kind in SCALARS:
        return SCALARS[kind].dump_python(value, mode="json")
    if isinstance(value, float):
        return float.__repr__(value)
    raise Unstorable(f"{place} holds a {kind.__name__}, which cannot be stored")


def load(stored: Any) -> Any:
    if isinstance(stored, list):
        return [load(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if TYPE not in stored:
        return {key: load(item) for key, item in stored.items()}
    return instance_of(class_named(stored[TYPE]), load(stored["value"]))


def instance_of(kind: Any, value: Any) -> Any:
    if issubclass(kind, BaseModel):
        return kind.model_construct(**value)
    if dataclasses.is_dataclass(kind):
        made: Any = object.__new__(cast(type, kind))
        for name, item in value.items():
            object.__setattr__(made, name, item)
        return made
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return kind._make(value)
    if kind in MAPPINGS:
        return kind(dict(value))
    if kind is defaultdict:
        return defaultdict(next(each for each in FACTORIES if each.__name__ == value["factory"]), value["items"])
    if kind in SCALARS:
        return SCALARS[kind].validate_json(json.dumps(value))
    if kind in SEQUENCES or issubclass(kind, Enum | float):
        return kind(value)
    raise Unstorable(f"a stored {name_of(kind)} is no longer a class that can be restored")


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def class_named(name: str) -> type:
    module, _, path = name.partition(":")
    # The step that is now skipped may have been the one to import it.
    with suppress(ImportError):
        importlib.import_module(module)
    found = reduce(lambda holder, part: getattr(holder, part, None), path.split("."), sys.modules.get(module))
    if isinstance(found, type):
        return found
    # A class that was defined inside a function.
    classes: list[type] = [BaseModel, Enum]
    for kind in classes:
        if name_of(kind) == name:
            return kind
        classes += type.__subclasses__(kind)
    # Perhaps inside the step that is now skipped. Its fields can still be read.
    return create_model(path.rpartition(".")[2], __module__=module, __config__=ConfigDict(extra="allow"))


def data_of(result: Any) -> Any:
    """The JSON form of a result that is more than text."""
    if hasattr(result, "raw"):
        typed = getattr(result, "pydantic", None)
        return dump_object(typed) if typed else getattr(result, "json_dict", None)
    if result is None or isinstance(result, str):
        return None
    return to_jsonable_python(without_prompts(result), fallback=str, bytes_mode="base64")


def without_prompts(value: Any) -> Any:
    """A crew's output that lies inside a result stands for its typed output or its text."""
    if isinstance(value, BaseModel):
        return (data_of(value) or value.raw) if hasattr(value, "raw") else without_prompts(dict(value))
    if isinstance(value, dict):
        return {key: without_prompts(item) for key, item in value.items()}
    return [without_prompts(item) for item in value] if isinstance(value, list | tuple) else value


def text_of(result: Any) -> str:
    if hasattr(result, "raw"):
        return str(result.raw)
    data = data_of(result)
    if data is None or isinstance(data, str):
        return data or result or ""
    return json.dumps(data, ensure_ascii=False, indent=2)
