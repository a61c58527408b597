"""The pages and forms about a document's versions: which one, what changed, and whose answers that made outdated."""

import re
from datetime import date
from difflib import SequenceMatcher
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from memory.errors import Forbidden
from memory.knowledge.changes import ClauseChange, compare
from memory.knowledge.models import Document, Version
from memory.knowledge.versions import find_pair, latest_change, state_of
from pipelines.assistant import outdated
from pipelines.assistant.outdated import outdated_answers
from pipelines.models import Run
from project.admin.base import OperatorAdmin, operator
from project.admin.fields import badge, policy_day_field
from project.admin.operations import RowsForm
from project.admin.restricted import readable_ids

# A word in alphabets that use spaces, and a character elsewhere.
WORD = re.compile(r"[A-Za-z0-9]+|.", re.DOTALL)
# Comparing takes time in the square of the length, so a longer clause is shown as replaced whole.
MAX_WORDS = 5000

ANSWERS_A_PAGE = 100
STATES = {
    "in force": _("In force"),
    "scheduled": _("Scheduled"),
    "superseded": _("Superseded"),
    "rolled back": _("Rolled back"),
    "retired": _("Retired"),
}
CHANGES = {
    "added": _("Added"),
    "removed": _("Removed"),
    "changed": _("Changed"),
    "renumbered": _("Renumbered"),
    "retired": _("Retired"),
}


class VersionForm(RowsForm):
    """It starts at the version in force, if that is among the choices."""

    rolled_back = False
    version: Any = forms.ModelChoiceField(Version.objects.none(), label=_("Version"), widget=forms.RadioSelect)

    def prepare(self) -> None:
        field: Any = self.fields["version"]
        states = states_of(self.rows[0])
        choices = self.rows[0].versions.filter(rolled_back_at__isnull=not self.rolled_back)
        field.queryset = choices.order_by("-effective_on", "-number")
        field.label_from_instance = lambda version: _label_of(version, states[version])
        self.initial = {"version": choices.in_force().first() or (choices[0] if len(choices) == 1 else None)}


class RolledBackVersionForm(VersionForm):
    rolled_back = True


class DateForm(VersionForm):
    effective_on = policy_day_field(_("Effective from"))


class CompareForm(forms.Form):
    def __init__(self, data: Any, *, document: Document) -> None:
        super().__init__(data)
        choices = [(version.number, _label_of(version, state)) for version, state in states_of(document).items()]
        for name, label in (("old", _("Old version")), ("new", _("New version"))):
            self.fields[name] = forms.TypedChoiceField(
                label=label, choices=choices, coerce=int, required=False, empty_value=None
            )


def compare_page(site: OperatorAdmin, request: HttpRequest, document: Document) -> HttpResponse:
    asked = CompareForm(request.GET, document=document)
    is_chosen = asked.is_valid() and any(asked.cleaned_data.values())
    old, new = find_pair(document=document, **asked.cleaned_data) if is_chosen else latest_change(document)
    day = new.effective_on if new.effective_on in _days_of_change(document) else timezone.localdate()
    return site.render(
        request,
        "compare",
        _("Compare versions"),
        original=document,
        form=CompareForm({"old": old.number, "new": new.number}, document=document),
        changes=[
            (change, badge(change.kind, CHANGES[change.kind]), _marked_up(change)) for change in compare(old, new)
        ],
        day=day.isoformat(),
        outdated=len({answer.run for answer in outdated_answers(document=document, on=day)}),
    )


def outdated_page(site: OperatorAdmin, request: HttpRequest, document: Document) -> HttpResponse:
    """Who asked what is for those who may view runs. Anyone who may change the document can have them told."""
    days = _days_of_change(document)
    day = next((each for each in days if each.isoformat() == request.GET.get("on")), days[0])
    answers = outdated_answers(document=document, on=day)
    if request.method == "POST":
        if not site.has_operate_permission(request):
            raise Forbidden(_("Your account lacks the permission for this."))
        sent = outdated.tell(answers, document=document, on=day)
        site.record(request, [document.pk], "Told of outdated answers")
        messages.success(request, _("Notices sent: %(count)s. They arrive within a minute.") % {"count": sent})
        return redirect(request.get_full_path())
    reader, runs = operator(request), {answer.run for answer in answers}
    open_runs = readable_ids(Run, runs, reader) if reader.has_perm("pipelines.view_run") else set()
    shown = [answer for answer in answers if str(answer.run) in open_runs]
    page = Paginator(shown, ANSWERS_A_PAGE).get_page(request.GET.get("page"))
    told = outdated.told(page)
    return site.render(
        request,
        "outdated",
        _("Outdated answers"),
        original=document,
        days=days,
        day=day,
        total=len(runs),
        unshown=len(runs) - len(open_runs),
        untold=len(outdated.untold(answers, document=document)),
        may_tell=site.has_operate_permission(request),
        page=page,
        rows=[(each, badge(each.change, CHANGES[each.change]), outdated.notice_id(each) in told) for each in page],
    )


def states_of(document: Document) -> dict[Version, str]:
    """Every version, the latest to take effect first."""
    current = document.versions.in_force().first()
    versions = document.versions.order_by("-effective_on", "-number")
    return {version: state_of(version, in_force=version == current) for version in versions}


def _label_of(version: Version, state: str) -> str:
    values = {"number": version.number, "day": date_format(version.effective_on), "state": STATES[state]}
    return _("Version %(number)s, from %(day)s (%(state)s)") % values


def _days_of_change(document: Document) -> list[date]:
    """Today, and each later day on which a version begins or ends."""
    today, spans = timezone.localdate(), document.versions.standing().values_list("effective_on", "retired_on")
    return sorted({today, *(day for span in spans for day in span if day and day > today)})


def _marked_up(change: ClauseChange) -> str:
    """The clause as HTML, with the words that changed marked."""
    old, new = (WORD.findall(clause.text) if clause else [] for clause in (change.old, change.new))
    if max(len(old), len(new)) > MAX_WORDS:
        old, new = ["".join(old)], ["".join(new)]
    spans = [
        ("".join(old[start:end]), "".join(new[new_start:new_end]))
        for _, start, end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes()
    ]
    return format_html_join("", "{}", ([_marked(was, now)] for was, now in spans))


def _marked(was: str, now: str) -> str:
    return was if was == now else format_html("<del>{}</del><ins>{}</ins>", was, now)
