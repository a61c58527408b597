"""Asking the chat model outside a crew, and reading the facts that it proposes.

Each question is a template in two parts: its instructions and its material.
"""

from datetime import datetime
from typing import Annotated, Any, TypeVar

from django.template.loader import render_to_string
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    OnErrorOmit,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from memory.entities import Relation
from memory.errors import InvalidInput, Unavailable
from memory.facts.encoding import MAX_LABELS
from memory.models.facts import clean_scope, clean_type
from memory.text import fold
from memory.times import parse_time
from pipelines.llm import chat
from pipelines.llm.replies import Unfinished, json_objects, without_thinking

# In a template, this line parts the instructions from the material.
DIVIDER = "\n-----\n"
LINE_TOKENS = 40


T = TypeVar("T")


class UnusableReply(Unavailable):
    pass


def ask_for_text(template: str, **context: Any) -> str:
    instructions, _, material = render_to_string(f"learning/{template}.txt", context).partition(DIVIDER)
    messages = [{"role": "system", "content": instructions.strip()}, {"role": "user", "content": material.strip()}]
    return without_thinking(chat.complete(messages))


def ask_for_line(template: str, text: str) -> str:
    """For a small model, which follows examples better than instructions. Each example is a line, TEXT => REPLY."""
    instructions, _, examples = render_to_string(f"learning/{template}.txt").partition(DIVIDER)
    messages = [{"role": "system", "content": instructions.strip()}]
    for example in examples.strip().splitlines():
        question, _, reply = example.partition(" => ")
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    limits = {} if chat.capacity().may_think else {"temperature": 0, "max_tokens": LINE_TOKENS, "stop": ["\n"]}
    try:
        reply = chat.send({"messages": [*messages, {"role": "user", "content": text}]} | limits).text
    except Unfinished:
        return ""
    return without_thinking(reply).strip().partition("\n")[0]


def ask_for_object(template: str, *, having: set[str], **context: Any) -> dict[str, Any]:
    """The reply's last JSON object that has one of these keys. Earlier ones are often an echo of the example."""
    for found in reversed(json_objects(ask_for_text(template, **context))):
        if having & found.keys():
            return found
    raise UnusableReply(
        f"The model's reply held no JSON object with {' or '.join(map(repr, sorted(having)))}. "
        "Retry, or set CREWKEEP_LLM_MODEL to a model that follows instructions better."
    )


def _or_none(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except (ValidationError, InvalidInput):
        return None


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


Lenient = Annotated[T | None, WrapValidator(_or_none)]
Several = Annotated[list[OnErrorOmit[T]], BeforeValidator(as_list)]
Label = Annotated[str, Field(min_length=1, max_length=80)]
Time = Annotated[datetime, BeforeValidator(lambda value: parse_time(str(value)))]


class Proposal(BaseModel):
    """A fact as a model proposes it. Only the text is needed: any other field that makes no sense is left out."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)

    text: str = Field(default="", validation_alias=AliasChoices("text", "fact", "content"))
    quote: Lenient[str] = None
    about: Lenient[Label] = None
    past: Lenient[bool] = None
    key: Lenient[Annotated[Label, AfterValidator(fold)]] = None
    type: Lenient[Annotated[str, AfterValidator(clean_type)]] = None
    scope: Lenient[Annotated[str, AfterValidator(clean_scope)]] = None
    categories: Annotated[Several[Label], AfterValidator(lambda labels: labels[:MAX_LABELS])] = []
    entity_type: Lenient[Label] = None
    # These two are as they came, so that each malformed one can be refused with its reason.
    entities: Several[Any] = []
    relations: Several[Any] = Field(default=[], validation_alias=AliasChoices("relations", "relation"))
    importance: Lenient[Annotated[float, Field(ge=0, le=1)]] = None
    since: Lenient[Time] = None
    until: Lenient[Time] = None
    replaces: Several[int] = []

    def details(self) -> dict[str, Any]:
        """The fields that it gives for `remember`."""
        fields = {"key", "type", "scope", "categories", "entity_type", "importance"}
        return self.model_dump(include=fields, exclude_defaults=True)


def read_proposal(value: Any) -> Proposal:
    """A value that is no proposal at all gives one without text."""
    try:
        return Proposal.model_validate({"text": value} if isinstance(value, str) else value)
    except ValidationError:
        return Proposal()


def read_relation(value: Any) -> Relation | None:
    try:
        return TypeAdapter(Relation).validate_python(value)
    except ValidationError:
        return None


def numbered(items: list[T], numbers: Any) -> list[T]:
    """The items that a model picked from a list that it was shown, counting from 1."""
    picked = {str(number).strip("[] ") for number in as_list(numbers)}
    return [item for number, item in enumerate(items, start=1) if str(number) in picked]
