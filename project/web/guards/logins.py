"""Limits guesses at passwords. As a backend it covers every login form, the admin's included."""

from ipaddress import ip_network
from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext as _

from project.server.rates import Allowance
from project.web.directory import must_sign_in

WINDOW_SECONDS = 15 * 60
# An office shares an address, and a stranger should not easily lock out a name, so each alone gets more tries.
SHARED = 10


class LimitedBackend(ModelBackend):
    def authenticate(
        self, request: HttpRequest | None, username: str | None = None, password: str | None = None, **kwargs: Any
    ) -> User | None:
        # Counted first and refunded on success, so that guesses sent together cannot all pass the check.
        allowances = allowances_for(username, address_of(request)) if request else []
        for allowance in allowances:
            allowance.spend()
        user = super().authenticate(request, username, password, **kwargs)
        if user:
            for allowance in allowances:
                allowance.refund()
            if must_sign_in(user):
                # The login forms show it as their own error.
                raise ValidationError(_("This account signs in through your organisation, not with a password."))
        return user


def allowances_for(name: str | None, address: str) -> list[Allowance]:
    most = settings.CREWKEEP_LOGIN_ATTEMPTS
    return [
        Allowance(("login", name, address), most, WINDOW_SECONDS),
        Allowance(("login from", address), most * SHARED, WINDOW_SECONDS),
        Allowance(("login as", name), most * SHARED, WINDOW_SECONDS),
    ]


def address_of(request: HttpRequest) -> str:
    """One IPv6 subscriber holds a whole /64."""
    address: str = request.META.get("REMOTE_ADDR", "")
    try:
        return address if "." in address else str(ip_network(f"{address}/64", strict=False))
    except ValueError:
        return address
