"""People, their groups, their logins and their tokens."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group, Permission, User
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from archive.erasure.jobs import erase_user
from memory.errors import Conflict
from memory.knowledge.access import hidden_collections
from project.accounts import issue_token, revoke_tokens
from project.admin.base import AdminPage, OperatorAdmin, RecordAdmin, operator
from project.admin.fields import UserField, UserFilter, text_area
from project.admin.operations import Operation, RowsForm
from project.models import Token
from project.web.repeats import acted


class EraseForm(RowsForm):
    name = forms.CharField(label=_("Type the user's name to confirm"))

    def clean_name(self) -> str:
        if self.cleaned_data["name"] != self.rows[0].username:
            raise forms.ValidationError(_("That is not this user's name."))
        return self.cleaned_data["name"]


admin.site.unregister([User, Group])


@admin.register(User)
class PersonAdmin(OperatorAdmin, UserAdmin):
    list_display = ["username", "email", "has_login", "is_staff", "is_active", "date_joined"]
    prefetch = ("identities",)
    actions = ["erase"]

    @admin.display(description=_("can log in"), boolean=True)
    def has_login(self, user: User) -> bool:
        return user.is_active and (user.has_usable_password() or bool(user.identities.all()))

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        fieldsets = super().get_fieldsets(request, obj)
        if obj is None or self.has_change_permission(request, obj):
            return fieldsets
        # The field for the password has a link to the page that sets it.
        return [(None, {"fields": ["username", "has_login"]}), *fieldsets[1:]]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        # Archive objects and schedules know a person by name, so it never changes.
        fixed = ["username", "last_login", "date_joined"] if obj else []
        # Else whoever may give out logins could give themselves everything.
        powers = ["is_staff", "is_superuser", "groups", "user_permissions"]
        return fixed if operator(request).is_superuser else fixed + powers

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_change_permission(request, obj) and (obj is None or may_act_as(request, obj))

    def offers(self, request: HttpRequest, name: str, row: User) -> bool:
        return super().offers(request, name, row) and row != request.user and may_manage(request, row)

    @Operation(
        _("Erase"),
        "destroy",
        warning=_("This person is removed for good, with all their messages, memories, runs and files."),
        form=EraseForm,
        single=True,
    )
    def erase(self, request: HttpRequest, user: User, name: str) -> None:
        if user == request.user or not may_manage(request, user):
            raise Conflict(_("You cannot erase yourself, and only a superuser can erase staff."))
        for remnant in erase_user(name=name).remaining:
            messages.warning(request, remnant)


def may_manage(request: HttpRequest, user: User) -> bool:
    return operator(request).is_superuser or not (user.is_staff or user.is_superuser)


def may_act_as(request: HttpRequest, user: User) -> bool:
    """Whoever sets a person's password or issues their token can act as them, and must gain nothing by that."""
    manager = operator(request)
    # These read the tables, since a deactivated person has no rights until the manager ticks a box.
    reads_more = hidden_collections(user=manager).filter(groups__user=user).exists()
    granted = Permission.objects.filter(Q(user=user) | Q(group__user=user))
    return may_manage(request, user) and not reads_more and holds(manager, granted)


def may_alter(request: HttpRequest, group: Group | None) -> bool:
    """Commands and the directory know a group by its name, so even renaming it can change who has its rights."""
    if group is None:
        return True
    manager = operator(request)
    reads_more = hidden_collections(user=manager).filter(groups=group).exists()
    return not reads_more and holds(manager, group.permissions.all())


def holds(user: User, permissions: QuerySet[Permission]) -> bool:
    names = permissions.values_list("content_type__app_label", "codename")
    return user.has_perms([f"{app}.{codename}" for app, codename in names])


