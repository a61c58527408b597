"""Documents, their versions and their clauses. A restricted collection is hidden from staff outside its groups."""

from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import FileResponse, HttpRequest, HttpResponse
from django.utils.formats import localize
from django.utils.translation import gettext_lazy as _

from memory.errors import CrewkeepError
from memory.knowledge import access, versions
from memory.knowledge.access import clean_name
from memory.knowledge.models import Clause, Collection, Document, Version
from memory.knowledge.originals import open_original
from project.admin.base import AdminPage, RecordAdmin, operator
from project.admin.fields import CollectionField, badge, excerpt, policy_day_field
from project.admin.operations import Operation, RowsForm
from project.admin.uploads import upload_page
from project.admin.versions import (
    STATES,
    DateForm,
    RolledBackVersionForm,
    VersionForm,
    compare_page,
    outdated_page,
    states_of,
)
from project.phrases import translated
from project.web.guards.headers import download


class RetireForm(RowsForm):
    on = policy_day_field(_("From"), required=False, help_text=_("Leave it empty for today."))


class MoveForm(RowsForm):
    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["collection"] = CollectionField(user=user)


class Move(Operation):
    """Its form is told who is asking."""

    def respond(self, site: Any, request: HttpRequest, *args: Any) -> HttpResponse | None:
        form: Any = partial(MoveForm, user=operator(request))
        return Operation.respond(replace(self, form=form), site, request, *args)


@admin.register(Document)
class DocumentAdmin(RecordAdmin):
    list_display = ["name", "collection", "version", "clauses", "retired"]
    list_filter = [("collection", admin.RelatedOnlyFieldListFilter)]
    search_fields = ["name"]
    prefetch = ("collection", "versions")
    fields = ["name", "collection", "retired"]
    detail_template = "admin/crewkeep/document.html"
    actions = ["change_date", "roll_back", "restore_version", "retire", "restore", "move"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Document]:
        current = Version.objects.in_force().filter(document=OuterRef("pk"))
        visible = (
            super().get_queryset(request).filter(collection__in=access.visible_collections(user=operator(request)))
        )
        return visible.annotate(
            number=Subquery(current.values("number")), size=Subquery(current.values("clause_count"))
        )

    @admin.display(description=_("version in force"))
    def version(self, document: Any) -> int | None:
        return document.number

    @admin.display(description=_("clauses"))
    def clauses(self, document: Any) -> int | None:
        return document.size

    @admin.display(description=_("retired"))
    def retired(self, document: Document) -> str:
        return localize(document.retired_on or self.get_empty_value_display())

    def details(self, request: HttpRequest, document: Any) -> dict[str, Any]:
        return {"versions": [(version, badge(state, STATES[state])) for version, state in states_of(document).items()]}

    def has_upload_permission(self, request: HttpRequest) -> bool:
        return operator(request).has_perms(access.UPLOAD_PERMISSIONS)

    @AdminPage(_("Upload"), "upload")
    def upload(self, request: HttpRequest) -> HttpResponse:
        return upload_page(self, request)

    @AdminPage(_("Compare versions"), of_row=True)
    def compare(self, request: HttpRequest, document: Document) -> HttpResponse:
        return compare_page(self, request, document)

    @AdminPage(_("Outdated answers"), of_row=True)
    def outdated(self, request: HttpRequest, document: Document) -> HttpResponse:
        return outdated_page(self, request, document)

    @AdminPage(_("Original"), of_row=True)
    def original(self, request: HttpRequest, document: Document) -> FileResponse:
        number = request.GET.get("version", "")[:9]
        version = versions.find_version(document=document, number=int(number) if number.isdecimal() else None)
        file = open_original(version=version, user=operator(request))
        return download(file, version.filename)

    @Operation(
        _("Change a date"),
        warning=_("On any day, the version with the latest date up to that day is in force."),
        form=DateForm,
        offered=lambda document: document.versions.standing().exists(),
        single=True,
    )
    def change_date(self, request: HttpRequest, document: Document, version: Version, effective_on: date) -> None:
        versions.change_date(version=version, effective_on=effective_on)

    @Operation(
        _("Roll back"),
        warning=_("The version is withdrawn for every date. Answers that cite it still open its text."),
        form=VersionForm,
        offered=lambda document: document.versions.standing().count() > 1,
        single=True,
    )
    def roll_back(self, request: HttpRequest, document: Document, version: Version) -> None:
        versions.roll_back(document=document, number=version.number)

    @Operation(
        _("Undo a rollback"),
        form=RolledBackVersionForm,
        offered=lambda document: document.versions.exclude(rolled_back_at=None).exists(),
        single=True,
    )
    def restore_version(self, request: HttpRequest, document: Document, version: Version) -> None:
        versions.restore_version(version=version)

    @Operation(
        _("Retire"),
        warning=_("These documents are no longer searched, except as of an earlier date."),
        form=RetireForm,
        offered=lambda document: document.versions.standing().filter(retired_on=None).exists(),
    )
    def retire(self, request: HttpRequest, document: Document, on: date | None) -> None:
        versions.retire(document=document, on=on)

    @Operation(_("Restore"), offered=lambda document: document.retired_on)
    def restore(self, request: HttpRequest, document: Document) -> None:
        versions.restore_document(document=document)

    @Move(_("Move"), warning=_("The collection decides who can read a document."))
    def move(self, request: HttpRequest, document: Document, collection: Collection) -> None:
        access.move_document(document=document, collection=collection, user=operator(request))


