import pytest
from django.contrib.auth.models import Permission, User
from django.core.management import CommandError

from memory.facts.remembering import remember
from memory.knowledge.models import Document
from project.accounts import revoke_tokens
from project.models import Token
from tests.support.http import Api, error_of


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer ck_wrong", "Basic YTpi", "Bearer é"])
def test_a_request_without_a_valid_token_is_told_how_to_get_one(client, db, header):
    response = client.get("/api/v1/memories", headers={"Authorization": header})

    assert error_of(response) == (401, "unauthorized")
    assert response["WWW-Authenticate"] == "Bearer"
    assert "crewkeep token" in response.text


def test_a_login_to_the_pages_is_no_key_to_the_api(client, user):
    client.force_login(user)

    assert client.get("/api/v1/memories").status_code == 401


def test_a_revoked_token_stops_working_at_once(api):
    api.ok("GET", "/memories")
    revoke_tokens(Token.objects.all())

    assert api.send("GET", "/memories").status_code == 401


def test_a_users_token_can_name_only_that_user(api, user, other_user):
    remember(user=user, text="My locker is 4417")

    assert api.ok("GET", "/memories?user=alice")["count"] == 1
    assert error_of(api.send("GET", "/memories?user=bob")) == (403, "forbidden")
    assert error_of(api.send("GET", "/memories?user=nobody")) == (403, "forbidden")
    assert not User.objects.filter(username="nobody").exists()


def test_a_service_token_acts_for_a_named_user_who_is_made_on_first_use(other_user):
    service = Api(other_user, service=True)

    service.ok("POST", "/memories?user=%E5%BC%A0%E4%B8%89", {"text": "我喜欢靠窗的座位"})

    assert User.objects.get(username="张三").facts.get().text == "我喜欢靠窗的座位"
    assert service.ok("GET", "/memories")["count"] == 0


def test_a_user_that_is_blank_or_misplaced_never_means_the_service_itself(other_user):
    service = Api(other_user, service=True)

    assert error_of(service.send("POST", "/memories?user=", {"text": "I like tea"})) == (422, "invalid")
    assert error_of(service.send("POST", "/memories", {"text": "I like tea", "user": "alice"})) == (422, "invalid")
    assert not other_user.facts.exists()


def test_a_service_cannot_act_for_a_deactivated_user(user, other_user):
    User.objects.filter(pk=user.pk).update(is_active=False)

    assert error_of(Api(other_user, service=True).send("GET", "/memories?user=alice")) == (403, "forbidden")


@pytest.mark.parametrize("role", ["is_staff", "is_superuser"])
def test_a_service_acts_for_staff_only_if_its_token_was_issued_for_that(user, other_user, command, client, role):
    User.objects.filter(pk=user.pk).update(**{role: True})
    assert error_of(Api(other_user, service=True).send("GET", "/memories?user=alice")) == (403, "forbidden")

    token = command("token", "--user", "portal", "--service", "--for-staff")["token"]

    assert client.get("/api/v1/memories?user=alice", headers={"Authorization": f"Bearer {token}"}).status_code == 200


@pytest.mark.parametrize("through_a_group", [False, True])
def test_a_service_acts_for_an_editor_without_the_editors_permissions(user, other_user, handbook, through_a_group):
    permissions = user.groups.create(name="editors").permissions if through_a_group else user.user_permissions
    permissions.add(Permission.objects.get(codename="change_document"))
    service, retire = Api(other_user, service=True), f"/documents/{Document.objects.get().pk}/retire?user=alice"

    assert service.ok("GET", "/documents?user=alice")["count"] == 1
    assert error_of(service.send("POST", retire)) == (403, "forbidden")

    Token.objects.update(acts_for_staff=True)
    assert service.ok("POST", retire)["retired_on"]


def test_only_a_service_token_can_be_issued_for_staff(command):
    with pytest.raises(CommandError, match="Only a service token"):
        command("token", "--user", "portal", "--for-staff")
