"""django-celery-beat's schedule, with a form that checks a scheduled crew before its first run is due."""

import json
from typing import Any

import django_celery_beat.admin  # noqa: F401 (its pages must be registered before they are replaced)
from django import forms
from django.contrib import admin
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from django_celery_beat.models import PeriodicTask, SolarSchedule

from memory.chats.entries import clean_label
from memory.errors import CrewkeepError
from memory.text import storable_json
from memory.users import DEFAULT_USER, clean_name
from pipelines.runs.crews import find_crew
from pipelines.runs.inputs import clean_budget, clean_inputs, clean_time_limit
from pipelines.runs.submission import check_crews
from pipelines.tasks import run_crew
from project.schedule.routines import ROUTINES

CREW_ARGUMENTS = {"crew", "user", "inputs", "session", "max_tokens", "deadline_seconds", "follow_ups"}
CREW_EXAMPLE = '{"crew": "sales-analysis", "user": "local", "inputs": {"figures": "north 120, south 80"}}'


class EntryForm(forms.ModelForm):
    task = forms.ChoiceField(
        label=_("Job"), choices=[(run_crew.name, _("Run a crew")), *((each.task, each.title) for each in ROUTINES)]
    )
    kwargs = forms.CharField(
        label=_("Arguments"),
        initial="{}",
        widget=forms.Textarea({"rows": 4}),
        help_text=format_lazy("{} <code>{}</code>", _("For a crew, JSON such as"), CREW_EXAMPLE),
    )

    def clean_kwargs(self) -> str:
        try:
            arguments = storable_json(json.loads(self.cleaned_data["kwargs"]))
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(_("This is not JSON: %s") % error) from None
        if self.cleaned_data.get("task") == run_crew.name:
            check_crew_arguments(arguments)
        elif arguments != {}:
            raise forms.ValidationError(_("This job takes no arguments."))
        return json.dumps(arguments, ensure_ascii=False)


def check_crew_arguments(arguments: Any) -> None:
    if not (isinstance(arguments, dict) and {"crew"} <= arguments.keys() <= CREW_ARGUMENTS):
        raise forms.ValidationError(_("Name the crew. The keys are: %s.") % ", ".join(sorted(CREW_ARGUMENTS)))
    try:
        crew, inputs = find_crew(str(arguments["crew"])), clean_inputs(arguments.get("inputs") or {})
        if missing := [name for name in crew.required_inputs if name not in inputs]:
            raise forms.ValidationError(_("The crew needs these inputs: %s.") % ", ".join(missing))
        check_crews(crew.name, arguments.get("follow_ups") or [], given=set(inputs))
        clean_name(str(arguments.get("user", DEFAULT_USER)))
        clean_label(str(arguments.get("session", "")), "session")
        clean_budget(arguments.get("max_tokens"))
        clean_time_limit(arguments.get("deadline_seconds"))
    except CrewkeepError as error:
        raise forms.ValidationError(str(error)) from None


admin.site.unregister([PeriodicTask, SolarSchedule])


@admin.register(PeriodicTask)
class EntryAdmin(admin.ModelAdmin):
    """The stock page has actions that check no permission, and a script that the security policy blocks."""

    form = EntryForm
    list_display = ["name", "enabled", "when", "last_run_at"]
    list_filter = ["enabled", "task"]
    list_select_related = ["interval", "crontab", "clocked"]
    search_fields = ["name"]
    fieldsets = [
        (None, {"fields": ["name", "task", "kwargs", "enabled", "description"]}),
        (_("When"), {"fields": ["interval", "crontab", "clocked", "start_time", "one_off", "expire_seconds"]}),
    ]

    @admin.display(description=_("when"))
    def when(self, entry: PeriodicTask) -> str:
        return entry.crontab.human_readable if entry.crontab else str(entry.scheduler)
