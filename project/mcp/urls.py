from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST


@csrf_exempt
@require_POST
def endpoint(request: HttpRequest) -> HttpResponse:
    # The SDK takes most of a second to import, which a server that nobody asks for MCP is spared.
    from project.mcp.http import admit

    return admit(request)


urlpatterns = [re_path(r"^mcp/?$", endpoint, name="mcp")]
