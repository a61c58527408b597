"""Keeps lists quick however large their table is."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from memory.errors import CrewkeepError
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
