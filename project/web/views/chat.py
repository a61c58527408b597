from contextlib import suppress
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _

from archive.cold import journals
from archive.cold.history import find_message
from memory.errors import Conflict
from memory.facts.remembering import remember
from memory.jobs.job import Status
from memory.knowledge.access import may_upload, searched_documents
from memory.knowledge.models import Version
from memory.models import Conversation, Message
from pipelines.assistant.questions import ask
from pipelines.models import Run
from pipelines.reminders.schedule import mark_read
from pipelines.runs.control import cancel_run
from pipelines.runs.submission import find_run
from project.server.rates import RateLimited, count_run
from project.streams import run_stream
from project.web.forms import FactForm, FeedbackForm, QuestionForm
from project.web.models import Feedback
from project.web.transcripts import progress_of, read_transcript, titled_conversations
from project.web.views.base import PersonalRequest, errors_on, is_visit, page_of, personal, posted, previous_page

DOCUMENTS_SHOWN = 6


@personal("GET", "POST")
def show(request: PersonalRequest, conversation_id: int | None = None) -> HttpResponse:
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


def draw(request: PersonalRequest, conversation: Conversation | None, form: QuestionForm) -> HttpResponse:
    if conversation:
        transcript = read_transcript(conversation=conversation, page=request.GET.get("page"))
        if is_visit(request):
            mark_read(user=request.user, event_id__in=[turn.message.event_id for turn in transcript.turns])
        return render(request, "web/chat.html", {"form": form, "conversation": conversation, "transcript": transcript})
    searched = Version.objects.filter(document__in=searched_documents(user=request.user))
    versions = searched.in_force().select_related("document").order_by("-created_at")
    shown = versions[:DOCUMENTS_SHOWN]
    context = {"form": form, "versions": shown, "unshown": versions.count() - len(shown)}
    context["may_upload"] = request.user.is_staff and may_upload(request.user)
    return render(request, "web/welcome.html", context)


@personal("GET")
def conversations(request: PersonalRequest) -> HttpResponse:
    listed = titled_conversations(user=request.user).exclude(active_at=None)
    return render(request, "web/conversations.html", {"page": page_of(request, listed)})


@personal("GET")
def progress(request: PersonalRequest, run_id: UUID) -> HttpResponse:
    """The steps of a run, for the page's script. No content means that it has settled."""
    run = find_run(run_id, user=request.user)
    if not run.is_active:
        return HttpResponse(status=204)
    return render(request, "web/steps.html", {"progress": progress_of(run)})


@personal("GET")
def stream(request: PersonalRequest, run_id: UUID) -> HttpResponseBase:
    return run_stream(request, find_run(run_id, user=request.user))


@personal("POST")
def stop(request: PersonalRequest, run_id: UUID) -> HttpResponse:
    run = find_run(run_id, user=request.user)
    # The answer may have arrived just before the click.
    with suppress(Conflict):
        cancel_run(run=run)
    return back_to(run)


@personal("POST")
def retry(request: PersonalRequest, run_id: UUID) -> HttpResponse:
    run = find_run(run_id, user=request.user)
    count_run(request.user)
    try:
        journals.retry(run=run)
    except Conflict:
        # It may have been tried again from another tab, which is no failure.
        if run.status in (Status.FAILED, Status.CANCELLED):
            messages.error(request, _("That question cannot be tried again. Ask it anew."))
            return redirect(previous_page(request))
    return back_to(run)


@personal("POST")
def feedback(request: PersonalRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(request.user.runs.filter(answer__isnull=False), pk=run_id)
    form = FeedbackForm(request.POST)
    if not form.is_valid():
        raise BadRequest("An answer is marked as helpful or wrong.")
    if verdict := form.cleaned_data["verdict"]:
        Feedback.objects.update_or_create(run=run, defaults={"verdict": verdict})
    else:
        Feedback.objects.filter(run=run).delete()
    return back_to_turn(request, run.pk)


@personal("POST")
def remember_message(request: PersonalRequest, event_id: UUID) -> HttpResponse:
    said = find_message(user=request.user, event_id=event_id)
    if said.role != Message.Role.USER:
        raise Http404
    form = FactForm({"text": said.content})
    if form.is_valid():
        with errors_on(form):
            remember(user=request.user, source=said, **form.cleaned_data)
            return back_to_turn(request, said.run_id)
    messages.error(request, " ".join(str(error) for errors in form.errors.values() for error in errors))
    return redirect(previous_page(request))


def back_to_turn(request: PersonalRequest, run_id: UUID | None) -> HttpResponse:
    """The turn may be on an older page of its conversation."""
    return redirect(f"{previous_page(request)}#run-{run_id}")


def back_to(run: Run) -> HttpResponse:
    if run.conversation_id is None:
        return redirect("web:home")
    return redirect(reverse("web:conversation", args=[run.conversation_id], fragment=f"run-{run.pk}"))
