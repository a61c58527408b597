from contextlib import suppress
from dataclasses import asdict

from django.contrib.auth.models import User
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from memory.database import OUTAGES
from project.health.metrics import CrewkeepCollector
from project.health.report import recent_report
from project.models import Token
from project.tokens import authenticate


@require_safe
@never_cache
def livez(request: HttpRequest) -> HttpResponse:
    """For a load balancer, which should not drop this process because another server is down."""
    return JsonResponse({"ok": True})


@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    report = recent_report()
    body = {"ok": report.ok}
    # While the database is down, nobody can prove who they are.
    with suppress(Error):
        token = bearer_token(request)
        if (token and token.is_service) or is_operator(token.user if token else request.user):
            body = asdict(report)
    return JsonResponse(body, status=200 if report.ok else 503)


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        token = bearer_token(request)
    except OUTAGES:
        return HttpResponse("The database cannot be reached.\n", "text/plain", status=503)
    if token is None:
        advice = "Send a token from `crewkeep token` as `Authorization: Bearer TOKEN`.\n"
        return HttpResponse(advice, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(CrewkeepCollector()), CONTENT_TYPE_LATEST)


def bearer_token(request: HttpRequest) -> Token | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return authenticate(secret.strip()) if scheme.lower() == "bearer" else None


def is_operator(user: object) -> bool:
    return isinstance(user, User) and user.has_perm("project.view_healthsample")
