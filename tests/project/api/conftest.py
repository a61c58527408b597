from tests.support.http import api, crew_that_asks, fresh_rates, handbook  # noqa: F401
