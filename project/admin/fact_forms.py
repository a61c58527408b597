from typing import Any, cast

from django import forms
from django.utils.translation import gettext_lazy as _

from memory.facts.editing import survivor_first
from memory.models import Fact
from project.admin.fields import ListField, UserField, text_area, time_field
from project.admin.operations import RowsForm


class FactForm(forms.Form):
    text = text_area(_("Text"), rows=3)
    type = forms.ChoiceField(label=_("Type"), choices=Fact.Type.choices)
    scope = forms.CharField(label=_("Scope"), initial="/")
    key = forms.CharField(label=_("Key"), required=False, help_text=_("A new fact replaces the one with the same key."))
    categories = ListField(label=_("Categories"), required=False, help_text=_("Separated by commas."))
    importance = forms.FloatField(label=_("Importance"), min_value=0, max_value=1, initial=0.5)
    expires_at = time_field(_("Expires"))


class NewFactForm(FactForm):
    user = UserField(required=False)
    team = forms.CharField(
        label=_("Team"), required=False, help_text=_("A crew's name, to share it with all its users.")
    )
    at = time_field(_("True since"))
    field_order = ["user", "team"]

    def clean(self) -> dict[str, Any]:
        if not self.errors and bool(self.cleaned_data["user"]) == bool(self.cleaned_data["team"]):
            raise forms.ValidationError(_("Name either a user or a team."))
        return self.cleaned_data


class EditFactForm(RowsForm, FactForm):
    def prepare(self) -> None:
        self.initial = {name: getattr(self.rows[0], name) for name in self.fields}


class MergeFactsForm(RowsForm):
    keep = forms.ChoiceField(label=_("The fact that stays"), widget=forms.RadioSelect, required=False)

    def prepare(self) -> None:
        facts = survivor_first(self.rows)
        labels = [f"{fact.text} ({_('Pinned')})" if fact.pinned else fact.text for fact in facts]
        cast(forms.ChoiceField, self.fields["keep"]).choices = list(
            zip((fact.pk for fact in facts), labels, strict=True)
        )
        self.initial = {"keep": facts[0].pk}


class RecallForm(forms.Form):
    user = UserField()
    query = forms.CharField(label=_("Query"))
    team = forms.CharField(label=_("Team"), required=False)
    scope = forms.CharField(label=_("Scope"), required=False)
    as_of = time_field(_("As of"))
