import json
import os
import sys
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from memory.errors import Forbidden
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from project.checks import check_directory
from project.web.directory import account_for
from tests.support import identity_provider
from tests.support.browser import PASSWORD
from tests.support.http import restrict
from tests.support.processes import Process, free_port

CAROL = {"preferred_username": "carol", "given_name": "Carol", "family_name": "Wu", "email": "carol@example.org"}
CLAIMS = {"iss": "https://id.example.org", "sub": "7", "preferred_username": "alice"}
VERIFIED = {"email": "Alice@example.org", "email_verified": True}


@pytest.fixture
def provider(live_server, settings, tmp_path):
    people, port = tmp_path / "people.json", free_port()
    people.write_text(json.dumps({"carol": CAROL | {"groups": ["board", "财务"]}}))
    # With -P, our own http.py beside the script does not hide the standard one.
    command = [sys.executable, "-P", identity_provider.__file__, port, f"{live_server.url}/login/sso/callback/"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("DJANGO")}
    process = Process(command, folder=tmp_path, env=env)
    process.people = people
    settings.CREWKEEP_OIDC_ISSUER = f"http://127.0.0.1:{port}"
    settings.CREWKEEP_OIDC_CLIENT_ID = identity_provider.CLIENT_ID
    settings.CREWKEEP_OIDC_CLIENT_SECRET = identity_provider.CLIENT_SECRET
    try:
        yield process.wait_for_output("The provider is serving.")
    finally:
        process.kill()


def test_in_a_browser_a_person_signs_in_and_reads_what_the_directory_allows(provider, live_server, open_page, settings):
    restrict("board")
    ingest(content=b"# Bonuses\n\n## 1 Directors\n\nOne finch.", filename="b.md", collection="board", user=OPERATOR)
    page = open_page(live_server.url)
    page.route(f"{settings.CREWKEEP_OIDC_ISSUER}/**", lambda route: route.continue_())
    sign_in = page.get_by_role("link", name="Sign in with your organisation")

    page.goto("/reminders/")
    sign_in.click()
    # Our own login page has fields of the same names.
    page.wait_for_url(f"{settings.CREWKEEP_OIDC_ISSUER}/**")
    page.fill("[name=password]", identity_provider.PASSWORD)
    page.fill("[name=username]", "carol")
    with page.expect_request(lambda request: "/login/sso/callback/?" in request.url) as callback:
        page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Reminders")
    expect(page.locator("#menu footer")).to_contain_text("Carol Wu")
    expect(page.get_by_role("link", name="Password")).to_have_count(0)
    assert Session.objects.get().expire_date < timezone.now() + timedelta(hours=12)
    page.goto("/")
    expect(page.locator(".chips")).to_contain_text("Bonuses")

    page.get_by_role("button", name="Log out").click()
    expect(sign_in).to_be_visible()
    page.goto(callback.value.url)
    expect(page.get_by_role("alert")).to_contain_text("refused or has expired")

    provider.people.write_text(json.dumps({"carol": CAROL | {"preferred_username": "cwu", "groups": ["财务"]}}))
    page.goto("/login/?next=http://127.0.0.1:9/")
    sign_in.click()
    expect(page.get_by_text("There are no documents for you")).to_be_visible()
    assert list(User.objects.values_list("username", "groups__name")) == [("carol", "财务")]

    User.objects.update(is_staff=True)
    page.context.clear_cookies(name="sessionid")
    page.goto("/admin/")
    sign_in.click()
    expect(page.locator("#user-tools")).to_contain_text("Carol")

    page.context.clear_cookies(name="sessionid")
    settings.CREWKEEP_OIDC_CLIENT_SECRET = "wrong"
    page.goto("/")
    sign_in.click()
    expect(page.get_by_role("alert")).to_contain_text("refused or has expired")


