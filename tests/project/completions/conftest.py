from tests.support.http import fresh_rates, handbook  # noqa: F401
from tests.support.live import live, live_url  # noqa: F401
