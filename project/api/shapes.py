"""What the endpoints have in common: strict bodies, dates and pages."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

from django.db.models import QuerySet
from ninja import Header, Schema
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

from memory.errors import InvalidInput
from memory.times import parse_day, parse_time

T = TypeVar("T")

MAX_PAGE = 200
MAX_OFFSET = 2**31 - 1
MAX_UNKNOWN_FIELDS = 20


def read_with(parse: Callable[[str], object], value: object) -> object:
    if not isinstance(value, str):
        raise ValueError("Write it as ISO 8601 text.")
    try:
        return parse(value)
    except InvalidInput as error:
        raise ValueError(str(error)) from None


# Spelt as on the command line.
Day = Annotated[date, BeforeValidator(partial(read_with, parse_day))]
Time = Annotated[datetime, BeforeValidator(partial(read_with, parse_time))]

IDEMPOTENCY_KEY: Any = Header("", alias="Idempotency-Key", description="Sending a key again joins the run that has it.")


def stop_at_first_wrong_item(schema: Any) -> None:
    if isinstance(schema, list | tuple):
        for part in schema:
            stop_at_first_wrong_item(part)
    elif isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "set", "frozenset", "dict"):
            schema["fail_fast"] = True
        # These two hold a field's own data, which may look like a schema.
        is_node = isinstance(schema.get("type"), str)
        stop_at_first_wrong_item([schema[key] for key in schema if not (is_node and key in ("default", "metadata"))])


class FailsFast(BaseModel):
    """Stops at the first few mistakes. Pydantic would describe each of a million, and take gigabytes to do it."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        stop_at_first_wrong_item(schema)
        return schema

    @model_validator(mode="before")
    @classmethod
    def keep_few_unknown_fields(cls, given: Any) -> Any:
        if cls.model_config.get("extra") != "forbid" or not isinstance(given, dict):
            return given
        # So many names cannot all be known, and one that is not is enough for a refusal.
        most = len(cls.model_fields) + MAX_UNKNOWN_FIELDS
        known = {name: given[name] for name in cls.model_fields if name in given}
        return dict(islice(given.items(), most)) | known


class Body(FailsFast):
    # A misspelt field would otherwise be dropped without a word.
    model_config = ConfigDict(extra="forbid")

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class Forgetful(BaseModel):
    """The options of every endpoint that forgets."""

    dry_run: bool = Field(default=False, description="List what would go, with its text, and change nothing.")
    delete_withheld: bool = Field(default=False, description="Also delete what would only be kept from models.")


class Results(Schema, Generic[T]):
    items: list[T]


class Page(Schema, Generic[T]):
    items: list[T]
    count: int


class Paging(Schema):
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    offset: int = Field(0, ge=0, le=MAX_OFFSET)

    def of(self, rows: Sequence[T] | QuerySet[Any], show: Callable[[T], object] = lambda row: row) -> dict[str, Any]:
        count = rows.count() if isinstance(rows, QuerySet) else len(rows)
        return {"items": [show(row) for row in rows[self.offset : self.offset + self.limit]], "count": count}