def test_a_provider_that_is_down_is_named_on_the_login_page(client, db, settings):
    assert client.get("/login/sso/").status_code == 404
    assert "your organisation</a>" not in client.get("/login/").text
    settings.CREWKEEP_OIDC_ISSUER, settings.CREWKEEP_OIDC_CLIENT_ID = f"http://127.0.0.1:{free_port()}", "crewkeep"

    assert "cannot be reached" in client.get("/login/sso/", follow=True).text


@pytest.mark.parametrize(
    ("claims", "trusted", "opens"),
    [
        ({}, False, False),
        (VERIFIED | {"email_verified": False}, False, False),
        (VERIFIED | {"email": "mallory@example.org"}, False, False),
        (VERIFIED, False, True),
        ({}, True, True),
    ],
)
def test_an_equal_name_alone_does_not_open_an_existing_account(user, settings, claims, trusted, opens):
    User.objects.update(email="alice@example.org")
    settings.CREWKEEP_OIDC_TRUST_NAMES = trusted

    if opens:
        assert account_for(CLAIMS | claims) == user
    else:
        with pytest.raises(Forbidden, match="already an account"):
            account_for(CLAIMS | claims)


@pytest.mark.parametrize(
    "claims", [{"sub": "8"}, {"sub": "8", "preferred_username": "local"}, {"sub": "8", "preferred_username": None}]
)
def test_a_name_that_is_taken_reserved_or_missing_is_refused(db, settings, claims):
    settings.CREWKEEP_OIDC_TRUST_NAMES = True
    account_for(CLAIMS | VERIFIED)

    with pytest.raises(Forbidden):
        account_for(CLAIMS | VERIFIED | claims)


def test_a_deactivated_person_stays_out(db):
    User.objects.filter(pk=account_for(CLAIMS).pk).update(is_active=False)

    with pytest.raises(Forbidden, match="switched off"):
        account_for(CLAIMS)


def test_groups_follow_the_claim_and_those_given_by_hand_stay(db, settings):
    def groups(**claims):
        return set(account_for(CLAIMS | claims).groups.values_list("name", flat=True))

    account_for(CLAIMS).groups.add(Group.objects.create(name="by hand"))
    assert groups(groups=["board", "", 7, "x" * 999]) == {"by hand", "board"}
    assert groups(groups="sales") == {"by hand", "sales"}
    assert groups() == {"by hand"}
    settings.CREWKEEP_OIDC_GROUPS_CLAIM = "realm_access.roles"
    assert groups(realm_access={"roles": ["hr"]}) == {"by hand", "hr"}


def test_the_groups_of_an_earlier_provider_go_too(db):
    account_for(CLAIMS | VERIFIED | {"groups": ["board"]})

    moved = account_for(CLAIMS | VERIFIED | {"iss": "https://login.example.org"})

    assert not moved.groups.exists()


@pytest.mark.parametrize("url", ["/login/", "/admin/login/"])
@pytest.mark.parametrize(
    ("issuer", "is_superuser", "opens"), [(CLAIMS["iss"], False, False), (CLAIMS["iss"], True, True), ("", False, True)]
)
def test_an_old_password_is_no_way_around_the_directory(client, member, settings, url, issuer, is_superuser, opens):
    User.objects.update(email="alice@example.org", is_staff=True, is_superuser=is_superuser)
    account_for(CLAIMS | VERIFIED | {"groups": ["board"]})
    settings.CREWKEEP_OIDC_ISSUER = issuer

    response = client.post(url, {"username": "alice", "password": PASSWORD})

    assert ("_auth_user_id" in client.session) == opens
    assert opens or "signs in through your organisation" in response.text


@pytest.mark.parametrize(
    ("issuer", "client_id", "errors"),
    [("", "", 0), ("https://id.example.org", "a", 0), ("https://id.example.org", "", 1), ("http://id.example", "a", 1)],
)
def test_half_a_setting_or_a_plain_http_provider_fails_the_checks(settings, issuer, client_id, errors):
    settings.CREWKEEP_OIDC_ISSUER, settings.CREWKEEP_OIDC_CLIENT_ID = issuer, client_id

    assert len(check_directory()) == errors
