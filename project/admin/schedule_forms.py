"""The forms of the schedule. Each entry's time is typed on its own page, so an edit never moves another entry."""

import json
from datetime import time
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.conf import settings
from django.utils import timezone
from django.utils.dates import WEEKDAYS_ABBR
from django.utils.translation import gettext_lazy as _
from django_celery_beat.models import ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask

from memory.errors import CrewkeepError, InvalidInput
from memory.text import storable_json
from memory.users import DEFAULT_USER
from pipelines.models import Crew
from pipelines.runs.crews import ARGUMENTS, SCHEDULED_TASK, arguments_of, list_crews
from pipelines.runs.schedules import check_arguments
from project.admin.fields import ListField, time_field
from project.phrases import translated
from project.schedule.entries import has_usable_headers, next_times
from project.schedule.routines import CRONTAB_EXPIRY_SECONDS, CRONTAB_FIELDS, ROUTINES, first_or_new

# Each way to repeat, with the fields that it needs.
REPEATS = {
    "week": (_("On days of the week"), ("weekdays", "at", "zone")),
    "month": (_("Every month"), ("day", "at", "zone")),
    "interval": (_("At an interval"), ("every", "period")),
    "once": (_("Once"), ("once_at",)),
    "crontab": (_("By a crontab line"), ("line", "zone")),
}
# By crontab's numbers, in which Sunday is 0.
WEEKDAYS = {str((number + 1) % 7): name for number, name in WEEKDAYS_ABBR.items()}
PERIODS = {"seconds": _("seconds"), "minutes": _("minutes"), "hours": _("hours"), "days": _("days")}


def zones() -> list[tuple[str, str]]:
    return [(name, name) for name in sorted(available_timezones() | {settings.TIME_ZONE})]


