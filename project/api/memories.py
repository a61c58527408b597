from typing import Any, Literal

from ninja import Field, Query, Router
from pydantic import ConfigDict, model_validator

from memory.facts import editing, forgetting
from memory.facts.exports import Description, describe
from memory.facts.forgetting import Forgotten
from memory.facts.history import timeline
from memory.models import FactType
from memory.recall.index import Filters
from memory.recall.recollections import Kind, Recollection
from memory.recall.search import MAX_LIMIT
from pipelines.learning.deep_recall import recall_deeply
from pipelines.learning.remembering import remember
from project.api.callers import ApiRequest
from project.api.shapes import Body, Forgetful, Page, Paging, Results, Time

router = Router(tags=["Memories"])


def hide_defaults(schema: dict[str, Any]) -> None:
    """A field that is left out keeps its value, so a generated client must not fill it in."""
    for field in schema["properties"].values():
        field.pop("default", None)


def leave_text_open(schema: dict[str, Any]) -> None:
    hide_defaults(schema)
    del schema["required"]


class FactChanges(Body):
    model_config = ConfigDict(json_schema_extra=hide_defaults)

    text: str = ""
    key: str = Field("", description="A fact replaces the one that holds its key in its scope.")
    scope: str = "/"
    type: FactType = FactType.PROFILE
    categories: list[str] = []
    entities: list[str] = []
    entity_type: str = ""
    importance: float = Field(0.5, ge=0, le=1)
    pinned: bool = Field(False, description="Keeps it out of distillation.")
    expires_at: Time | None = None


class NewRelation(Body):
    subject: str = Field(description='A name, or "I" for the user.', examples=["Tom"])
    predicate: str = Field(description='"is also called" makes two names one entity.', examples=["manages"])
    object: str = Field(examples=["Apollo"])
    subject_type: str = ""
    object_type: str = ""


class NewFact(FactChanges):
    model_config = ConfigDict(json_schema_extra=leave_text_open)

    text: str = Field(description="Required, unless there is a relation.", examples=["I work in the Suzhou office."])
    relation: NewRelation | None = None
    at: Time | None = Field(None, description="From when it holds. By default, now.")

    @model_validator(mode="before")
    @classmethod
    def let_a_relation_speak(cls, given: Any) -> Any:
        return {"text": ""} | given if isinstance(given, dict) and given.get("relation") else given


class RecallIn(Body):
    query: str = Field(examples=["Where do I work?"])
    kinds: list[Kind] = Field([], description="By default, all.")
    limit: int = Field(10, ge=1, le=MAX_LIMIT)
    as_of: Time | None = None
    scope: str = ""
    type: FactType | Literal[""] = ""
    category: str = ""
    entity: str = ""
    since: Time | None = None
    until: Time | None = None


class ForgettingIn(Body, Forgetful):
    """Give either a scope or an age."""

    scope: str | None = None
    older_than_days: float | None = Field(None, ge=0)
    keep_messages: bool = Field(False, description="Delete no message.")
    conversations: bool = Field(False, description="With an age, forget every message of that age too.")


@router.get("/memories", response=Page[Description])
def list_memories(request: ApiRequest, paging: Query[Paging], state: Literal["active", "any"] = "active") -> Any:
    """The user's facts, newest first."""
    facts = request.auth.facts.order_by("-valid_from", "pk").prefetch_related("mentions__conversation")
    return paging.of(facts.active() if state == "active" else facts, describe)


@router.post("/memories", response={201: Description})
def remember_fact(request: ApiRequest, body: NewFact) -> Any:
    """Keep a fact. One that is known already is reinforced, and keeps its id."""
    details = body.given()
    relation = details.pop("relation", None)
    return describe(remember(user=request.auth, relations=[dict(relation)] if relation else [], **details))


@router.post("/memories/recall", response=Results[Recollection])
def recall_memories(request: ApiRequest, body: RecallIn) -> Any:
    """The facts, summaries and past messages that bear on a query, best first."""
    options = body.model_dump(include={"query", "kinds", "limit", "as_of"})
    filters = Filters(**body.model_dump(exclude=set(options)))
    return {"items": recall_deeply(user=request.auth, filters=filters, **options)}


@router.post("/memories/forget", response=Forgotten)
def forget_memories(request: ApiRequest, body: ForgettingIn) -> Any:
    """Delete the facts of a scope or an age for good, with their history and what was made from them."""
    return forgetting.forget(user=request.auth, **body.given())


@router.get("/memories/{memory_id}", response=Description)
def get_memory(request: ApiRequest, memory_id: str) -> Any:
    return describe(editing.get_fact(user=request.auth, fact_id=memory_id))


@router.patch("/memories/{memory_id}", response=Description)
def update_memory(request: ApiRequest, memory_id: str, body: FactChanges) -> Any:
    """Change the fields that are given. Any but `pinned` makes a new version, which has a new id."""
    fact = editing.edit(user=request.auth, fact_id=memory_id, **body.model_dump(exclude_unset=True, exclude={"pinned"}))
    if "pinned" in body.model_fields_set:
        fact = editing.pin(user=request.auth, fact_id=fact.pk, pinned=body.pinned)
    return describe(fact)


@router.delete("/memories/{memory_id}", response=Forgotten)
def forget_memory(request: ApiRequest, memory_id: str, how: Query[Forgetful], keep_messages: bool = False) -> Any:
    """Delete for good the fact, message or summary that has this id in a recall."""
    return forgetting.forget(user=request.auth, id=memory_id, keep_messages=keep_messages, **how.model_dump())


@router.get("/memories/{memory_id}/versions", response=Page[Description])
def list_memory_versions(request: ApiRequest, memory_id: str, paging: Query[Paging]) -> Any:
    """The fact, those that it replaced and those that replaced it, oldest first."""
    return paging.of(timeline(user=request.auth, fact_id=memory_id).versions, describe)
