from django import template
from django.contrib.auth.models import User

from pipelines.runs.approvals import waiting_for

register = template.Library()


@register.simple_tag
def approvals_for(user: User) -> int:
    return waiting_for(user).count()
