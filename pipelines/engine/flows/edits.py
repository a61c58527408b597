"""What a step's checkpoint stands for, with the edit that a fork may have made to its output."""

from typing import Any

from pydantic import BaseModel

from memory.errors import InvalidInput
from pipelines.engine.flows.values import dump, load
from pipelines.engine.stored_forms import load_object
from pipelines.models import Checkpoint


def result_of(checkpoint: Checkpoint) -> Any:
    assert checkpoint.step
    result = load(checkpoint.step["result"])
    if not checkpoint.edited:
        return result
    if hasattr(result, "raw"):
        typed = result.pydantic and edited_object(checkpoint, type(result.pydantic))
        plain = {"json_dict": checkpoint.data} if getattr(result, "json_dict", None) else {}
        return result.model_copy(update={"raw": checkpoint.output, "pydantic": typed, **plain})
    if isinstance(result, BaseModel):
        return edited_object(checkpoint, type(result))
    return checkpoint.output if isinstance(result, str) else checkpoint.data


def edited_object(checkpoint: Checkpoint, kind: type) -> BaseModel:
    if (edited := load_object(checkpoint.data, kind)) is None:
        raise InvalidInput(f"The edited output of the step {checkpoint.task} is not a valid {kind.__name__}.")
    return edited


def changes_of(checkpoint: Checkpoint) -> list[Any]:
    """A fork's edit of a step's output also reaches the copies of it that the step put into the state."""
    assert checkpoint.step
    if not checkpoint.edited:
        return checkpoint.step["changes"]
    old, new = load(checkpoint.step["result"]), result_of(checkpoint)
    parts = [(getattr(old, name, None), getattr(new, name, None)) for name in ("raw", "pydantic", "json_dict")]
    pairs = [(dump(before, "result"), dump(after, "result")) for before, after in [(old, new), *parts] if before]
    return [
        [*change[:-1], replaced(change[-1], pairs)] if len(change) > 2 else change
        for change in checkpoint.step["changes"]
    ]


def replaced(value: Any, pairs: list[tuple[Any, Any]]) -> Any:
    for before, after in pairs:
        if value == before and type(value) is type(before):
            return after
    if isinstance(value, dict):
        return {key: replaced(item, pairs) for key, item in value.items()}
    return [replaced(item, pairs) for item in value] if isinstance(value, list) else value
