"""The settings of docs/chat-page.md, on a real `serve`. The test plays the proxy."""

import http.client
import json

import httpx
import pytest
from django.core import checks

from tests.support.http import error_of

HOST = "crewkeep.localhost"
PRODUCTION = {"CREWKEEP_ALLOWED_HOSTS": HOST, "CREWKEEP_HTTPS": "true", "CREWKEEP_TRUSTED_PROXY": "127.0.0.1"}


def test_the_deployment_check_is_clean(crewkeep):
    assert "no issues (0 silenced)" in crewkeep.run("check", "--deploy", **PRODUCTION).stdout


def test_https_without_a_trusted_proxy_is_refused_with_the_reason(settings):
    settings.CREWKEEP_HTTPS = True

    assert ["CREWKEEP_TRUSTED_PROXY" in error.msg for error in checks.run_checks(tags=["crewkeep"])] == [True]


def test_behind_a_proxy_https_addresses_and_sizes_are_seen_as_the_client_sent_them(crewkeep):
    url = crewkeep.serve(**PRODUCTION, CREWKEEP_LOGIN_ATTEMPTS="1").url
    secure = {"Host": HOST, "X-Forwarded-Proto": "https", "Origin": f"https://{HOST}"}
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as proxy:
        form = proxy.get("/login/", headers=secure)
        token = form.headers["Set-Cookie"].split(";")[0].removeprefix("csrftoken=")

        def guess(address):
            headers = secure | {"X-Forwarded-For": address, "Cookie": f"csrftoken={token}", "X-CSRFToken": token}
            return proxy.post("/login/", data={"username": "a", "password": "b"}, headers=headers).status_code

        assert "Secure" in form.headers["Set-Cookie"]
        assert "max-age=31536000" in form.headers["Strict-Transport-Security"]
        assert proxy.get("/login/", headers={"Host": HOST}).headers["Location"] == f"https://{HOST}/login/"
        assert proxy.get("/livez").status_code == 200
        assert proxy.get("/static/web/chat.js", headers=secure).status_code == 200
        assert [guess("127.0.0.2"), guess("127.0.0.3, 127.0.0.2"), guess("127.0.0.3")] == [200, 429, 200]
        chunks = (b" " * 2**20 for _ in range(5))
        assert error_of(proxy.post("/api/v1/ask", content=chunks, headers=secure)) == (413, "too_large")

    # Only the header is sent: the refusal must not wait for the body.
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/api/v1/documents", headers={"Content-Length": str(2**30 - 1)})
    assert "200 MB that CREWKEEP_MAX_UPLOAD_MB" in json.load(connection.getresponse())["error"]["message"]
    connection.close()


@pytest.mark.exhaustive
def test_while_the_database_is_down_pages_and_the_api_say_so_and_then_recover(clustered, postgres_server):
    headers = {"Authorization": f"Bearer {clustered.json('token', '--user', 'alice')['token']}"}
    options = {"headers": headers, "cookies": {"sessionid": "a" * 32}, "trust_env": False, "timeout": 60}
    with httpx.Client(base_url=clustered.serve().url, **options) as client:
        postgres_server.stop()
        page = client.get("/")
        assert error_of(client.get("/api/v1/runs")) == (503, "unavailable")
        assert (page.status_code, client.get("/livez").status_code) == (503, 200)
        assert "A service is unavailable" in page.text

        postgres_server.start()
        assert client.get("/api/v1/runs").status_code == 200
