import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.http import error_of


@pytest.fixture(autouse=True)
def small_limits(settings):
    settings.CREWKEEP_MAX_BODY_MB, settings.CREWKEEP_MAX_UPLOAD_MB = 1, 2


def file_of(megabytes):
    return {"file": SimpleUploadedFile("rules.txt", b"a" * int(megabytes * 2**20))}


def test_a_large_body_is_refused_with_the_name_of_its_limit(api):
    response = api.send("POST", "/runs", {"crew": "a" * 2**20})

    assert error_of(response) == (413, "too_large")
    assert "1 MB that CREWKEEP_MAX_BODY_MB allows" in response.text


def test_an_upload_has_its_own_limit(api, user):
    user.is_superuser = True
    user.save()

    assert api.post("/api/v1/documents", file_of(1.5)).status_code == 202
    assert "CREWKEEP_MAX_UPLOAD_MB" in api.post("/api/v1/documents", file_of(2.5)).json()["error"]["message"]
    assert api.post("/api/v1/memories", file_of(1.5)).status_code == 413


def test_only_staff_may_send_large_files_to_a_page(client, admin_client):
    assert client.post("/admin/login/", file_of(1.5)).status_code == 413
    assert admin_client.post("/admin/login/", file_of(1.5)).status_code == 200
