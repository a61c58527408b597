from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from memory.entities import listed, name_key, portrait
from memory.facts.remembering import merge_entities
from memory.models.facts import NAME_LENGTH, Entity
from project.web.neighbourhood import draw
from project.web.views.base import PersonalRequest, errors_on, page_of, personal, posted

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


@personal("GET")
def listing(request: PersonalRequest) -> HttpResponse:
    page = page_of(request, Entity.objects.filter(memory__user=request.user).order_by("folded"))
    return render(request, "web/entities.html", {"page": page, "entities": listed(page)})


@personal("GET", "POST")
def show(request: PersonalRequest, entity_id: int) -> HttpResponse:
    entity = get_object_or_404(Entity, pk=entity_id, memory__user=request.user)
    form = MergeForm(posted(request), entity=entity)
    if form.is_valid():
        with errors_on(form):
            merge_entities(kept=entity, other=form.cleaned_data["other"])
            messages.success(request, _("Merged. To part them again, forget the fact that says so."))
            return redirect(url_of(entity))
    known = portrait(entity, request.user.facts.all())
    context = {
        "known": known,
        "picture": draw(known, owner=_("You"), url_of=url_of),
        "form": form,
        "names": form.others[:SUGGESTIONS],
    }
    return render(request, "web/entity.html", context)


def url_of(entity: Entity) -> str:
    return reverse("web:entity", args=[entity.pk])
