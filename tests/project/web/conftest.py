import pytest

from tests.support.browser import log_in, open_page  # noqa: F401
from tests.support.http import api, crew_that_asks, fresh_rates, handbook, member  # noqa: F401


@pytest.fixture
def visitor(client, user):
    client.force_login(user)
    return client


@pytest.fixture
def visit(live_server, member, handbook, open_page):  # noqa: F811
    """Opens Chromium, logged in, with the options of `open_page`."""

    def visit(**options):
        page = open_page(live_server.url, **options)
        log_in(page, member.username)
        return page

    return visit
