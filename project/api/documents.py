from datetime import date, datetime
from typing import Any

from django.contrib.auth.models import User
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import FileResponse
from ninja import Field, File, Form, Query, Router, Schema, UploadedFile

from memory.errors import NotFound
from memory.jobs.job import Status
from memory.knowledge import ingestion, versions
from memory.knowledge.access import UPLOAD_PERMISSIONS, visible_documents, visible_uploads
from memory.knowledge.models import Document, Ingestion, Version
from memory.knowledge.originals import open_original
from memory.knowledge.prose import normalize_name
from memory.knowledge.retrieval import MAX_LIMIT, Hit, search
from memory.knowledge.versions import VersionRow, list_versions
from project.api.callers import ApiRequest, require
from project.api.openapi import BINARY
from project.api.shapes import Body, Day, Page, Paging, Results
from project.api.waiting import WAIT, once_settled
from project.web.guards.headers import download

router = Router(tags=["Documents"])

CHANGE = "knowledge.change_document"


class DocumentOut(Schema):
    id: int
    name: str
    collection: str = Field(validation_alias="collection.name")
    version: int | None = Field(description="The version in force today.")
    retired_on: date | None = Field(description="The retirement that holds today, or else the next one.")
    created_at: datetime


class ClauseOut(Schema):
    clause: str = Field(validation_alias="label")
    path: list[str]
    page: int | None
    text: str
    ocr: bool = Field(description="Some of the text was recognised in a picture, so it may be misread.")


class Ingested(Schema):
    document: str
    version: int | None
    status: str = Field(description="ready, unchanged or failed.")
    clauses: int
    error: str | None
    warnings: list[str]


class Upload(Schema):
    id: int
    filename: str
    status: Status
    percent: int
    results: list[Ingested] = Field(description="One for each document in the file, once the upload has ended.")

    @staticmethod
    def resolve_results(job: Ingestion) -> Any:
        return ingestion.outcomes(job)


class Placement(Schema):
    name: str = Field("", description="The document's name. By default, the file's.")
    collection: str = Field("", description="A new name makes a collection that is open to everybody.")
    effective: Day | None = None


class WhichVersion(Schema):
    version: int | None = Field(None, description="By default, the one in force.")
    as_of: Day | None = None

    def of(self, document: Document) -> Version:
        return versions.find_version(document=document, number=self.version, as_of=self.as_of)


class SearchIn(Body):
    query: str = Field(examples=["How many days of annual leave do I get?"])
    limit: int = Field(10, ge=1, le=MAX_LIMIT)
    as_of: Day | None = None


@router.post("/search", response=Results[Hit])
def search_clauses(request: ApiRequest, body: SearchIn) -> Any:
    """The best clauses in force, among the documents that the user may read."""
    return {"items": search(body.query, user=request.auth, limit=body.limit, as_of=body.as_of)}


@router.get("/documents", response=Page[DocumentOut], url_name="documents")
def list_documents(request: ApiRequest, paging: Query[Paging], name: str = "", collection: str = "") -> Any:
    wanted = {"name": normalize_name(name), "collection__name": normalize_name(collection)}
    return paging.of(documents_of(request.auth).filter(**{field: value for field, value in wanted.items() if value}))


@router.post("/documents", response={200: Upload, 202: Upload}, url_name="documents")
def upload_document(request: ApiRequest, file: File[UploadedFile], place: Form[Placement], wait: float = WAIT) -> Any:
    """A name that is already there gets a new version, so this needs the permissions to add and to change."""
    require(request.auth, *UPLOAD_PERMISSIONS)
    job = ingestion.upload(
        content=file,
        filename=file.name or "",
        name=place.name,
        collection=place.collection,
        effective_on=place.effective,
        user=request.auth,
    )
    return once_settled(request, [job], wait, lambda: Upload.from_orm(job).model_dump())


@router.get("/uploads/{int:upload_id}", response=Upload)
def get_upload(request: ApiRequest, upload_id: int, wait: float = WAIT) -> Any:
    job = visible_uploads(user=request.auth).filter(user=request.auth, pk=upload_id).first()
    if job:
        return once_settled(request, [job], wait, lambda: Upload.from_orm(job).model_dump())
    raise NotFound(f"There is no upload {upload_id}.")


@router.get("/documents/{int:document_id}", response=DocumentOut)
def get_document(request: ApiRequest, document_id: int) -> Any:
    return find(request.auth, document_id)


@router.get("/documents/{int:document_id}/versions", response=Page[VersionRow])
def list_document_versions(request: ApiRequest, document_id: int, paging: Query[Paging]) -> Any:
    return paging.of(list_versions(document=find(request.auth, document_id), user=request.auth))


@router.get("/documents/{int:document_id}/clauses", response=Page[ClauseOut])
def list_clauses(request: ApiRequest, document_id: int, which: Query[WhichVersion], paging: Query[Paging]) -> Any:
    """In reading order."""
    return paging.of(which.of(find(request.auth, document_id)).clauses.all())


@router.get("/documents/{int:document_id}/file", openapi_extra=BINARY)
def download_original(request: ApiRequest, document_id: int, which: Query[WhichVersion]) -> FileResponse:
    version = which.of(find(request.auth, document_id))
    return download(open_original(version=version, user=request.auth), version.filename)


@router.post("/documents/{int:document_id}/retire", response=DocumentOut)
def retire_document(request: ApiRequest, document_id: int, on: Day | None = None) -> Any:
    """Stop searching it from that day, or from today. Old citations still open."""
    versions.retire(document=find_to_change(request.auth, document_id), on=on)
    return find(request.auth, document_id)


@router.post("/documents/{int:document_id}/restore", response=DocumentOut)
def restore_document(request: ApiRequest, document_id: int, version: int | None = None) -> Any:
    """Undo its retirement or, with `version`, the rollback of that version."""
    document = find_to_change(request.auth, document_id)
    if version is None:
        versions.restore_document(document=document)
    else:
        versions.restore_version(version=versions.find_version(document=document, number=version))
    return find(request.auth, document_id)


@router.post("/documents/{int:document_id}/rollback", response=DocumentOut)
def roll_back_document(request: ApiRequest, document_id: int, version: int | None = None) -> Any:
    """Withdraw a version as if it had never been loaded. By default, the one in force."""
    versions.roll_back(document=find_to_change(request.auth, document_id), number=version)
    return find(request.auth, document_id)


def documents_of(user: User) -> QuerySet[Document]:
    in_force = Version.objects.in_force().filter(document=OuterRef("pk")).values("number")
    documents = visible_documents(user=user).select_related("collection").prefetch_related("versions")
    return documents.annotate(version=Subquery(in_force))


def find(user: User, document_id: int) -> Document:
    if document := documents_of(user).filter(pk=document_id).first():
        return document
    raise NotFound(f"There is no document {document_id}.")


def find_to_change(user: User, document_id: int) -> Document:
    document = find(user, document_id)
    require(user, CHANGE)
    return document