@admin.register(Clause)
class ClauseAdmin(RecordAdmin):
    list_display = ["label", "version", "headings", excerpt("text", _("text")), "page"]
    search_fields = ["label", "text"]
    prefetch = ("version__document",)
    fields = ["version", "label", "headings", "page", "ocr", "text"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Clause]:
        return super().get_queryset(request).filter(version__in=access.visible_versions(user=operator(request)))

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Clause], term: str) -> Any:
        """Lists have documents as they read now. What earlier readers made opens only from its citations."""
        return super().get_search_results(request, queryset.filter(superseded_by=0), term)

    @admin.display(description=_("headings"))
    def headings(self, clause: Clause) -> str:
        return " › ".join(clause.path)


class CollectionForm(forms.ModelForm):
    user: User

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if values.get("groups") and self.instance.is_restricted and not values["is_restricted"]:
            self.add_error("groups", _("To open the collection to everybody, remove its groups too."))
        if "name" in values and "name" in self.changed_data:
            is_restricted = values["is_restricted"] or bool(values.get("groups"))
            try:
                values["name"] = clean_name(values["name"], of="collection")
                wanted = Collection(pk=self.instance.pk, name=values["name"], is_restricted=is_restricted)
                access.check_name(wanted, user=self.user)
            except CrewkeepError as error:
                self.add_error("name", translated(error))
        return super().clean() or values


@admin.register(Collection)
class CollectionAdmin(admin.ModelAdmin):
    """The stock delete is safe here: a collection that has documents is protected."""

    list_display = ["name", "is_restricted"]
    filter_horizontal = ["groups"]
    form = CollectionForm

    def get_queryset(self, request: HttpRequest) -> QuerySet[Collection]:
        return access.visible_collections(user=operator(request))

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        # Django makes this class anew for each request.
        form: Any = super().get_form(request, *args, **kwargs)
        form.user = operator(request)
        return form

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would blame a missing permission to delete documents, which nobody has."""
        sizes = [(collection.name, collection.documents.count()) for collection in objs]
        in_use = [(name, size) for name, size in sizes if size]
        if not in_use:
            return super().get_deleted_objects(objs, request)
        words = _("The documents in %(name)s: %(count)s. Move them to another collection first.")
        return [], {}, set(), [words % {"name": name, "count": size} for name, size in in_use]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        groups = form.cleaned_data["groups"]
        access.set_readers(collection=form.instance, groups=groups if groups or form.instance.is_restricted else None)
