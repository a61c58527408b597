"""The pages on which a person forgets a fact, or deletes a conversation, message or file. Each asks first."""

from dataclasses import replace
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _

from archive.cold.history import find_message
from archive.forgetting.jobs import forget
from memory.facts import editing
from memory.facts.forgetting import Choice
from project.web.confirmation import ConfirmationForm
from project.web.views.base import PersonalRequest, personal, posted


@personal("GET", "POST")
def fact(request: PersonalRequest, fact_id: UUID) -> HttpResponse:
    found = editing.get_fact(user=request.user, fact_id=fact_id)
    choice = Choice(user=request.user, ids=[found.pk])
    return confirm(request, choice, _("Forget this?"), found.text, back=reverse("web:memory"), done=_("Forgotten."))


@personal("GET", "POST")
def message(request: PersonalRequest, event_id: UUID) -> HttpResponse:
    found = find_message(user=request.user, event_id=event_id)
    choice, back = Choice(user=request.user, ids=[event_id]), reverse("web:conversation", args=[found.conversation_id])
    return confirm(request, choice, _("Delete this message?"), found.content, back=back, done=_("Deleted."))


@personal("GET", "POST")
def conversation(request: PersonalRequest, conversation_id: int) -> HttpResponse:
    found = get_object_or_404(request.user.conversations, pk=conversation_id)
    choice, back = Choice(user=request.user, session=found.session), reverse("web:conversations")
    return confirm(request, choice, _("Delete this conversation?"), "", back=back, done=_("Deleted."))


@personal("GET", "POST")
def file(request: PersonalRequest, file_id: int) -> HttpResponse:
    found = get_object_or_404(request.user.artifacts, pk=file_id)
    choice = Choice(user=request.user, file=found.pk)
    return confirm(request, choice, _("Delete this file?"), found.name, back=reverse("web:files"), done=_("Deleted."))


def confirm(
    request: PersonalRequest, choice: Choice, title: str, subject: str, *, back: str, done: str
) -> HttpResponse:
    form = ConfirmationForm(posted(request), choices=[choice])
    if form.is_valid():
        forget(replace(choice, delete_withheld=form.cleaned_data["delete_withheld"]))
        messages.success(request, done)
        return redirect(back)
    return render(request, "web/forget.html", {"form": form, "title": title, "subject": subject, "back": back})
