from contextlib import suppress
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from archive import journals
from memory.errors import Conflict
from memory.knowledge.access import searched_documents
from memory.knowledge.models import Version
from memory.models import Conversation
from pipelines.assistant.asking import ask
from pipelines.models import Run
from pipelines.runs.control import cancel_run
from pipelines.runs.submission import find_run
from project.web.conversations import titled_conversations
from project.web.forms import QuestionForm
from project.web.guards.rates import RateLimited, count_run
from project.web.progress import progress_of
from project.web.transcripts import read_transcript
from project.web.views.base import Request, errors_on, page_of, personal, posted

DOCUMENTS_SHOWN = 6


@personal("GET", "POST")
def show(request: Request, conversation_id: int | None = None) -> HttpResponse:
    conversation = None
    if conversation_id is not None:
        conversation = get_object_or_404(titled_conversations(user=request.user), pk=conversation_id)
    form = QuestionForm(posted(request))
    if form.is_valid():
        try:
            with errors_on(form):
                count_run(request.user)
                session = conversation.session if conversation else ""
                return back_to(ask(user=request.user, session=session, **form.cleaned_data))
        except RateLimited as limited:
            form.add_error(None, str(limited))
            response = draw(request, conversation, form)
            response.status_code, response["Retry-After"] = 429, limited.seconds
            return response
    return draw(request, conversation, form)


def draw(request: Request, conversation: Conversation | None, form: QuestionForm) -> HttpResponse:
    if conversation:
        transcript = read_transcript(conversation=conversation, page=request.GET.get("page"))
        return render(request, "web/chat.html", {"form": form, "conversation": conversation, "transcript": transcript})
    searched = Version.objects.filter(document__in=searched_documents(user=request.user))
    versions = searched.in_force().select_related("document").order_by("-created_at")
    shown = versions[:DOCUMENTS_SHOWN]
    context = {"form": form, "versions": shown, "unshown": versions.count() - len(shown)}
    return render(request, "web/welcome.html", context)


@personal("GET")
def conversations(request: Request) -> HttpResponse:
    listed = titled_conversations(user=request.user).exclude(active_at=None)
    return render(request, "web/conversations.html", {"page": page_of(request, listed)})


@personal("GET")
def progress(request: Request, run_id: UUID) -> HttpResponse:
    """The steps of a run, for the page's script. No content means that it has settled."""
    run = find_run(run_id, user=request.user)
    if not run.is_active:
        return HttpResponse(status=204)
    return render(request, "web/steps.html", {"progress": progress_of(run)})


@personal("POST")
def stop(request: Request, run_id: UUID) -> HttpResponse:
    run = find_run(run_id, user=request.user)
    # The answer may have arrived just before the click.
    with suppress(Conflict):
        cancel_run(run=run)
    return back_to(run)


@personal("POST")
def retry(request: Request, run_id: UUID) -> HttpResponse:
    run = find_run(run_id, user=request.user)
    count_run(request.user)
    # After a double click it is under way already.
    with suppress(Conflict):
        journals.retry(run=run)
    return back_to(run)


def back_to(run: Run) -> HttpResponse:
    if run.conversation_id is None:
        return redirect("web:home")
    return redirect(reverse("web:conversation", args=[run.conversation_id], fragment=f"run-{run.pk}"))
