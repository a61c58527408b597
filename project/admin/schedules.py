"""django-celery-beat's schedule, on one page: Crewkeep's own jobs, and the crews that operators add."""

from typing import Any

import django_celery_beat.admin  # noqa: F401 (its pages must be registered before they are replaced)
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _
from django_celery_beat.models import ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask, SolarSchedule

from memory.errors import Conflict
from memory.users import DEFAULT_USER
from pipelines.runs.crews import SCHEDULED_TASK, arguments_of, switch_schedules
from project.admin.base import AdminPage, OperatorAdmin
from project.admin.schedule_forms import PERIODS, WEEKDAYS, CrewForm, JobForm, TimeForm, time_values
from project.phrases import translated
from project.schedule.entries import next_times, problem_of, title_of
from project.schedule.routines import ROUTINES

TIME_FIELDS = ["repeat", "weekdays", "day", "at", "line", "zone", "every", "period", "once_at", "coming"]
MORE_FIELDS = ["start_time", "expires", "description"]
CREW_FIELDSETS: Any = [
    (None, {"fields": ["name", "crew", "user", "inputs", "enabled"]}),
    (_("When"), {"fields": TIME_FIELDS}),
    (
        _("More options"),
        {
            "fields": ["session", "max_tokens", "deadline_seconds", "follow_ups", *MORE_FIELDS],
            "classes": ["collapse"],
        },
    ),
]
JOB_FIELDSETS: Any = [
    (None, {"fields": ["name", "task", "enabled"]}),
    (_("When"), {"fields": TIME_FIELDS}),
    (_("More options"), {"fields": MORE_FIELDS, "classes": ["collapse"]}),
]
JOBS = {routine.task: routine.title for routine in ROUTINES}

admin.site.unregister([PeriodicTask, ClockedSchedule, CrontabSchedule, IntervalSchedule, SolarSchedule])


@admin.register(PeriodicTask)
class EntryAdmin(OperatorAdmin):
    list_display = ["title", "runs", "when", "coming"]
    list_select_related = ("interval", "crontab", "clocked", "solar")
    search_fields = ["name"]
    ordering = ["-pk"]
    readonly_fields = ["coming"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_destroy_permission(request)

    def is_for_crew(self, request: HttpRequest, entry: PeriodicTask | None) -> bool:
        return entry.task == SCHEDULED_TASK if entry else "job" not in request.GET

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, form=CrewForm if self.is_for_crew(request, obj) else JobForm)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj and not self.has_change_permission(request):
            return [(None, {"fields": ["title", "runs", "given", "enabled", "when", "coming", "description"]})]
        return CREW_FIELDSETS if self.is_for_crew(request, obj) else JOB_FIELDSETS

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        return [*self.list_display, "toggle" if self.has_change_permission(request) else "enabled"]

    def tools_for(self, request: HttpRequest) -> list[tuple[Any, str]]:
        add = self.url("add")
        offered = [(_("Schedule a crew"), add), (_("Schedule a maintenance job"), f"{add}?job")]
        return offered if self.has_add_permission(request) else []

    @admin.display(description=_("name"), ordering="name")
    def title(self, entry: PeriodicTask) -> str:
        return title_of(entry)

    @admin.display(description=_("what it runs"))
    def runs(self, entry: PeriodicTask) -> Any:
        if entry.task != SCHEDULED_TASK:
            return JOBS.get(entry.task, entry.task)
        return _("%(crew)s, for %(user)s") % ({"crew": "?", "user": DEFAULT_USER} | arguments_of(entry))

    @admin.display(description=_("inputs"))
    def given(self, entry: PeriodicTask) -> str:
        return CrewForm.base_fields["inputs"].prepare_value(arguments_of(entry).get("inputs") or {})

    @admin.display(description=_("when"))
    def when(self, entry: PeriodicTask) -> str:
        if entry.solar or not entry.scheduler:
            return str(entry.solar or "")
        return in_words({"repeat": "once"} if entry.one_off else time_values(entry))

    @admin.display(description=_("next three times"))
    def coming(self, entry: PeriodicTask) -> str:
        """The page's script keeps it in step with the form."""
        problem = problem_of(entry) if entry.pk and entry.enabled else None
        shown = as_problem(problem) if problem else as_lines(entry) if entry.pk and entry.enabled else "-"
        return format_html('<div data-next-times="{}" aria-live="polite">{}</div>', self.url("preview"), shown)

    @admin.display(description=_("on"))
    def toggle(self, entry: PeriodicTask) -> str:
        return format_html(
            '<button class="switch" role="switch" aria-checked="{}" aria-label="{}" formaction="{}" name="on" '
            'value="{}" form="row-action"></button>',
            "true" if entry.enabled else "false",
            title_of(entry),
            self.url("switch", entry.pk),
            "" if entry.enabled else "yes",
        )

    @AdminPage(_("Switch"), "operate", of_row=True)
    def switch(self, request: HttpRequest, entry: PeriodicTask) -> HttpResponse:
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        on = bool(request.POST.get("on"))
        if on:
            if problem := problem_of(entry):
                raise Conflict(problem)
            if not next_times(entry, 1):
                raise Conflict("That time has passed.")
        switch_schedules([entry], on=on)
        self.record(request, [entry.pk], "Switched on" if on else "Switched off")
        words = _("%(name)s is switched on.") if on else _("%(name)s is switched off.")
        messages.success(request, words % {"name": title_of(entry)})
        return redirect(self.url("changelist"))

    def has_preview_permission(self, request: HttpRequest) -> bool:
        return self.has_add_permission(request) or self.has_change_permission(request)

    @AdminPage(_("next three times"), "preview", is_linked=False)
    def preview(self, request: HttpRequest) -> HttpResponse:
        form = TimeForm(request.GET)
        if form.is_valid():
            return HttpResponse(as_lines(form.instance))
        causes = [errors[0] for name, errors in form.errors.items() if not form.has_error(name, "required")]
        return HttpResponse(as_problem(causes[0]) if causes else "-")


def in_words(values: dict[str, Any]) -> str:
    match values:
        case {"repeat": "interval", "every": every, "period": period}:
            return _("Every %(count)s %(unit)s") % {"count": every, "unit": PERIODS.get(period, period)}
        case {"repeat": "once"}:
            return str(_("Once"))
        case {"repeat": "week", "weekdays": days, "at": at}:
            names = _("Every day") if len(days) == len(WEEKDAYS) else ", ".join(str(WEEKDAYS[day]) for day in days)
            words = f"{names} {at:%H:%M}"
        case {"repeat": "month", "day": day, "at": at}:
            words = _("Day %(day)s of every month, %(time)s") % {"day": day, "time": f"{at:%H:%M}"}
        case _:
            words = values["line"]
    return words if values["zone"] == timezone.get_default_timezone_name() else f"{words} ({values['zone']})"


def as_lines(entry: PeriodicTask) -> str:
    times = map(timezone.localtime, next_times(entry))
    style = "Y-m-d D H:i:s" if entry.interval and entry.interval.period == "seconds" else "Y-m-d D H:i"
    return format_html_join("", "<time>{}</time>", ([date_format(moment, style)] for moment in times)) or "-"


def as_problem(problem: object) -> str:
    return format_html('<span class="problem">{}</span>', translated(problem))
