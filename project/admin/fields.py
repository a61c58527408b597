"""The form fields, list columns, filters and paginator that several pages use."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property
from typing import Any, cast

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory.errors import CrewkeepError
from memory.jobs.job import Job
from memory.knowledge.access import visible_collections
from memory.knowledge.models import Collection
from memory.knowledge.versions import check_day
from memory.times import check_year
from memory.users import find_user
from project.phrases import translated

COUNT_AHEAD = 5000


class AtLeast(int):
    def __str__(self) -> str:
        return f"{int(self)}+"


class ShortCountPaginator(Paginator):
    """Counts only some way past the page shown, since counting everything reads the whole table."""

    def __init__(self, rows: QuerySet, per_page: int, *, page: int) -> None:
        super().__init__(rows, per_page)
        self.most = (page - 1) * per_page + COUNT_AHEAD

    @cached_property
    def count(self) -> int:
        found = cast(QuerySet, self.object_list).order_by().values("pk")[: self.most + 1].count()
        return AtLeast(self.most) if found > self.most else found


class TypedFilter(admin.SimpleListFilter):
    """A text box, for a column with too many values to list."""

    template = "admin/crewkeep/typed_filter.html"
    problem = ""

    def has_output(self) -> bool:
        return True

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return []

    def choices(self, changelist: Any) -> Iterator[Any]:
        yield {"others": {name: value for name, value in changelist.params.items() if name != self.parameter_name}}

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        text = (self.value() or "").strip()
        try:
            return self.narrow(queryset, text) if text else queryset
        except CrewkeepError as error:
            self.problem = translated(error)
            return queryset.none()

    def narrow(self, rows: QuerySet, text: str) -> QuerySet:
        return rows.filter(**{str(self.parameter_name): text})


class UserFilter(TypedFilter):
    title = _("user")
    parameter_name = "user__username"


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
