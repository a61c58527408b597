from typing import Any

from django.contrib.auth import views
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse_lazy
from django.utils.translation import gettext_lazy as _

from project.web.guards.logins import address_of, allowances_for


class Login(views.LoginView):
    template_name = "web/login.html"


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
