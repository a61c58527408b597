import io
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import FileResponse
from ninja import Field, Query, Router, Schema

from archive.forgetting.jobs import forget
from memory.facts.forgetting import Choice
from pipelines.artifacts import store
from project.api.callers import ApiRequest
from project.api.openapi import BINARY
from project.api.shapes import Page, Paging
from project.web.guards.headers import download

router = Router(tags=["Artifacts"])


class ArtifactOut(Schema):
    id: int
    run: UUID = Field(validation_alias="run_id")
    kind: str = Field(description="report or file.")
    name: str
    key: str
    content_type: str
    size: int
    sha256: str
    created_at: datetime


@router.get("/artifacts", response=Page[ArtifactOut])
def list_artifacts(request: ApiRequest, paging: Query[Paging], containing: str = "") -> Any:
    """Newest first. `containing` is looked for in the key, so it may be a run's id or part of a name."""
    return paging.of(store.list_artifacts(user=request.auth, containing=containing))


@router.get("/artifacts/{path:reference}", openapi_extra=BINARY)
def download_artifact(request: ApiRequest, reference: str) -> FileResponse:
    """By its id, or by the key that a run or an answer gives."""
    artifact = store.find_artifact(user=request.auth, reference=reference)
    return download(io.BytesIO(store.read_artifact(artifact)), artifact.filename)


@router.delete("/artifacts/{path:reference}", response={204: None})
def delete_artifact(request: ApiRequest, reference: str) -> None:
    """Also blanks the journals that hold a copy of it."""
    forget(Choice(user=request.auth, file=reference))
