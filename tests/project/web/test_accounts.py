from django.test import Client

from tests.support.browser import PASSWORD


def test_a_login_returns_to_the_page_that_was_asked_for_and_never_to_another_site(client, member):
    credentials = {"username": "alice", "password": PASSWORD}

    assert client.post(client.get("/memory/").url, credentials).url == "/memory/"
    assert client.post("/login/?next=http://127.0.0.1:9/", credentials).url == "/"
    assert client.post("/logout/").url == "/login/"
    assert client.get("/").status_code == 302


def test_a_user_who_was_made_on_first_use_cannot_log_in(client, user):
    for password in ("", user.password):
        assert client.post("/login/", {"username": "alice", "password": password}).status_code == 200


def test_a_person_changes_their_password_to_one_that_is_not_weak(client, member):
    def change(new):
        client.post("/password/", {"old_password": PASSWORD, "new_password1": new, "new_password2": new})
        member.refresh_from_db()
        return member.check_password(new)

    client.force_login(member)

    assert [change("password"), change("a longer pass phrase")] == [False, True]


def test_a_form_without_its_token_changes_nothing_and_says_what_to_do(user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(user)

    response = client.post("/memory/", {"text": "I like tea"})

    assert (response.status_code, user.facts.count()) == (403, 0)
    assert "reload the page" in response.text
