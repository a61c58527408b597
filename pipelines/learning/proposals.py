"""A fact as a model proposes it. Only the text is needed: any other field that makes no sense is left out."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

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

from memory.errors import InvalidInput
from memory.facts.encoding import MAX_LABELS, clean_scope, clean_type, fold
from memory.facts.relations import Relation
from memory.times import parse_time

T = TypeVar("T")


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
    """One without text, if the value is no proposal at all."""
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
