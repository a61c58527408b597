import io

from django.http import FileResponse, HttpResponse
from django.shortcuts import render

from memory.knowledge.originals import has_pages_to_show, marked_page, open_original
from pipelines.artifacts.store import find_artifact, list_artifacts, read_artifact
from pipelines.assistant.answers import open_citation
from project.web.guards.headers import download
from project.web.views.base import PersonalRequest, page_of, personal


@personal("GET")
def citation(request: PersonalRequest, citation_id: int) -> HttpResponse:
    marked = open_citation(user=request.user, citation_id=citation_id)
    run = request.user.runs.filter(answer__citations=citation_id).only("conversation").first()
    context = {"marked": marked, "citation_id": citation_id, "run": run, "has_page": has_pages_to_show(marked.clause)}
    return render(request, "web/citation.html", context)


@personal("GET")
def cited_page(request: PersonalRequest, citation_id: int) -> HttpResponse:
    marked = open_citation(user=request.user, citation_id=citation_id)
    picture = marked_page(clause=marked.clause, before=marked.before, quote=marked.quote, user=request.user)
    return HttpResponse(picture, content_type="image/png")


@personal("GET")
def original(request: PersonalRequest, citation_id: int) -> FileResponse:
    version = open_citation(user=request.user, citation_id=citation_id).clause.version
    return download(open_original(version=version, user=request.user), version.filename)


@personal("GET")
def listing(request: PersonalRequest) -> HttpResponse:
    artifacts = list_artifacts(user=request.user).select_related("run")
    return render(request, "web/files.html", {"page": page_of(request, artifacts)})


@personal("GET")
def artifact(request: PersonalRequest, reference: str) -> FileResponse:
    found = find_artifact(user=request.user, reference=reference)
    return download(io.BytesIO(read_artifact(found)), found.filename)
