from typing import Any
from zoneinfo import ZoneInfo

from django import template
from django.conf import settings
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from pipelines.assistant.models import Answer
from pipelines.reminders.schedule import unread_reminders, zone_of
from pipelines.runs.approvals import waiting_for
from project.web.directory import must_sign_in
from project.web.markdown import to_html
from project.web.transcripts import Turn, titled_conversations

register = template.Library()

RECENT = 12


@register.filter
def as_html(turn: Turn) -> SafeString:
    text, exchange = turn.message.content, turn.exchange
    if exchange and exchange.basis == Answer.Basis.QUOTED:
        # The clauses follow as sources, and their text must not be read as Markdown.
        text = text.partition("\n\n")[0]
    # Of several quotes from one clause, the marker opens the first.
    cited = reversed(exchange.citations) if exchange else ()
    return to_html(text, citations={each.number: reverse("web:citation", args=[each.id]) for each in cited})


@register.simple_tag
def recent_conversations(user: User) -> Any:
    return titled_conversations(user=user).exclude(active_at=None)[:RECENT]


@register.simple_tag
def unread_for(user: User) -> Any:
    return unread_reminders(user=user)


@register.simple_tag
def approvals_for(user: User) -> int:
    return waiting_for(user).count()


@register.simple_tag
def zone_for(user: User) -> ZoneInfo:
    return zone_of(user)


@register.simple_tag
def has_directory() -> bool:
    return bool(settings.CREWKEEP_OIDC_ISSUER)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>', name)


@register.filter
def uses_password(user: User) -> bool:
    return user.has_usable_password() and not must_sign_in(user)
