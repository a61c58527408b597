"""Facts: find them, see where they came from, and correct them."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any, cast

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from archive.cold.history import find_message
from memory.errors import NotFound
from memory.facts import editing
from memory.facts.editing import survivor_first
from memory.facts.history import timeline
from memory.facts.remembering import remember, remember_for_team
from memory.models import Fact, Mention, Message, RecallLog
from memory.models.facts import clean_scope
from memory.recall import recall
from memory.recall.index import Filters
from project.admin.base import AdminPage, RecordAdmin, operator
from project.admin.fields import ListField, TypedFilter, UserField, UserFilter, badge, excerpt, text_area, time_field
from project.admin.forgetting import ForgetFactsForm, forget_rows
from project.admin.operations import Operation, RowsForm
from project.admin.restricted import readable, readable_hits, readable_ids

STATES = {
    "active": _("Active"),
    "future": _("Not yet valid"),
    "superseded": _("Superseded"),
    "retired": _("Retired"),
    "expired": _("Expired"),
}
SCORE_PARTS = {
    "keywords": _("keywords"),
    "meaning": _("meaning"),
    "context": _("context"),
    "speaker": _("speaker"),
    "date": _("date"),
    "substance": _("substance"),
    "recency": _("recency"),
    "importance": _("importance"),
    "review": _("review"),
    "correction": _("correction"),
    "relation": _("relation"),
}


class BaseFactForm(forms.Form):
    text = text_area(_("Text"), rows=3)
    type = forms.ChoiceField(label=_("Type"), choices=Fact.Type.choices)
    scope = forms.CharField(label=_("Scope"), initial="/")
    key = forms.CharField(label=_("Key"), required=False, help_text=_("A new fact replaces the one with the same key."))
    categories = ListField(label=_("Categories"), required=False, help_text=_("Separated by commas."))
    importance = forms.FloatField(label=_("Importance"), min_value=0, max_value=1, initial=0.5)
    expires_at = time_field(_("Expires"))


class NewFactForm(BaseFactForm):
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


class EditFactForm(RowsForm, BaseFactForm):
    def prepare(self) -> None:
        self.initial = {name: getattr(self.rows[0], name) for name in self.fields}


class MergeFactsForm(RowsForm):
    keep = forms.ChoiceField(label=_("The fact that stays"), widget=forms.RadioSelect, required=False)

    def prepare(self) -> None:
        facts = survivor_first(self.rows)
        labels = [f"{fact.text} ({_('Pinned')})" if fact.pinned else fact.text for fact in facts]
        field = cast(forms.ChoiceField, self.fields["keep"])
        field.choices = [(fact.pk, label) for fact, label in zip(facts, labels, strict=True)]
        self.initial = {"keep": facts[0].pk}


class RecallForm(forms.Form):
    user = UserField()
    query = forms.CharField(label=_("Query"))
    team = forms.CharField(label=_("Team"), required=False)
    scope = forms.CharField(label=_("Scope"), required=False)
    as_of = time_field(_("As of"))


class StateFilter(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return list(STATES.items())

    def queryset(self, request: HttpRequest, queryset: Any) -> QuerySet[Fact]:
        now = timezone.now()
        superseded, retired = Q(valid_until__lte=now), Q(retired_at__isnull=False)
        return {
            "active": queryset.active(now),
            "superseded": queryset.filter(superseded),
            "retired": queryset.filter(retired & ~superseded),
            "future": queryset.filter(~retired, valid_from__gt=now),
            "expired": queryset.filter(~retired, ~superseded, expires_at__lte=now),
        }.get(self.value() or "", queryset)


class ScopeFilter(TypedFilter):
    title = _("scope")
    parameter_name = "scope"

    def narrow(self, rows: QuerySet, text: str) -> QuerySet:
        scope = clean_scope(text)
        return rows.filter(Q(scope=scope) | Q(scope__startswith=f"{scope.rstrip('/')}/"))


class TeamFilter(TypedFilter):
    title = _("team")
    parameter_name = "memory__team"


def _owner_of(fact: Fact) -> dict[str, Any]:
    return {"user": fact.user, "team": fact.memory.team}


def _archived_source(mention: Mention) -> Message | None:
    if mention.fact.user and mention.event_id:
        with suppress(NotFound):
            return find_message(user=mention.fact.user, event_id=mention.event_id)
    return None


def _is_active(fact: Fact) -> bool:
    return fact.state == "active"


@admin.register(Fact)
class FactAdmin(RecordAdmin):
    list_display = [excerpt("text", _("text")), "owner", "standing", "type", "scope", "since"]
    list_filter = [UserFilter, StateFilter, "type", ScopeFilter, TeamFilter, "pinned"]
    search_fields = ["text", "key"]
    ordering = ["-created_at"]
    prefetch = ("memory__user",)
    fields = [
        "text",
        "owner",
        "standing",
        "type",
        "scope",
        "key",
        "importance",
        "labels",
        "about",
        "is_past",
        "expires_at",
    ]
    detail_template = "admin/crewkeep/fact.html"
    actions = ["edit", "pin", "unpin", "merge", "retire", "restore", "forget"]

    @admin.display(description=_("owner"))
    def owner(self, fact: Fact) -> str:
        return str(fact.memory)

    @admin.display(description=_("state"))
    def standing(self, fact: Fact) -> str:
        pinned = badge("pinned", _("Pinned")) if fact.pinned else ""
        return format_html("{} {}", badge(fact.state, STATES[fact.state]), pinned)

    @admin.display(description=_("since"))
    def since(self, fact: Fact) -> str:
        return timezone.localdate(fact.valid_from).isoformat()

    @admin.display(description=_("categories and entities"))
    def labels(self, fact: Fact) -> str:
        return ", ".join([*fact.categories, *fact.entities])

    def details(self, request: HttpRequest, fact: Fact) -> dict[str, Any]:
        story, reader = timeline(**_owner_of(fact), fact_id=fact.pk), operator(request)
        open_versions = readable_ids(Fact, (version.pk for version in story.versions), reader)
        shown: dict[str, Any] = {
            "timeline": [(each, self.standing(each)) for each in story.versions if str(each.pk) in open_versions],
            "sources": [(source.mention, None) for source in story.sources],
        }
        # A message says more than the fact that came of it, and so does the question for which that was recalled.
        if reader.has_perm("memory.view_conversation"):
            said = [(source.mention, source.message or _archived_source(source.mention)) for source in story.sources]
            shown |= {"sources": said, "sees_chats": True}
        if reader.has_perm("memory.view_recalllog"):
            recalls = readable(RecallLog.objects.filter(pk__in=[log.pk for log in story.recalls]), reader)
            shown |= {"recalls": recalls.order_by("-created_at"), "sees_recalls": True}
        return shown

    @AdminPage(_("Add a fact"), "create")
    def add_fact(self, request: HttpRequest) -> HttpResponse:
        def save(user: Any, team: str, **fields: Any) -> str:
            fact = remember(user=user, **fields) if user else remember_for_team(team=team, **fields)
            self.record(request, [fact.pk], "Added")
            return self.url_of(fact)

        return self.form_page(request, _("Add a fact"), NewFactForm, save)

    @AdminPage(_("Test recall"))
    def test_recall(self, request: HttpRequest) -> HttpResponse:
        # Past messages are shown only to those who may read them.
        sees_chats = operator(request).has_perm("memory.view_conversation")
        form = RecallForm(request.POST or None, initial=request.GET.dict())
        hits = None
        if form.is_valid():
            values = form.cleaned_data
            filters = Filters(scope=values.pop("scope"))
            found = recall(**values, kinds=None if sees_chats else ["fact"], filters=filters, log=False)
            hits = [
                (hit, [asdict(hit.parts)[part] for part in SCORE_PARTS])
                for hit in readable_hits(found, operator(request))
            ]
        return self.render(
            request, "recall", _("Test recall"), form=form, hits=hits, parts=SCORE_PARTS.values(), button=_("Recall")
        )

    @Operation(_("Edit"), form=EditFactForm, offered=_is_active, single=True)
    def edit(self, request: HttpRequest, fact: Fact, **changes: Any) -> Fact:
        return editing.edit(**_owner_of(fact), fact_id=fact.pk, **changes)

    @Operation(_("Pin"), offered=lambda fact: not fact.pinned)
    def pin(self, request: HttpRequest, fact: Fact) -> None:
        editing.pin(**_owner_of(fact), fact_id=fact.pk)

    @Operation(_("Unpin"), offered=lambda fact: fact.pinned)
    def unpin(self, request: HttpRequest, fact: Fact) -> None:
        editing.pin(**_owner_of(fact), fact_id=fact.pk, pinned=False)

    @Operation(
        _("Merge"),
        warning=_("One of these facts stays. The others are retired into it."),
        form=MergeFactsForm,
        offered=lambda fact: False,
        together=True,
    )
    def merge(self, request: HttpRequest, facts: list[Fact], keep: str) -> None:
        editing.merge(**_owner_of(facts[0]), fact_ids=[fact.pk for fact in facts], keep=keep)

    @Operation(
        _("Retire"), warning=_("These facts are no longer recalled, until they are restored."), offered=_is_active
    )
    def retire(self, request: HttpRequest, fact: Fact) -> None:
        editing.retire(**_owner_of(fact), fact_id=fact.pk)

    @Operation(_("Restore"), offered=lambda fact: fact.state not in {"active", "future"})
    def restore(self, request: HttpRequest, fact: Fact) -> Fact:
        return editing.restore(**_owner_of(fact), fact_id=fact.pk)

    @Operation(_("Forget"), "destroy", form=ForgetFactsForm, together=True)
    def forget(self, request: HttpRequest, facts: list[Fact], **options: Any) -> None:
        forget_rows(facts, **options)
