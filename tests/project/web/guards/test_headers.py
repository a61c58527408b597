import pytest

from pipelines.artifacts.store import save_artifact
from pipelines.assistant.questions import ask


@pytest.mark.parametrize("path", ["/", "/login/", "/admin/", "/api/v1/docs", "/api/v1/runs", "/nothing"])
def test_every_response_has_the_policy_and_stays_out_of_caches(admin_client, path):
    response = admin_client.get(path)

    assert "default-src 'none'; script-src 'self'" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "no-store" in response["Cache-Control"]


def test_a_stored_page_is_a_download_that_cannot_run(visitor, api, user):
    artifact = save_artifact(run=ask(user=user, question="Why?"), name="报告.html", content=b"<script>1</script>")

    for response in (visitor.get(f"/files/{artifact.pk}"), api.send("GET", f"/artifacts/{artifact.pk}")):
        assert response["Content-Disposition"] == "attachment; filename*=utf-8''%E6%8A%A5%E5%91%8A.html"
        assert (response["Content-Type"], response["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
        assert "sandbox" in response["Content-Security-Policy"]


def test_a_probe_needs_no_database_no_https_and_no_known_host_name(client, settings):
    settings.SECURE_SSL_REDIRECT = True
    client.cookies["sessionid"] = "a" * 32

    assert client.get("/livez", headers={"Host": "127.0.0.9:8000"}).status_code == 200
    assert client.get("/login/").status_code == 301


def test_an_unknown_host_name_is_explained(client):
    response = client.get("/login/", headers={"Host": "127.0.0.9"})

    assert response.status_code == 400
    assert "CREWKEEP_ALLOWED_HOSTS" in response.text
