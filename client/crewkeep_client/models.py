"""What the API returns. A field that a later server adds is kept, and is an attribute like any other."""

from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict

Status = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
FactType = Literal["profile", "business_state", "entity", "episode"]
Kind = Literal["fact", "message", "summary"]


class Model(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class Work(Model):
    status: Status

    @property
    def is_active(self) -> bool:
        """Whether it will move on without a person's help."""
        return self.status in ("queued", "running")


class Source(Model):
    number: int
    document: str
    version: int
    clause: str
    page: int | None


class Citation(Source):
    id: int
    path: list[str]
    quote: str
    change: str | None
    ocr: bool


class Answer(Work):
    run: UUID
    session: str | None
    question: str
    answer: str
    basis: str | None
    citations: list[Citation]
    report: str | None
    error: str


class Hit(Model):
    clause_id: int
    document: str
    title: str
    version: int
    clause: str
    path: list[str]
    page: int | None
    text: str
    excerpt: str
    score: float
    ocr: bool


class Crew(Model):
    name: str
    required_inputs: list[str]


class Usage(Model):
    model_calls: int
    tool_calls: int
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Artifact(Model):
    name: str
    key: str
    content_type: str
    size: int


class Approval(Model):
    id: int
    kind: str
    task: str
    draft: str
    outcomes: list[str]
    created_at: datetime


class PendingApproval(Approval):
    run: UUID
    crew: str
    user: str


class ListedRun(Work):
    run: UUID
    crew: str
    user: str
    error: str
    usage: Usage
    created_at: datetime
    finished_at: datetime | None


class Run(ListedRun):
    output: str
    data: Any
    artifacts: list[Artifact]
    approval: Approval | None
    follow_up: UUID | None


class Task(Model):
    position: int
    task: str
    agent: str
    output: str
    data: Any
    started_at: datetime
    finished_at: datetime


class Relation(Model):
    subject: str
    predicate: str
    object: str


class Fact(Model):
    id: UUID
    text: str
    key: str
    scope: str
    type: str
    categories: list[str]
    entities: list[str]
    relations: list[Relation]
    importance: float
    pinned: bool
    state: str
    created_at: datetime
    expires_at: datetime | None


class Recollection(Model):
    id: str
    kind: Kind
    text: str
    created_at: datetime
    score: float
    confidence: float
    session: str
    speaker: str
    scope: str
    key: str
    type: str
    categories: list[str]
    importance: float


class ForgottenItem(Model):
    kind: str
    id: str
    text: str


class Forgotten(Model):
    facts: int
    messages: int
    summaries: int
    dry_run: bool
    removed: list[ForgottenItem]
    withheld: list[ForgottenItem]


class Logged(Model):
    session: str
    ids: list[UUID]


class Document(Model):
    id: int
    name: str
    collection: str
    version: int | None
    retired_on: date | None


class Ingested(Model):
    document: str
    version: int | None
    status: str
    clauses: int
    error: str | None
    warnings: list[str]


class Upload(Work):
    id: int
    filename: str
    percent: int
    results: list[Ingested]

    @property
    def error(self) -> str:
        return " ".join(result.error for result in self.results if result.error)
