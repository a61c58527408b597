from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from memory.blocks import read_blocks, replace_block
from memory.facts import editing
from memory.facts.history import timeline
from memory.models.facts import Entity
from memory.text import storable
from pipelines.learning.remembering import remember
from project.web.forms import FactForm, NoteForm
from project.web.views.base import PersonalRequest, errors_on, page_of, personal, posted

MAX_SEARCH_LENGTH = 200


@personal("GET", "POST")
def listing(request: PersonalRequest) -> HttpResponse:
    form = FactForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            remember(user=request.user, **form.cleaned_data)
            return done(request, _("I will remember that."))
    search = storable(request.GET.get("search", "")).strip()[:MAX_SEARCH_LENGTH]
    facts = request.user.facts.active().filter(text__icontains=search).order_by("-valid_from", "pk")
    context = {
        "form": form,
        "search": search,
        "page": page_of(request, facts.prefetch_related("named")),
        "notes": read_blocks(user=request.user),
        "has_entities": Entity.objects.filter(memory__user=request.user).exists(),
    }
    return render(request, "web/memory.html", context)


@personal("GET", "POST")
def correct(request: PersonalRequest, fact_id: UUID) -> HttpResponse:
    history = timeline(user=request.user, fact_id=fact_id)
    form = FactForm(posted(request), initial={"text": history.fact.text})
    if form.is_valid():
        with errors_on(form):
            editing.edit(user=request.user, fact_id=fact_id, **form.cleaned_data)
            return done(request, _("Corrected."))
    return render(request, "web/correct.html", {"form": form, "history": history})


@personal("GET", "POST")
def note(request: PersonalRequest, label: str) -> HttpResponse:
    block = next((block for block in read_blocks(user=request.user) if block.label == label), None)
    if block is None:
        raise Http404
    form = NoteForm(posted(request), initial={"text": block.text, "version": block.version})
    if form.is_valid():
        with errors_on(form):
            replace_block(user=request.user, label=label, author=request.user.username, **form.cleaned_data)
            return done(request, _("Corrected."))
    return render(request, "web/correct.html", {"form": form, "note": block})


def done(request: PersonalRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("web:memory")