class MemberField(forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def label_from_instance(self, user: Any) -> str:
        return _("%(name)s (from the directory)") % {"name": user} if user.is_from_directory else user.username


class MembersForm(forms.ModelForm):
    joining = text_area(_("Add members"), help_text=_("Their user names, one on each line."), required=False)
    leaving = MemberField(
        User.objects.none(),
        label=_("Members (tick to remove)"),
        help_text=_("One from the directory returns at their next sign-in."),
        required=False,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        leaving = self.fields["leaving"]
        if self.instance.pk and isinstance(leaving, MemberField):
            is_named = Exists(self.instance.identities.filter(user=OuterRef("pk")))
            leaving.queryset = self.instance.user_set.annotate(is_from_directory=is_named).order_by("username")

    def clean_joining(self) -> list[User | None]:
        return [UserField().clean(name) for name in self.cleaned_data["joining"].splitlines() if name.strip()]


@admin.register(Group)
class GuardedGroupAdmin(GroupAdmin):
    list_display = ["name", "size"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).annotate(size=Count("user"))

    def get_form(self, request: HttpRequest, obj: Group | None = None, change: bool = False, **kwargs: Any) -> Any:
        # A group gives its members rights, so only a superuser chooses them.
        form = MembersForm if operator(request).is_superuser else forms.ModelForm
        return super().get_form(request, obj, change, **kwargs | {"form": form})

    def get_fields(self, request: HttpRequest, obj: Group | None = None) -> list[Any]:
        members = ["members"] if obj and operator(request).has_perm("auth.view_user") else []
        if operator(request).is_superuser:
            members = ["leaving", "joining"] if obj else ["joining"]
        return ["name", *members, "permissions"]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        form.instance.user_set.remove(*form.cleaned_data.get("leaving", ()))
        form.instance.user_set.add(*form.cleaned_data.get("joining", ()))

    @admin.display(description=_("members"), ordering="size")
    def size(self, group: Any) -> int:
        return group.size

    @admin.display(description=_("members"))
    def members(self, group: Group) -> str:
        return ", ".join(group.user_set.order_by("username").values_list("username", flat=True))

    def has_change_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_change_permission(request, obj) and may_alter(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_delete_permission(request, obj) and may_alter(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: Group | None = None) -> list[str]:
        # Else whoever may edit groups could give their own one everything.
        return [] if operator(request).is_superuser else ["permissions", "members"]


class TokenForm(forms.Form):
    user = UserField()
    name = forms.CharField(label=_("What it is for"), required=False)
    service = forms.BooleanField(label=_("It may act for any named user who is not staff."), required=False)
    for_staff = forms.BooleanField(
        label=_("A service token may also act for staff, and use each user's permissions."), required=False
    )


@admin.register(Token)
class TokenAdmin(RecordAdmin):
    list_display = fields = (
        "prefix",
        "user",
        "name",
        "is_service",
        "acts_for_staff",
        "issued_by",
        "created_at",
        "last_used_at",
        "revoked_at",
    )
    list_filter = [UserFilter, "is_service"]
    prefetch = ("user", "issued_by")
    actions = ["revoke"]

    @AdminPage(_("Issue a token"), "create")
    def issue(self, request: HttpRequest) -> HttpResponse:
        def save(user: User, service: bool, for_staff: bool, name: str) -> HttpResponse:
            if not operator(request).is_superuser and (service or not may_act_as(request, user)):
                raise Conflict(
                    _("Only a superuser can issue a service token, or one for staff or anyone with more rights.")
                )
            secret = issue_token(user=user, service=service, for_staff=for_staff, name=name, by=operator(request))
            return acted(self.render(request, "token", _("Issue a token"), secret=secret), then=self.url("changelist"))

        return self.form_page(request, _("Issue a token"), TokenForm, save)

    @Operation(_("Revoke"), warning=_("These tokens stop working at once."), offered=lambda token: not token.revoked_at)
    def revoke(self, request: HttpRequest, token: Token) -> None:
        revoke_tokens(Token.objects.filter(pk=token.pk))
