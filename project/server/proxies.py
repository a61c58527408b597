"""Applies a trusted proxy's headers to a request, and drops those of anybody else."""

from django.conf import settings
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

FORWARDED = (b"forwarded", b"x-forwarded-")


def behind_proxy(app: ASGIApp) -> ASGIApp:
    # Uvicorn's own handling cannot count proxies, and with `*` it believes the address that the client itself wrote.
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        peer = scope["client"][0] if scope.get("client") else None
        told = told_by_proxy(Headers(scope=scope)) if settings.CREWKEEP_TRUSTED_PROXY in ("*", peer) else {}
        headers = [(name, value) for name, value in scope["headers"] if not name.startswith(FORWARDED)]
        await app({**scope, **told, "headers": headers}, receive, send)

    return application


def told_by_proxy(headers: Headers) -> dict[str, object]:
    told: dict[str, object] = {}
    if addresses := hops(headers, "x-forwarded-for"):
        told["client"] = (without_port(addresses[0]), 0)
    schemes = hops(headers, "x-forwarded-proto")
    if schemes and schemes[0] in ("http", "https"):
        told["scheme"] = schemes[0]
    return told


def hops(headers: Headers, name: str) -> list[str]:
    """Each proxy adds one value at the end. Those before are the client's own words."""
    values = [value.strip().lower() for line in headers.getlist(name) for value in line.split(",")]
    return list(filter(None, values))[-settings.CREWKEEP_TRUSTED_PROXY_COUNT :]


def without_port(address: str) -> str:
    if address.startswith("["):
        return address[1:].partition("]")[0]
    return address.partition(":")[0] if address.count(":") == 1 else address
