import re
from typing import Any

from django.conf import settings
from django.core import checks

SAFE_ISSUER = re.compile(r"https://\S+|http://(localhost|127\.0\.0\.1|\[::1])(:\d+)?(/\S*)?")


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


@checks.register("crewkeep")
def check_directory(**kwargs: Any) -> list[checks.CheckMessage]:
    issuer, client_id = settings.CREWKEEP_OIDC_ISSUER, settings.CREWKEEP_OIDC_CLIENT_ID
    if bool(issuer) != bool(client_id):
        problem = "Sign-in needs both CREWKEEP_OIDC_ISSUER and CREWKEEP_OIDC_CLIENT_ID."
        return [checks.Error(problem, hint="Set both, or neither.", id="crewkeep.E030")]
    if issuer and not SAFE_ISSUER.fullmatch(issuer):
        problem = "CREWKEEP_OIDC_ISSUER must be an https:// address, unless it is on this machine."
        return [checks.Error(problem, hint="Copy the issuer from your provider's settings.", id="crewkeep.E031")]
    return []
