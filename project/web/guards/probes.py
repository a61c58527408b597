from django.conf import settings
from django.http import HttpRequest, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware


class CommonExceptForProbes(CommonMiddleware):
    """A load balancer names the process by an IP address, which nobody can list in CREWKEEP_ALLOWED_HOSTS."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        return None if request.path_info.removeprefix("/") in settings.PROBES else super().process_request(request)
