import pytest

from tests.support.browser import PASSWORD


@pytest.fixture
def attempt(client, member, settings):
    settings.CREWKEEP_LOGIN_ATTEMPTS = 2
    member.is_staff = True
    member.save()

    def attempt(password="wrong", *, name="alice", at="/login/", address="127.0.0.1", **options):
        return client.post(at, {"username": name, "password": password}, REMOTE_ADDR=address, **options).status_code

    return attempt


@pytest.mark.parametrize("at", ["/login/", "/admin/login/"])
def test_after_too_many_wrong_passwords_even_the_right_one_waits(attempt, at):
    assert [attempt(), attempt(at="/admin/login/"), attempt(PASSWORD, at=at)] == [200, 200, 429]


def test_right_passwords_are_not_counted(attempt):
    assert {attempt(PASSWORD) for _ in range(4)} == {302}


def test_guesses_from_one_address_do_not_lock_the_person_out_elsewhere(attempt):
    assert [attempt() for _ in range(30)].count(200) == 2
    assert attempt(PASSWORD, address="127.0.0.2") == 302


def test_guesses_spread_over_names_or_addresses_are_limited_too(attempt):
    assert [attempt(name=f"user{n}") for n in range(21)][-2:] == [200, 429]
    assert [attempt(address=f"127.0.1.{n}") for n in range(21)][-2:] == [200, 429]


def test_neither_a_header_nor_a_neighbouring_ipv6_address_earns_more_guesses(attempt):
    assert [attempt(headers={"X-Forwarded-For": f"127.0.1.{n}"}) for n in range(3)] == [200, 200, 429]
    assert [attempt(address=f"2001:db8::{n}") for n in range(3)] == [200, 200, 429]


def test_the_form_that_changes_a_password_is_no_place_to_guess_it(attempt, client):
    attempt(PASSWORD)

    assert [client.post("/password/", {"old_password": "wrong"}).status_code for _ in range(3)] == [200, 200, 429]


def test_weak_new_passwords_do_not_lock_a_person_out(attempt, client):
    attempt(PASSWORD)
    weak = {"old_password": PASSWORD, "new_password1": "1234", "new_password2": "1234"}

    assert {client.post("/password/", weak).status_code for _ in range(3)} == {200}
    assert attempt(PASSWORD) == 302
