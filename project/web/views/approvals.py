from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from pipelines.runs import approvals
from project.web.forms import TextField
from project.web.views.base import PersonalRequest, errors_on, page_of, personal


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(choices=[("approve", "approve"), ("reject", "reject")])
    comment = TextField(rows=2, required=False, max_length=approvals.MAX_COMMENT_LENGTH)
    # Ties the decision to the draft that was read.
    approval_id = forms.IntegerField(min_value=1, max_value=2**62)


@personal("GET")
def listing(request: PersonalRequest) -> HttpResponse:
    return show(request, DecisionForm())


@personal("POST")
def decide(request: PersonalRequest, run_id: UUID) -> HttpResponse:
    run, form = approvals.find_run_to_decide(run_id, user=request.user), DecisionForm(request.POST)
    if form.is_valid():
        values = dict(form.cleaned_data)
        act = approvals.approve if values.pop("decision") == "approve" else approvals.reject
        with errors_on(form):
            act(run=run, by=request.user, **values)
            messages.success(request, _("The run goes on."))
            return redirect("web:approvals")
    return show(request, form)


def show(request: PersonalRequest, form: DecisionForm) -> HttpResponse:
    return render(
        request, "web/approvals.html", {"page": page_of(request, approvals.waiting_for(request.user)), "form": form}
    )
