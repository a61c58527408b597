"""People, their groups, their logins and their tokens."""

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group, Permission, User
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from archive.erasure.erasing import erase_user
from memory.errors import Conflict
from memory.knowledge.access import hidden_collections
from project.admin.base import OperatorAdmin, Page, RecordAdmin, operator
from project.admin.fields import UserField
from project.admin.lists import UserFilter
from project.admin.operations import Operation, RowsForm
from project.models import Token
from project.tokens import issue_token, revoke_tokens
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
    actions = ["erase"]

    @admin.display(description=_("can log in"), boolean=True)
    def has_login(self, user: User) -> bool:
        return user.is_active and user.has_usable_password()

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        # Archive objects and schedules know a person by name, so it never changes.
        fixed = ["username", "last_login", "date_joined"] if obj else []
        # Else whoever may give out logins could give themselves everything.
        powers = ["is_staff", "is_superuser", "groups", "user_permissions"]
        return fixed if operator(request).is_superuser else fixed + powers

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_change_permission(request, obj) and (obj is None or may_act_as(request, obj))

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
    permissions = [f"{app}.{codename}" for app, codename in granted.values_list("content_type__app_label", "codename")]
    return may_manage(request, user) and not reads_more and manager.has_perms(permissions)


def may_alter(request: HttpRequest, group: Group | None) -> bool:
    """Commands know a group by its name, so even renaming it can change who reads its collections."""
    return group is None or not hidden_collections(user=operator(request)).filter(groups=group).exists()


@admin.register(Group)
class GuardedGroupAdmin(GroupAdmin):
    def has_change_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_change_permission(request, obj) and may_alter(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_delete_permission(request, obj) and may_alter(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: Group | None = None) -> list[str]:
        # Else whoever may edit groups could give their own one everything.
        return [] if operator(request).is_superuser else ["permissions"]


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
        "created_at",
        "last_used_at",
        "revoked_at",
    )
    list_filter = [UserFilter, "is_service"]
    prefetch = ("user",)
    actions = ["revoke"]

    @Page(_("Issue a token"), "create")
    def issue(self, request: HttpRequest) -> HttpResponse:
        def save(user: User, service: bool, for_staff: bool, name: str) -> HttpResponse:
            if not operator(request).is_superuser and (service or not may_act_as(request, user)):
                raise Conflict(
                    _("Only a superuser can issue a service token, or one for staff or anyone with more rights.")
                )
            secret = issue_token(user=user, service=service, for_staff=for_staff, name=name)
            return acted(self.render(request, "token", _("Issue a token"), secret=secret), then=self.url("changelist"))

        return self.form_page(request, _("Issue a token"), TokenForm, save)

    @Operation(_("Revoke"), warning=_("These tokens stop working at once."), offered=lambda token: not token.revoked_at)
    def revoke(self, request: HttpRequest, token: Token) -> None:
        revoke_tokens(Token.objects.filter(pk=token.pk))
