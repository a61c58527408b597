from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from django.db import connection

from tests.support.faulty_s3 import FaultyS3


@pytest.fixture
def no_stay(settings):
    """Everything is due to leave SQL at once."""
    settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_RUN_RETENTION_DAYS = 0


@pytest.fixture
def faulty_s3(settings, with_s3):
    with FaultyS3(with_s3) as proxy:
        settings.CREWKEEP_S3_ENDPOINT_URL = proxy.url
        settings.STORAGES = dict(settings.STORAGES)
        yield proxy


@pytest.fixture
def elsewhere():
    """Be inside a context on another thread, and so on another database connection."""

    @contextmanager
    def hold(context):
        with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
            stack.callback(lambda: thread.submit(lambda: connection.close()).result())
            held = context()
            thread.submit(held.__enter__).result()
            stack.callback(lambda: thread.submit(held.__exit__, None, None, None).result())
            yield

    return hold
