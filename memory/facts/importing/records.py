"""One memory as a file gives it, checked before anything is stored."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from memory.errors import InvalidInput
from memory.facts.exporting import FORMAT_VERSION
from memory.facts.relations import Relation
from memory.models import FactType, Retirement
from memory.text import storable_json
from memory.times import parse_time

Time = Annotated[datetime, BeforeValidator(lambda value: parse_time(str(value)))]
Labels = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Lenient(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, row: Any) -> Any:
        if not isinstance(row, dict):
            return row
        return {name.strip().lower(): value for name, value in row.items() if value not in (None, "")}


class Stated(Lenient):
    at: Time
    session: str = ""
    message: UUID | None = None


class Record(Lenient):
    format: int = FORMAT_VERSION
    kind: Annotated[Literal["fact", "block"], BeforeValidator(lambda kind: str(kind).lower())] = "fact"
    text: str = Field(validation_alias=AliasChoices("text", "content"))
    label: str = ""
    id: str = ""
    key: str = ""
    scope: str = "/"
    type: str = FactType.PROFILE
    categories: Labels = []
    entities: Labels = []
    entity_type: str = ""
    relations: list[Relation] = []
    about: str = ""
    is_past: bool = False
    quote: str = ""
    importance: float = 0.5
    pinned: bool = False
    valid_from: Time | None = Field(None, validation_alias=AliasChoices("valid_from", "at", "created_at"))
    valid_until: Time | None = None
    superseded_by: str = ""
    expires_at: Time | None = None
    retired_at: Time | None = None
    retired_as: Retirement = Retirement.MANUAL
    merged_into: str = ""
    source_id: str = Field("", max_length=200)
    mentions: list[Stated] = []


@dataclass(frozen=True)
class Entry:
    """What stands at one place in a file: a record, an error, or neither for one that is left out."""

    place: str
    record: Record | None = None
    error: str = ""


def read_entry(place: str, row: Any) -> Entry:
    try:
        record = Record.model_validate(storable_json(row))
    except ValidationError as error:
        first = error.errors()[0]
        return Entry(place, error=f"{'.'.join(map(str, first['loc'])) or 'The record'}: {first['msg']}.")
    except InvalidInput as error:
        return Entry(place, error=str(error))
    except RecursionError:
        return Entry(place, error="It is nested too deeply.")
    if record.format > FORMAT_VERSION:
        return Entry(place, error=f"It is in format {record.format}, which needs a newer Crewkeep.")
    return Entry(place, record)
