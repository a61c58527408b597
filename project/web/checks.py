from typing import Any

from django.conf import settings
from django.core import checks


@checks.register("crewkeep")
def check_proxy(**kwargs: Any) -> list[checks.CheckMessage]:
    if not settings.CREWKEEP_HTTPS or settings.CREWKEEP_TRUSTED_PROXY:
        return []
    return [
        checks.Error(
            "CREWKEEP_HTTPS is set, but CREWKEEP_TRUSTED_PROXY is not, so every request would be redirected for ever.",
            hint="Set it to the IP address of the proxy that serves HTTPS, or to * if nothing else can reach the port.",
            id="crewkeep.E010",
        )
    ]