class TimeForm(forms.ModelForm):
    repeat = forms.ChoiceField(label=_("Repeat"), choices=[(key, label) for key, (label, needs) in REPEATS.items()])
    weekdays = forms.MultipleChoiceField(
        label=_("Days"), choices=list(WEEKDAYS.items()), widget=forms.CheckboxSelectMultiple, required=False
    )
    day = forms.IntegerField(
        label=_("Day of the month"),
        min_value=1,
        max_value=31,
        required=False,
        help_text=_("A month that lacks this day is skipped."),
    )
    at = forms.TimeField(label=_("Time"), widget=forms.TimeInput({"type": "time"}, "%H:%M"), required=False)
    line = forms.CharField(
        label=_("Crontab line"),
        max_length=60,
        required=False,
        help_text=_("Minute, hour, day of the month, month and weekday, such as 0 9 1 1,7 *. All five must match."),
    )
    zone = forms.ChoiceField(label=_("Time zone"), choices=zones, required=False)
    every = forms.IntegerField(label=_("Every"), min_value=1, required=False)
    period = forms.ChoiceField(label=_("Unit"), choices=list(PERIODS.items()), required=False)
    once_at = time_field(_("Date and time"))
    start_time = time_field(_("Not before"))
    expires = time_field(_("Not after"))

    class Meta:
        model = PeriodicTask
        fields = ["start_time", "expires"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        defaults = {"weekdays": list(WEEKDAYS), "at": time(9), "zone": settings.TIME_ZONE, "period": "hours"}
        self.initial = {**defaults, **time_values(self.instance), **self.initial}
        for name, field in self.fields.items():
            repeats = [key for key, (label, needs) in REPEATS.items() if name in needs]
            if repeats:
                field.widget.attrs["data-repeats"] = " ".join(repeats)

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        needed = REPEATS[values["repeat"]][1] if "repeat" in values else ()
        for name in needed:
            if name not in self.errors and not values[name]:
                self.add_error(name, forms.ValidationError(self.fields[name].error_messages["required"], "required"))
        if not self.errors.keys() & {"repeat", "start_time", "expires", *needed}:
            try:
                self.set_time(values)
            except CrewkeepError as error:
                self.add_error(needed[0], translated(error))
        return super().clean() or values

    def set_time(self, values: dict[str, Any]) -> None:
        """Give the entry its time as a row that is not saved yet."""
        entry, row = self.instance, time_row(values)
        # A stored entry may run once by a crontab or an interval. It does until it is given a new time.
        entry.one_off = values["repeat"] == "once" or (entry.one_off and not self.has_new_time)
        entry.start_time, entry.expires, entry.solar = values["start_time"], values["expires"], None
        if entry.expires:
            entry.expire_seconds = None  # The model refuses both.
        entry.crontab = row if isinstance(row, CrontabSchedule) else None
        entry.interval = row if isinstance(row, IntervalSchedule) else None
        entry.clocked = row if isinstance(row, ClockedSchedule) else None
        # An entry whose time cannot be kept can still be switched off.
        if (values.get("enabled", True) or self.has_new_time) and not next_times(entry):
            raise InvalidInput("That time has passed.")

    @property
    def has_new_time(self) -> bool:
        return not self.instance.pk or bool(TimeForm.base_fields.keys() & set(self.changed_data))

    def validate_unique(self) -> None:
        # The model's own check would add "one of clocked, interval, crontab or solar must be set" to any error.
        if not self.errors:
            super().validate_unique()


def time_row(values: dict[str, Any]) -> CrontabSchedule | IntervalSchedule | ClockedSchedule:
    match values:
        case {"repeat": "interval", "every": every, "period": period}:
            return IntervalSchedule(every=min(every, 2**31 - 1), period=period)
        case {"repeat": "once", "once_at": moment}:
            return ClockedSchedule(clocked_time=moment)
        case {"repeat": "week", "at": at, "weekdays": days}:
            parts = [at.minute, at.hour, "*", "*", "*" if len(set(days)) == len(WEEKDAYS) else ",".join(days)]
        case {"repeat": "month", "at": at, "day": day}:
            parts = [at.minute, at.hour, day, "*", "*"]
        case _:
            parts = values["line"].split()
    if len(parts) != len(CRONTAB_FIELDS):
        raise InvalidInput("A crontab line has five parts.")
    return CrontabSchedule(timezone=ZoneInfo(values["zone"]), **dict(zip(CRONTAB_FIELDS, map(str, parts), strict=True)))


def time_values(entry: PeriodicTask) -> dict[str, Any]:
    """The inverse of `time_row`."""
    if entry.interval:
        return {"repeat": "interval", "every": entry.interval.every, "period": entry.interval.period}
    if entry.clocked:
        return {"repeat": "once", "once_at": timezone.localtime(entry.clocked.clocked_time)}
    if not entry.crontab:
        return {"repeat": "week"}
    minute, hour, day, month, weekdays = parts = [getattr(entry.crontab, name) for name in CRONTAB_FIELDS]
    values: dict[str, Any] = {"repeat": "crontab", "line": " ".join(parts), "zone": str(entry.crontab.timezone)}
    if not (is_number(minute, below=60) and is_number(hour, below=24) and month == "*"):
        return values
    values["at"] = time(int(hour), int(minute))
    days = list(WEEKDAYS) if weekdays == "*" else weekdays.split(",")
    if day == "*" and WEEKDAYS.keys() >= set(days):
        return values | {"repeat": "week", "weekdays": days}
    if weekdays == "*" and is_number(day, below=32):
        return values | {"repeat": "month", "day": int(day)}
    return values


def is_number(text: str, *, below: int) -> bool:
    return text.isdecimal() and int(text) < below


class EntryForm(TimeForm):
    class Meta(TimeForm.Meta):
        help_texts = {"name": "", "enabled": "", "description": ""}

    def save(self, commit: bool = True) -> PeriodicTask:
        entry = self.instance
        if entry.crontab:
            fields = {name: getattr(entry.crontab, name) for name in (*CRONTAB_FIELDS, "timezone")}
            entry.crontab = first_or_new(CrontabSchedule, **fields)
        elif entry.interval:
            entry.interval = first_or_new(IntervalSchedule, every=entry.interval.every, period=entry.interval.period)
        else:
            entry.clocked = first_or_new(ClockedSchedule, clocked_time=entry.clocked.clocked_time)
        if not has_usable_headers(entry):
            entry.headers = "{}"
        if self.has_new_time:
            # Or else beat would take the last of the new times for a run that it had missed.
            entry.last_run_at, entry.total_run_count = None, 0
        return super().save(commit)


class JobForm(EntryForm):
    task = forms.ChoiceField(label=_("Job"), choices=[(each.task, each.title) for each in ROUTINES])

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        field: Any = self.fields["task"]
        # A stored entry may name any Celery task.
        task = self.instance.task
        if task and not field.valid_value(task):
            field.choices = [*field.choices, (task, task)]

    def save(self, commit: bool = True) -> PeriodicTask:
        entry = self.instance
        if self.has_new_time and not entry.expires:
            # A tick that is still waiting when the next is due is stale.
            seconds = entry.interval.schedule.seconds if entry.interval else CRONTAB_EXPIRY_SECONDS
            entry.expire_seconds = min(int(seconds), CRONTAB_EXPIRY_SECONDS)
        return super().save(commit)


class InputsField(forms.CharField):
    """A line for each input, or JSON for values that are not one line of text."""

    def prepare_value(self, inputs: Any) -> Any:
        if not isinstance(inputs, dict):
            return inputs
        lines = "\n".join(f"{name} = {value}" for name, value in inputs.items())
        try:
            is_faithful = self.clean(lines) == inputs
        except forms.ValidationError:
            is_faithful = False
        return lines if is_faithful else json.dumps(inputs, ensure_ascii=False, indent=2)

    def clean(self, value: Any) -> dict[str, Any]:
        text = super().clean(value)
        if text.startswith("{"):
            try:
                return storable_json(json.loads(text))
            except (ValueError, RecursionError) as error:
                raise forms.ValidationError(_("This is not JSON: %s") % error) from None
        pairs = [line.partition("=") for line in text.splitlines() if line.strip()]
        if not all(name.strip() and sign for name, sign, rest in pairs):
            raise forms.ValidationError(_("Write each input on a line of its own, as name = value."))
        return {name.strip(): rest.strip() for name, sign, rest in pairs}


class CrewForm(EntryForm):
    crew = forms.ChoiceField(label=_("Crew"))
    user = forms.CharField(label=_("User"), initial=DEFAULT_USER, help_text=_("The runs and their files are theirs."))
    inputs = InputsField(
        label=_("Inputs"),
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text=_("One on each line, as name = value, or all as a JSON object."),
    )
    session = forms.CharField(label=_("Conversation"), required=False)
    max_tokens = forms.IntegerField(label=_("Token budget"), min_value=0, required=False)
    deadline_seconds = forms.FloatField(label=_("Time limit in seconds"), min_value=0, required=False)
    follow_ups = ListField(label=_("Follow-up crews"), required=False, help_text=_("Separated by commas."))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        stored = arguments_of(self.instance)
        self.initial.update({name: stored[name] for name in stored.keys() & ARGUMENTS})
        crews = {crew.name: crew_label(crew) for crew in list_crews()}
        if "crew" in stored:
            crews.setdefault(str(stored["crew"]), _("%(name)s (removed)") % {"name": stored["crew"]})
        self.fields["crew"] = forms.ChoiceField(label=_("Crew"), choices=[("", "---------"), *crews.items()])

    def clean(self) -> dict[str, Any]:
        values = super().clean()
        if self.errors.keys() & ARGUMENTS:
            return values
        arguments = {name: values[name] for name in sorted(ARGUMENTS) if values[name] not in (None, "", [])}
        self.instance.task, self.instance.args = SCHEDULED_TASK, "[]"
        self.instance.kwargs = json.dumps(arguments, ensure_ascii=False)
        # An entry that has stopped working can still be switched off.
        if values["enabled"] or not self.instance.pk:
            try:
                check_arguments(arguments)
            except CrewkeepError as error:
                self.add_error(None, translated(error))
        return values


def crew_label(crew: Crew) -> str:
    needs = ", ".join(crew.required_inputs)
    return _("%(name)s (needs %(inputs)s)") % {"name": crew.name, "inputs": needs} if needs else crew.name
