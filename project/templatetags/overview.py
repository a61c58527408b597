from typing import Any

from django import template
from django.contrib.auth.models import User

register = template.Library()


@register.simple_tag
def overview(user: User) -> dict[str, Any]:
    # Django imports every tag library along with its template engine, and a worker's prompts need no admin.
    from project.admin.overview import overview_for

    return overview_for(user)
