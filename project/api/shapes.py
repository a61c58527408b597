"""What the endpoints have in common: strict bodies, dates and pages."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

from django.db.models import QuerySet
from ninja import Header, Schema
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from memory.errors import InvalidInput
from memory.times import parse_day, parse_time

T = TypeVar("T")

MAX_PAGE = 200
MAX_OFFSET = 2**31 - 1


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


class Body(BaseModel):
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
