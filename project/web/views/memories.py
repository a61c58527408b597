"""The pages on which a person reads and corrects what is remembered of them: facts, notes and entities."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from memory.blocks import read_blocks, replace_block
from memory.entities import entity_profile, name_key, with_other_names
from memory.facts import editing
from memory.facts.history import timeline
from memory.facts.remembering import merge_entities
from memory.models import Entity
from memory.models.facts import NAME_LENGTH
from memory.text import storable
from pipelines.learning.remembering import remember
from project.web.forms import FactForm, NoteForm
from project.web.neighbourhood import draw
from project.web.views.base import PersonalRequest, errors_on, page_of, personal, posted

MAX_SEARCH_LENGTH = 200
SUGGESTIONS = 200


class MergeForm(forms.Form):
    other = forms.CharField(
        label=gettext_lazy("It is the same as"), max_length=NAME_LENGTH, widget=forms.TextInput({"list": "names"})
    )

    def __init__(self, *args: Any, entity: Entity) -> None:
        super().__init__(*args)
        self.others = entity.memory.entities.exclude(pk=entity.pk).order_by("folded")

    def clean_other(self) -> Entity:
        other = self.others.filter(folded=name_key(self.cleaned_data["other"])).first()
        if other is None:
            raise forms.ValidationError(_("I know nothing else by that name."))
        return other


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


@personal("GET")
def list_entities(request: PersonalRequest) -> HttpResponse:
    page = page_of(request, Entity.objects.filter(memory__user=request.user).order_by("folded"))
    return render(request, "web/entities.html", {"page": page, "entities": with_other_names(page)})


@personal("GET", "POST")
def show_entity(request: PersonalRequest, entity_id: int) -> HttpResponse:
    entity = get_object_or_404(Entity, pk=entity_id, memory__user=request.user)
    form = MergeForm(posted(request), entity=entity)
    if form.is_valid():
        with errors_on(form):
            merge_entities(kept=entity, other=form.cleaned_data["other"])
            messages.success(request, _("Merged. To part them again, forget the fact that says so."))
            return redirect(url_of(entity))
    known = entity_profile(entity, request.user.facts.all())
    context = {
        "known": known,
        "picture": draw(known, owner=_("You"), url_of=url_of),
        "form": form,
        "names": form.others[:SUGGESTIONS],
    }
    return render(request, "web/entity.html", context)


def done(request: PersonalRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("web:memory")


def url_of(entity: Entity) -> str:
    return reverse("web:entity", args=[entity.pk])
