from tests.support.http import crew_that_asks, fresh_rates, handbook  # noqa: F401
from tests.support.live import live, live_url  # noqa: F401
