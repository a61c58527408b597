import pytest

from tests.support.browser import open_page  # noqa: F401
from tests.support.http import api, crew_that_asks, fresh_rates, handbook, member  # noqa: F401


@pytest.fixture
def visitor(client, user):
    client.force_login(user)
    return client
