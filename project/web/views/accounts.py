from datetime import timedelta
from types import ModuleType
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, views
from django.contrib.messages.views import SuccessMessageMixin
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse, reverse_lazy
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_GET

from memory.errors import CrewkeepError
from project.web.directory import account_for
from project.web.guards.logins import address_of, allowances_for

NEXT = "after_sign_in"


class Login(views.LoginView):
    template_name = "web/login.html"


def provider() -> ModuleType:
    if not settings.CREWKEEP_OIDC_ISSUER:
        raise Http404
    # Loaded late, so that a server without a provider does not carry Authlib.
    from project.web import oidc

    return oidc


@require_GET
def to_provider(request: HttpRequest) -> HttpResponse:
    start = provider().start
    # The login form's check keeps `next` on this server.
    request.session[NEXT] = Login(request=request).get_success_url()
    try:
        return start(request, callback=request.build_absolute_uri(reverse("web:from_provider")))
    except CrewkeepError as error:
        return back_to_login(request, error)


@require_GET
def from_provider(request: HttpRequest) -> HttpResponse:
    try:
        user = account_for(provider().finish(request))
    except CrewkeepError as error:
        return back_to_login(request, error)
    destination = request.session.pop(NEXT, reverse("web:home"))
    login(request, user)
    # A fixed end, which activity does not move, so that the groups are read again by then.
    request.session.set_expiry(timezone.now() + timedelta(hours=settings.CREWKEEP_OIDC_LOGIN_HOURS))
    return HttpResponseRedirect(destination)


def back_to_login(request: HttpRequest, error: CrewkeepError) -> HttpResponse:
    messages.error(request, str(error))
    return views.redirect_to_login(request.session.pop(NEXT, reverse("web:home")))


class ChangePassword(SuccessMessageMixin[Any], views.PasswordChangeView):
    template_name = "web/password.html"
    success_url = reverse_lazy("web:home")
    success_message = _("Your password has been changed.")

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # The form checks the old password, so it must be no easier place to guess than the login.
        allowances = allowances_for(request.user.get_username(), address_of(request))
        for allowance in allowances:
            allowance.spend()
        form = self.get_form()
        if not form.has_error("old_password"):
            for allowance in allowances:
                allowance.refund()
        return self.form_valid(form) if form.is_valid() else self.form_invalid(form)
