"""Form fields and list columns that several pages use."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory.errors import CrewkeepError
from memory.jobs import Job
from memory.knowledge.access import visible_collections
from memory.knowledge.models import Collection
from memory.knowledge.versions import check_day
from memory.times import check_year
from memory.users import find_user
from project.phrases import translated


@contextmanager
def as_invalid() -> Iterator[None]:
    """Show a refusal beside the field that is being checked."""
    try:
        yield
    except CrewkeepError as error:
        raise forms.ValidationError(translated(error)) from None


class UserField(forms.CharField):
    """A name to type, since there may be too many people to list."""

    def __init__(self, **options: Any) -> None:
        super().__init__(label=_("User"), **options)

    def clean(self, value: Any) -> User | None:
        name = super().clean(value)
        with as_invalid():
            return find_user(name) if name else None


class CollectionField(forms.ModelChoiceField):
    """The collections that a person may read, each with a word on who else may."""

    def __init__(self, *, user: User, **options: Any) -> None:
        super().__init__(visible_collections(user=user), label=_("Collection"), **options)

    def label_from_instance(self, collection: Collection) -> str:
        words = _("%(name)s (restricted)") if collection.is_restricted else _("%(name)s (open to everybody)")
        return words % {"name": collection.name}


class ListField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [item.strip() for item in super().clean(value).replace("，", ",").split(",") if item.strip()]


def day_field(label: Any, **options: Any) -> forms.DateField:
    return forms.DateField(label=label, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"), **options)


def policy_day_field(label: Any, **options: Any) -> forms.DateField:
    def validate(day: date) -> None:
        with as_invalid():
            check_day(day)

    return day_field(label, validators=[validate], **options)


def time_field(label: Any, **options: Any) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")
    return forms.DateTimeField(label=label, widget=widget, required=False, validators=[validate_year], **options)


def validate_year(moment: datetime) -> None:
    with as_invalid():
        check_year(moment)


def text_area(label: Any, *, rows: int = 4, **options: Any) -> forms.CharField:
    return forms.CharField(label=label, widget=forms.Textarea({"rows": rows}), **options)


def badge(kind: str, label: Any) -> str:
    return format_html('<span class="badge {}">{}</span>', kind.replace(" ", "_"), label)


@admin.display(description=_("status"))
def job_status(job: Job) -> str:
    return badge(job.status, job.get_status_display())


@admin.display(description=_("error"))
def job_error(job: Job) -> str:
    return translated(job.error)


def excerpt(field: str, label: Any) -> Any:
    return admin.display(lambda row: Truncator(getattr(row, field)).chars(100), description=label)
