"""Operations: admin actions that call a plain function, and that ask first when they need to.

They are ordinary actions, so Django checks their permissions. A detail page shows them as buttons.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.auth.models import User
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django_stubs_ext import StrOrPromise

from memory.errors import CrewkeepError
from project.phrases import translated

if TYPE_CHECKING:
    from project.admin.base import OperatorAdmin

MAX_SELECTED = 500


@dataclass(frozen=True)
class Operation:
    label: StrOrPromise
    # "operate" stands for the model's change permission, and "destroy" for its delete permission.
    permission: str = "operate"
    # With a warning or a form, a page asks first. A form is made like a RowsForm, and its values go to the method.
    warning: StrOrPromise = ""
    form: Callable[..., forms.Form] | None = None
    # A function of the row that says more than the warning, such as what else the operation changes.
    caution: Callable[[Any], object] = lambda row: ""
    # Whether a row's page shows the button.
    offered: Callable[[Any], object] = lambda row: True
    # The method takes one row at a time, or with `together` the list.
    together: bool = False
    # It makes sense for only one row at a time.
    single: bool = False

    do_not_call_in_templates = True

    def __call__(self, method: Callable[..., Any]) -> Any:
        @admin.action(description=self.label, permissions=[self.permission])
        @wraps(method)
        def action(site: "OperatorAdmin", request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
            return self.respond(site, request, list(rows[: MAX_SELECTED + 1]), method)

        action.operation = self  # type: ignore[attr-defined]
        return action

    def respond(
        self, site: "OperatorAdmin", request: HttpRequest, rows: list[Model], method: Callable[..., Any]
    ) -> HttpResponse | None:
        most = 1 if self.single else MAX_SELECTED
        if not 0 < len(rows) <= most:
            messages.error(request, _("Select at least one row, and no more than %(most)s.") % {"most": most})
            return None
        data = request.POST if "confirmed" in request.POST else None
        form = (self.form or RowsForm)(data, rows=rows, operator=cast(User, request.user))
        if (self.warning or self.form) and not form.is_valid():
            return self.ask(site, request, rows, form, name=method.__name__)
        values = form.cleaned_data if form.is_bound and form.is_valid() else {}
        shown, refusals = self.apply(site, request, rows, lambda target: method(site, request, target, **values))
        if shown is None and form.visible_fields():
            # Nothing was done, so what was typed is offered again.
            form.add_error(None, forms.ValidationError(refusals))
            return self.ask(site, request, rows, form, name=method.__name__)
        for refusal in refusals:
            messages.error(request, refusal)
        shown = shown or rows[0]
        still_there = site.model._base_manager.filter(pk=shown.pk).exists()
        return redirect(site.url_of(shown)) if request.POST.get("from_detail") and still_there else None

    def ask(
        self, site: "OperatorAdmin", request: HttpRequest, rows: list[Model], form: forms.Form, *, name: str
    ) -> HttpResponse:
        from_detail = request.POST.get("from_detail", "")
        carried = [("confirmed", "yes"), ("action", name), ("from_detail", from_detail)]
        return site.render(
            request,
            "form",
            self.label,
            form=form,
            warning=self.warning,
            rows=[(row, self.caution(row)) for row in rows],
            carried=carried + [(ACTION_CHECKBOX_NAME, row.pk) for row in rows],
            button=self.label,
            # A filter in the list's address may no longer match the row when the form comes back.
            action=site.url("changelist") if self.single else "",
            back=site.url_of(rows[0]) if from_detail else "",
        )

    def apply(
        self, site: "OperatorAdmin", request: HttpRequest, rows: list[Model], call: Callable[[Any], Any]
    ) -> tuple[Model | None, list[str]]:
        """Return the refusals, and the row to show next: one that the method returned, or the first that it took."""
        shown, done, refusals = None, 0, []
        groups = [rows] if self.together else [[row] for row in rows]
        for group in groups:
            # A row that is deleted loses its id.
            ids = [row.pk for row in group]
            try:
                result = call(group if self.together else group[0])
            except CrewkeepError as error:
                refusals.append(translated(error))
                continue
            if isinstance(result, site.model):
                shown = result
            elif shown is None:
                shown = group[0]
            done += len(group)
            site.record(request, ids, str(self.label))
        if done:
            messages.success(
                request, _("%(operation)s: done for %(count)s.") % {"operation": self.label, "count": done}
            )
        return shown, refusals


def passes(check: Callable[..., object], *arguments: Any) -> bool:
    """For `offered`, from the check that the operation itself makes."""
    try:
        check(*arguments)
    except CrewkeepError:
        return False
    return True


class RowsForm(forms.Form):
    def __init__(self, *args: Any, rows: list[Any], operator: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rows, self.operator = rows, operator
        self.prepare()

    def prepare(self) -> None:
        """Fit the fields to the rows."""
