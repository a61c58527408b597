"""What Crewkeep's admin pages share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst
from django_stubs_ext import StrOrPromise

from memory.errors import CrewkeepError
from project.admin.fields import ShortCountPaginator
from project.admin.restricted import readable
from project.phrases import translated


@dataclass(frozen=True)
class AdminPage:
    """Makes a method a page of its own, linked from the list. It needs one of the admin's `has_*_permission`."""

    title: StrOrPromise
    permission: str = "view"
    # A page about one row takes it as an argument, and is not linked from the list.
    of_row: bool = False
    # False for one that only a script asks for.
    is_linked: bool = True

    def __call__(self, method: Any) -> Any:
        method.page = self
        return method

    def opens(self, pages: admin.ModelAdmin, request: HttpRequest) -> bool:
        return getattr(pages, f"has_{self.permission}_permission")(request)


def operator(request: HttpRequest) -> User:
    return cast(User, request.user)


class OperatorAdmin(admin.ModelAdmin):
    """Has operations and pages in place of the stock delete, which knows nothing of the index or the bucket."""

    change_list_template = "admin/crewkeep/list.html"
    change_form_template = "admin/crewkeep/detail.html"
    # Drawn under the fields, with what `details` returns.
    detail_template = ""
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    # Fetched by separate queries. A join can tempt the planner to sort the whole table.
    list_select_related: ClassVar[tuple[str, ...]] = ()
    prefetch: tuple[str, ...] = ()

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def offers(self, request: HttpRequest, name: str, row: Any) -> bool:
        """Whether the row's page has a button for this operation. It has none for what would be refused."""
        return bool(getattr(self, name).operation.offered(row))

    def tools_for(self, request: HttpRequest) -> list[tuple[Any, str]]:
        """The links above the list."""
        return [
            (page.title, self.url(name))
            for name, page in self.pages()
            if page.is_linked and not page.of_row and page.opens(self, request)
        ]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_create_permission(self, request: HttpRequest) -> bool:
        return admin.ModelAdmin.has_add_permission(self, request)

    def has_operate_permission(self, request: HttpRequest) -> bool:
        return admin.ModelAdmin.has_change_permission(self, request)

    def has_destroy_permission(self, request: HttpRequest) -> bool:
        return admin.ModelAdmin.has_delete_permission(self, request)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # A pattern from the address bar may be malformed, or take the database for ever.
        return not lookup.endswith(("__regex", "__iregex")) and super().lookup_allowed(lookup, value, request)

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return readable(super().get_queryset(request), operator(request)).prefetch_related(*self.prefetch)

    def get_paginator(self, request: HttpRequest, queryset: QuerySet, per_page: int, *args: Any, **kwargs: Any) -> Any:
        page = request.GET.get("p", "")
        return ShortCountPaginator(queryset, per_page, page=int(page) if page.isdecimal() and len(page) < 9 else 1)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"pages": self.tools_for(request), "title": capfirst(self.opts.verbose_name_plural)}
        return super().changelist_view(request, context | (extra_context or {}))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if row := context.get("original"):
            names = [name for name in self.get_actions(request) if hasattr(self, name)]
            context["buttons"] = [
                (name, getattr(self, name).operation) for name in names if self.offers(request, name, row)
            ]
            try:
                context |= {**self.details(request, row), "detail_template": self.detail_template}
            except CrewkeepError as error:
                messages.error(request, translated(error))
        return super().render_change_form(request, context, *args, **kwargs)

    def pages(self) -> list[tuple[str, AdminPage]]:
        return [(name, method.page) for name, method in vars(type(self)).items() if hasattr(method, "page")]

    def get_urls(self) -> list[URLPattern]:
        own = [
            path(
                f"{'<path:object_id>/' * page.of_row}{name.replace('_', '-')}/",
                self.admin_site.admin_view(self.page_view(name, page)),
                name=f"{self.opts.app_label}_{self.opts.model_name}_{name}",
            )
            for name, page in self.pages()
        ]
        return own + super().get_urls()

    def page_view(self, name: str, page: AdminPage) -> Callable[..., HttpResponse]:
        def view(request: HttpRequest, object_id: str | None = None) -> HttpResponse:
            if not page.opens(self, request):
                raise PermissionDenied
            rows: list[Any] = [] if object_id is None else [self.get_object(request, object_id)]
            if None in rows:
                raise Http404
            try:
                return getattr(self, name)(request, *rows)
            except CrewkeepError as error:
                messages.error(request, translated(error))
                return redirect(self.url_of(rows[0]) if rows else self.url("changelist"))

        # As on Django's own views, these say whose page it is.
        view.__dict__ |= {"model_admin": self, "page": page}
        return view

    def url(self, name: str, *args: object) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_{name}", args=args)

    def url_of(self, row: Model) -> str:
        return self.url("change", row.pk)

    def render(self, request: HttpRequest, template: str, title: StrOrPromise, /, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        context |= {**self.admin_site.each_context(request), "opts": self.opts, "title": title}
        return TemplateResponse(request, f"admin/crewkeep/{template}.html", context)

    def form_page(
        self,
        request: HttpRequest,
        title: StrOrPromise,
        form: Callable[..., forms.Form],
        save: Callable[..., Any],
        **context: Any,
    ) -> HttpResponse:
        """Show the form until `save` accepts its values and returns a response, or where to go next."""
        bound = form(request.POST, request.FILES) if request.method == "POST" else form(initial=request.GET.dict())
        if bound.is_valid():
            try:
                result = save(**bound.cleaned_data)
                return result if isinstance(result, HttpResponse) else redirect(result)
            except CrewkeepError as error:
                bound.add_error(None, translated(error))
        return self.render(request, "form", title, form=bound, button=title, **context)

    def record(self, request: HttpRequest, ids: Iterable[object], what: str) -> None:
        """Log who did what. Rows are named by id, so that the log keeps no text that was meant to be forgotten."""
        entry = {"user": operator(request), "content_type": ContentType.objects.get_for_model(self.model)}
        LogEntry.objects.bulk_create(
            LogEntry(
                **entry,
                object_id=str(id),
                object_repr=f"{self.opts.verbose_name} {id}",
                action_flag=CHANGE,
                change_message=what,
            )
            for id in ids
        )


class RecordAdmin(OperatorAdmin):
    """Rows are read here, and changed only by operations."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
