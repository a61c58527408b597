"""Stops code in this process as a kill would: nothing more reaches the database."""

from contextlib import contextmanager
from itertools import count

from django.db import connection


class Killed(BaseException):
    pass


@contextmanager
def killed_at_write(number):
    """Die in place of the write with this number, counted from 0."""
    writes = count()

    def watch(execute, sql, *arguments):
        if sql.startswith(("INSERT", "UPDATE", "DELETE", "VACUUM")) and next(writes) >= number:
            raise Killed
        return execute(sql, *arguments)

    with connection.execute_wrapper(watch):
        yield
